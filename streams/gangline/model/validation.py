"""The rules for a job spec, whichever way it arrives."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from gangline.model import limits
from gangline.model.base import NAME_PATTERN
from gangline.model.jobs import JOB_ID, JobSpec, Role
from gangline.model.programs import Program
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Rules, Shape, Topology
from gangline.model.units import format_duration, format_memory

FRAMEWORKS = ("pytorch",)
SIGNALS = ("USR1", "USR2", "HUP", "INT", "TERM")
_NO_RULES = Rules()
_NAME = re.compile(NAME_PATTERN)
_NOT_TEXT = re.compile("[\ud800-\udfff]")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Problem(NamedTuple):
    field: str
    cause: str

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause


def spec_problems(spec: JobSpec) -> list[Problem]:
    """Everything wrong with a spec, under the field names of a job file."""
    problems = [
        *name_problems("name", spec.name),
        *name_problems("queue", spec.queue),
        *_outside("priority", spec.priority, -limits.PRIORITY, limits.PRIORITY),
        *_outside("retries", spec.retries, 0, limits.RETRIES),
        *_duration("time_limit", spec.time_limit_ms, 1),
        *_duration("grace", spec.grace_ms, 0),
        *_duration("hung_after", spec.hang.after_ms if spec.hang else None, 1000),
        *_outside("spares", spec.spares, 0, limits.REPLICAS_PER_JOB),
        *_duration("checkpoint_interval", spec.checkpoint_ms, 0),
        *_duration("restart_cost", spec.restart_cost_ms, 0),
        *_duration("stop_if_cut_off", spec.cut_off_ms, 1),
    ]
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
        if spec.min_replicas is not None:
            problems += _outside("min_replicas", spec.min_replicas, 1, max(1, spec.replicas))
    else:
        problems += _several_roles_problems(spec)
    if sum(_program_bytes(role.program) for role in spec.roles) > limits.PROGRAM_BYTES:
        limit = limits.PROGRAM_BYTES // 1024
        problems.append(Problem("env", f"commands and variables exceed the limit of {limit} KiB"))
    if spec.topology:
        problems += _topology_problems(spec, spec.topology)
    shapes = [shape for role in spec.roles for shape in (role, *role.alternatives)]
    if len(shapes) > 1 and sum(map(_rule_bytes, shapes)) > limits.RULE_BYTES:
        problems.append(Problem("roles", f"all their rules exceed {limits.RULE_BYTES // 1024} KiB"))
    return problems


def name_problems(field: str, name: str) -> Iterator[Problem]:
    if len(name) > limits.NAME_LENGTH:
        yield Problem(field, f"is longer than {limits.NAME_LENGTH} characters")
    elif not _NAME.match(name):
        rule = "must start with a letter or digit and hold only those, '.', '_' and '-'"
        yield Problem(field, f"{name!r} {rule}")


def _several_roles_problems(spec: JobSpec) -> Iterator[Problem]:
    for role in spec.roles:
        yield from _role_problems(f"roles.{role.name[: limits.NAME_LENGTH]}.", role)
    if len({role.name for role in spec.roles}) < len(spec.roles):
        yield Problem("roles", "two roles have the same name")
    if spec.replicas > limits.REPLICAS_PER_JOB:
        yield Problem("roles", f"more than the limit of {limits.REPLICAS_PER_JOB:,} replicas")
    if spec.min_replicas is not None:
        yield Problem("min_replicas", "applies only to a job with one role")


def _role_problems(prefix: str, role: Role) -> Iterator[Problem]:
    yield from name_problems("roles", role.name)
    yield from _outside(f"{prefix}replicas", role.replicas, 1, limits.REPLICAS_PER_JOB)
    for field, cause in [*_program_problems(role.program), *_shape_problems(role)]:
        yield Problem(prefix + field, cause)
    if len(role.alternatives) > limits.ALTERNATIVES:
        yield Problem(f"{prefix}alternatives", f"more than the limit of {limits.ALTERNATIVES}")
        return
    own = set(_shape_problems(role))
    for index, shape in enumerate(role.alternatives):
        for field, cause in _shape_problems(shape):
            if (field, cause) not in own:
                yield Problem(f"{prefix}alternatives[{index}].{field}", cause)


def _shape_problems(shape: Shape) -> Iterator[tuple[str, str]]:
    yield from _outside("devices", shape.devices, 0, limits.DEVICES_PER_NODE)
    if shape.share != WHOLE and not (shape.devices == 1 and 0 < shape.share < WHOLE):
        yield "devices", "must be a whole number, or a share of one device such as 0.25"
    yield from _outside("npu_cores", shape.npu_cores, 0, 100 * limits.DEVICES_PER_NODE)
    if shape.npu_cores and shape.devices:
        yield "npu_cores", "cannot go with devices"
    if not 0 <= shape.cpu_milli <= limits.CPU_MILLI:
        yield "cpu", f"must be from 0 to {limits.CPU_MILLI // 1000:,} cores"
    if not 0 <= shape.memory_mib <= limits.MEMORY_MIB:
        yield "memory", f"must be from 0 to {format_memory(limits.MEMORY_MIB)}"
    for name, amount in shape.resources.items():
        if name in (DEVICES, CPU, MEMORY):
            yield "resources", f"{name} has a key of its own"
        yield from _outside(f"resources.{name[: limits.NAME_LENGTH]}", amount, 0, limits.QUANTITY)
    if shape.rules != _NO_RULES or shape.resources or shape.models:
        yield from _rule_problems(shape)


def _rule_problems(shape: Shape) -> Iterator[tuple[str, str]]:
    rules = shape.rules
    for port in rules.ports:
        yield from _outside("ports", port, 1, 65_535)
    for key, most in rules.max_per.items():
        yield from _outside(
            f"max_per.{key[: limits.NAME_LENGTH]}", most, 1, limits.REPLICAS_PER_JOB
        )
    for key, values in rules.require.items():
        banned = rules.forbid.get(key)
        if banned is not None and (not banned or (values and set(values) <= set(banned))):
            yield "forbid", f"rules out every value of {key} that is required"
    if _rule_bytes(shape) > limits.RULE_BYTES:
        yield "nodes", f"the rules and lists exceed the limit of {limits.RULE_BYTES // 1024} KiB"


def _rule_bytes(shape: Shape) -> int:
    return len(msgspec.msgpack.encode([shape.rules, shape.resources, shape.models]))


def _topology_problems(spec: JobSpec, topology: Topology) -> Iterator[Problem]:
    if not 0 < len(topology.level) <= limits.NAME_LENGTH:
        yield Problem("topology", "must name a node label")
    if (block := topology.block_devices) is None:
        return
    if spec.min_replicas is not None or any(
        role.alternatives or role.share != WHOLE for role in spec.roles
    ):
        yield Problem("sp_block", "needs whole devices, and no min_replicas or alternatives")
    elif block < 1 or not spec.total_devices or spec.total_devices % block:
        yield Problem("sp_block", f"must divide the job's {spec.total_devices} devices")
    else:
        before = 0
        for role in spec.roles:
            if role.devices > 0 and (block % role.devices or before % role.devices):
                yield Problem(
                    "sp_block", f"must be a multiple of a replica's {role.devices} devices"
                )
            before += role.replicas * role.devices


def _program_problems(program: Program) -> Iterator[tuple[str, str]]:
    if not program.command or not program.command[0]:
        yield "command", "is required"
    if program.workdir and not program.workdir.startswith("/"):
        yield "workdir", "must be an absolute path"
    for field, texts in [
        ("command", program.command),
        ("workdir", [program.workdir]),
        ("env", list(program.env.values())),
    ]:
        if any("\0" in text for text in texts):
            yield field, "holds a NUL character"
        if any(_NOT_TEXT.search(text) for text in texts):
            yield field, "holds bytes that are not UTF-8"
    for field, names in [("env", list(program.env)), ("secrets", program.secrets)]:
        for name in names:
            if not _VARIABLE.fullmatch(name):
                yield field, f"{name[:40]!r} is not a variable name"


def _program_bytes(program: Program) -> int:
    texts = [*program.command, program.workdir, *program.env, *program.env.values()]
    return sum(len(text.encode(errors="replace")) + 1 for text in texts + program.secrets)


def _outside(field: str, value: int, least: int, most: int) -> Iterator[Problem]:
    if not least <= value <= most:
        yield Problem(field, f"must be from {least:,} to {most:,}, not {value:,}")


def _duration(field: str, value: int | None, least: int) -> Iterator[Problem]:
    if value is not None and not least <= value <= limits.DURATION_MS:
        bounds = f"{format_duration(least)} to {format_duration(limits.DURATION_MS)}"
        yield Problem(field, f"must be from {bounds}")
