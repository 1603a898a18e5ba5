"""The keys of a job and of its roles."""

from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from gangline.formats import fields as f
from gangline.formats.native.ascend import take_ascend
from gangline.formats.native.programs import ProgramKeys, program_document
from gangline.formats.native.ranges import exit_codes, exit_codes_document
from gangline.formats.native.relations import relations_document, take_relations
from gangline.formats.shapes import shape_document, take_shape
from gangline.model import limits
from gangline.model.jobs import Hang, JobSpec, OnTimeLimit, OnWarning, Restart, Role
from gangline.model.policy import SUPER_POD
from gangline.model.programs import Program
from gangline.model.rendezvous import LEADERS
from gangline.model.shapes import Shape, Topology
from gangline.model.units import format_duration, parse_duration, parse_whole
from gangline.model.validation import spec_problems

_DEFAULT = JobSpec("unnamed", [])


def take_job(fields: f.Fields, program: Program) -> JobSpec:
    """Take a job's keys. The result is of use only if no problem was noted."""
    problems, first = fields.problems, len(fields.problems)
    name = fields.need("name", f.word, _DEFAULT.name)
    keys = ProgramKeys(program).take(fields)
    base = _take_role(fields, Role("main", program), "main", program)
    roles = []
    for role_name, document in fields.take("roles", f.mapping, {}).items():
        inner = fields.within(f"roles.{role_name}", document or {})
        roles.append(_take_role(inner, base, role_name, keys.take(inner).program(inner)))
        inner.finish()
    framework = fields.take("framework", lambda value: f.word(value).lower(), None)
    # Many tools write a mapping in any order, and the leader must have rank 0.
    roles.sort(key=lambda role: role.name.lower() not in LEADERS.get(framework or "", ()))
    spec = JobSpec(
        name,
        roles or [replace(base, program=keys.program(fields))],
        fields.take("queue", f.word, _DEFAULT.queue),
        fields.take("priority", parse_whole, _DEFAULT.priority),
        framework,
        fields.take("min_replicas", parse_whole, None),
        fields.take("restart", _restart, _DEFAULT.restart),
        fields.take("preemptible", f.flag, _DEFAULT.preemptible),
        fields.take("time_limit", parse_duration, None),
        fields.take("retries", parse_whole, _DEFAULT.retries),
        fields.take("grace", parse_duration, _DEFAULT.grace_ms),
        fields.take("stop_if_cut_off", parse_duration, None),
        fields.take("checkpoint_interval", parse_duration, None),
        fields.take("restart_cost", parse_duration, None),
        _take_topology(fields),
        fields.take(
            "on_warning",
            _on_warning,
            fields.take("subHealthyStrategy", _on_warning, _DEFAULT.on_warning),
        ),
        fields.take(
            "checkpoint_signal",
            lambda name: f.word(name).upper().removeprefix("SIG"),
            _DEFAULT.checkpoint_signal,
        ),
        _take_hang(fields),
        fields.take("spares", parse_whole, 0),
        warning_ms=fields.take("warning", parse_duration, _DEFAULT.warning_ms),
        on_time_limit=fields.take("on_time_limit", _on_time_limit, _DEFAULT.on_time_limit),
        fault_grace_ms=fields.take("fault_grace", parse_duration, None),
        deadline_ms=fields.take("deadline", parse_duration, None),
        max_restarts=fields.take("max_restarts", parse_whole, None),
        succeeds_with=fields.take("succeeds_with", f.word, None),
        ascend=take_ascend(fields),
        **take_relations(fields),
    )
    # A field that could not be read has a stand-in, which is not worth a second complaint.
    unread = {problem.field.rpartition(".")[2] for problem in problems[first:]}
    for field, cause in spec_problems(spec):
        if not (cause == "is required" and field.rpartition(".")[2] in unread):
            fields.complain(field, cause)
    return spec


def _take_role(fields: f.Fields, base: Role, name: str, program: Program) -> Role:
    """What a role leaves out, it takes from the job."""
    replicas, shape = fields.take("replicas", parse_whole, base.replicas), take_shape(fields, base)
    listed = fields.take("alternatives", f.items, None)
    alternatives = [] if listed is not None else base.alternatives
    for index, document in enumerate((listed or [])[: limits.ALTERNATIVES + 1]):
        inner = fields.within(f"alternatives[{index}]", document)
        alternatives.append(take_shape(inner, shape))
        inner.finish()
    return Role(
        name,
        program,
        replicas,
        alternatives,
        fields.take("retry_on", exit_codes, base.retry_on),
        fields.take("keep_running", f.flag, base.keep_running),
        **asdict(shape),
    )


_restart = f.choice({each.value: each for each in Restart})
_on_warning = f.choice({each.value.lower(): each for each in OnWarning})
_on_time_limit = f.choice({each.value: each for each in OnTimeLimit})


def _take_hang(fields: f.Fields) -> Hang | None:
    after = fields.take("hung_after", parse_duration, None)
    by_progress = fields.take("hung_when", f.choice({"idle": False, "no-progress": True}), None)
    if after is None and by_progress is not None:
        fields.complain("hung_when", "needs hung_after")
    return None if after is None else Hang(after, bool(by_progress))


def _take_topology(fields: f.Fields) -> Topology | None:
    block = fields.take("sp_block", parse_whole, None)
    given = fields.within("topology", fields.take("topology", f.mapping, {}))
    required, preferred = (
        given.take("required", f.word, None),
        given.take("preferred", f.word, None),
    )
    given.finish()
    if required and preferred:
        given.complain("preferred", "cannot go with required")
    if required is None and preferred is None and block is None:
        return None
    return Topology(required or preferred or SUPER_POD, preferred is None, block)


def job_document(spec: JobSpec) -> dict[str, Any]:
    """The spec as a job file would give it, with its main defaults spelled out."""
    durations = {
        "time_limit": spec.time_limit_ms,
        "grace": spec.grace_ms,
        "fault_grace": spec.fault_grace_ms,
        "stop_if_cut_off": spec.cut_off_ms,
        "checkpoint_interval": spec.checkpoint_ms,
        "restart_cost": spec.restart_cost_ms,
        "warning": spec.warning_ms,
        "deadline": spec.deadline_ms,
    }
    roles = {role.name: _role_document(role) for role in spec.roles}
    return {
        "name": spec.name,
        "queue": spec.queue,
        "priority": spec.priority,
        "framework": spec.framework,
        **(roles["main"] if list(roles) == ["main"] else {"roles": roles}),
        "min_replicas": spec.min_replicas,
        **_topology_document(spec.topology),
        "restart": spec.restart.value,
        "on_warning": spec.on_warning.value,
        "checkpoint_signal": spec.checkpoint_signal,
        "hung_after": spec.hang and format_duration(spec.hang.after_ms),
        "hung_when": spec.hang and ("no-progress" if spec.hang.by_progress else "idle"),
        "spares": spec.spares,
        "preemptible": spec.preemptible,
        "retries": spec.retries,
        **{key: None if ms is None else format_duration(ms) for key, ms in durations.items()},
        "on_time_limit": spec.on_time_limit.value,
        "max_restarts": spec.max_restarts,
        "succeeds_with": spec.succeeds_with,
        **({"ascend": to_builtins(spec.ascend)} if spec.ascend else {}),
        **relations_document(spec),
    }


def _topology_document(topology: Topology | None) -> dict[str, Any]:
    if topology is None:
        return {}
    level = {"required" if topology.required else "preferred": topology.level}
    return {"topology": level, "sp_block": topology.block_devices}


def _role_document(role: Role) -> dict[str, Any]:
    alternatives = [shape_document(shape, role) for shape in role.alternatives]
    return {
        "replicas": role.replicas,
        **shape_document(role, Shape()),
        **({"alternatives": alternatives} if alternatives else {}),
        **program_document(role.program),
        **({} if role.retry_on is None else {"retry_on": exit_codes_document(role.retry_on)}),
        **({"keep_running": True} if role.keep_running else {}),
    }
