"""The rules for a job as a whole, and for its roles."""

from collections.abc import Iterable, Iterator

from gangline.model import limits
from gangline.model.jobs import JOB_ID, JobSpec, Role
from gangline.model.rendezvous import LEADERS, Ascend
from gangline.model.units import format_duration
from gangline.model.validation.problems import (
    Problem,
    duration_problems,
    name_problems,
    outside,
    size_problems,
)
from gangline.model.validation.programs import path_problems, program_bytes, program_problems
from gangline.model.validation.relations import relation_problems
from gangline.model.validation.shapes import rule_bytes, shape_problems, topology_problems

FRAMEWORKS = ("pytorch", "tensorflow", "jax", "mindspore")
SIGNALS = ("USR1", "USR2", "HUP", "INT", "TERM")
RANK_TABLES = ("1.0", "1.2")
RECOVERIES = ("retry", "recover", "recover-in-place", "elastic-training", "dump", "exit")
LAST_EXIT_CODE = 255


def spec_problems(spec: JobSpec) -> list[Problem]:
    """Everything wrong with a spec, under the field names of a job file."""
    problems = [
        *name_problems("name", spec.name),
        *name_problems("queue", spec.queue),
        *outside("priority", spec.priority, -limits.PRIORITY, limits.PRIORITY),
        *outside("retries", spec.retries, 0, limits.RETRIES),
        *duration_problems("time_limit", spec.time_limit_ms, 1),
        *duration_problems("grace", spec.grace_ms, 0),
        *duration_problems("hung_after", spec.hang.after_ms if spec.hang else None, 1000),
        *outside("spares", spec.spares, 0, limits.REPLICAS_PER_JOB),
        *duration_problems("checkpoint_interval", spec.checkpoint_ms, 0),
        *duration_problems("restart_cost", spec.restart_cost_ms, 0),
        *duration_problems("stop_if_cut_off", spec.cut_off_ms, 1),
        *_ending_problems(spec),
        *relation_problems(spec),
    ]
    if spec.ascend:
        problems += _ascend_problems(spec, spec.ascend)
    if JOB_ID.fullmatch(spec.name):
        problems.append(Problem("name", "looks like a job id; start it with a letter"))
    if spec.checkpoint_signal not in SIGNALS:
        problems.append(Problem("checkpoint_signal", f"must be one of: {', '.join(SIGNALS)}"))
    if spec.framework is not None and spec.framework not in FRAMEWORKS:
        problems.append(Problem("framework", f"must be one of: {', '.join(FRAMEWORKS)}"))
    if not 1 <= len(spec.roles) <= limits.ROLES_PER_JOB:
        return [*problems, Problem("roles", f"a job has 1 to {limits.ROLES_PER_JOB} roles")]
    if len(spec.roles) == 1:
        problems += _role_problems("", spec.roles[0])
    else:
        problems += _several_roles_problems(spec)
    if spec.min_replicas is not None:
        problems += _minimum_problems(spec, spec.min_replicas)
    problems += _program_size_problems(spec)
    if spec.topology:
        problems += topology_problems(spec, spec.topology)
    shapes = [shape for role in spec.roles for shape in (role, *role.alternatives)]
    if len(shapes) > 1 and sum(map(rule_bytes, shapes)) > limits.RULE_BYTES:
        problems.append(Problem("roles", f"all their rules exceed {limits.RULE_BYTES // 1024} KiB"))
    return problems or list(size_problems(spec, "the job"))


def _program_size_problems(spec: JobSpec) -> Iterator[Problem]:
    sizes = [(program_bytes(role.program), role.replicas) for role in spec.roles]
    if sum(size for size, _ in sizes) > limits.PROGRAM_BYTES:
        limit = limits.PROGRAM_BYTES // 1024
        yield Problem("env", f"commands, variables and files exceed the limit of {limit} KiB")
    elif (
        sum(size * replicas for size, replicas in sizes) > limits.GANG_PROGRAM_BYTES
        and spec.replicas <= limits.REPLICAS_PER_JOB
    ):
        yield Problem(
            "env",
            f"commands, variables and files, once for each of {spec.replicas:,} replicas, exceed"
            f" the limit of {limits.GANG_PROGRAM_BYTES >> 20} MiB; move some to a shared file",
        )


def _several_roles_problems(spec: JobSpec) -> Iterator[Problem]:
    for role in spec.roles:
        yield from _role_problems(f"roles.{role.name[: limits.NAME_LENGTH]}.", role)
    for role in spec.roles[1:]:
        if role.name.lower() in LEADERS.get(spec.framework or "", ()):
            yield Problem("roles", f"{role.name} must be listed first, since the rest join rank 0")
    if len({role.name for role in spec.roles}) < len(spec.roles):
        yield Problem("roles", "two roles have the same name")
    if spec.replicas > limits.REPLICAS_PER_JOB:
        yield Problem("roles", f"more than the limit of {limits.REPLICAS_PER_JOB:,} replicas")


def _minimum_problems(spec: JobSpec, minimum: int) -> Iterator[Problem]:
    fixed = spec.replicas - spec.roles[-1].replicas
    why = "; only the last role shrinks, and it keeps at least one replica" if fixed else ""
    for field, cause in outside("min_replicas", minimum, fixed + 1, max(fixed + 1, spec.replicas)):
        yield Problem(field, cause + why)


def _ending_problems(spec: JobSpec) -> Iterator[Problem]:
    if not 0 <= spec.warning_ms <= limits.WARNING_MS:
        yield Problem("warning", f"must be at most {format_duration(limits.WARNING_MS)}")
    elif spec.time_limit_ms and spec.warning_ms >= spec.time_limit_ms:
        yield Problem("warning", "must be shorter than time_limit")
    if spec.fault_grace_ms is not None:
        yield from duration_problems("fault_grace", spec.fault_grace_ms, 0)
    if spec.deadline_ms is not None:
        yield from duration_problems("deadline", spec.deadline_ms, 1)
    if spec.max_restarts is not None:
        yield from outside("max_restarts", spec.max_restarts, 0, limits.RETRIES)
    if spec.succeeds_with is not None:
        role = next((each for each in spec.roles if each.name == spec.succeeds_with), None)
        if role is None:
            yield Problem("succeeds_with", f"must be one of the roles: {_role_names(spec)}")
        elif role.keep_running:
            yield Problem("succeeds_with", "names a role with keep_running, which never succeeds")


def _ascend_problems(spec: JobSpec, ascend: Ascend) -> Iterator[Problem]:
    if ascend.rank_table not in (None, *RANK_TABLES):
        yield Problem("ascend.rank_table", f"must be one of: {', '.join(RANK_TABLES)}")
    if ascend.rank_table_folder:
        yield from path_problems("ascend.rank_table_folder", ascend.rank_table_folder)
    if ascend.sp_block is not None:
        most = limits.REPLICAS_PER_JOB * limits.DEVICES_PER_NODE
        yield from outside("ascend.sp_block", ascend.sp_block, 1, most)
    yield from name_problems("ascend.device_name", ascend.device_name)
    if ascend.inference:
        yield from name_problems("ascend.inference.task", ascend.inference.task)
        yield from name_problems("ascend.inference.app", ascend.inference.app)
    if not _are_among(ascend.recover, RECOVERIES):
        yield Problem("ascend.recover", f"may hold, once each: {', '.join(RECOVERIES)}")
    if not _are_among(ascend.host_network, [role.name for role in spec.roles]):
        yield Problem("ascend.host_network", f"may hold, once each: {_role_names(spec)}")


def _are_among(given: list[str], allowed: Iterable[str]) -> bool:
    return len(set(given).intersection(allowed)) == len(given)


def _role_names(spec: JobSpec) -> str:
    return ", ".join(role.name[: limits.NAME_LENGTH] for role in spec.roles[: limits.ROLES_PER_JOB])


def _role_problems(prefix: str, role: Role) -> Iterator[Problem]:
    yield from name_problems("roles", role.name)
    yield from outside(f"{prefix}replicas", role.replicas, 1, limits.REPLICAS_PER_JOB)
    for field, cause in [*program_problems(role.program), *shape_problems(role)]:
        yield Problem(prefix + field, cause)
    if (codes := role.retry_on) and not (
        min(codes) >= 0 and max(codes) <= LAST_EXIT_CODE and len(codes) <= LAST_EXIT_CODE + 1
    ):
        yield Problem(f"{prefix}retry_on", f"exit codes are from 0 to {LAST_EXIT_CODE}, once each")
    if not role.alternatives:
        return
    if len(role.alternatives) > limits.ALTERNATIVES:
        yield Problem(f"{prefix}alternatives", f"more than the limit of {limits.ALTERNATIVES}")
        return
    own = set(shape_problems(role))
    for index, shape in enumerate(role.alternatives):
        for field, cause in shape_problems(shape):
            if (field, cause) not in own:
                yield Problem(f"{prefix}alternatives[{index}].{field}", cause)
