"""Job files: from what a person writes to a `JobSpec`, and back."""

import logging
import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from gangline.formats import fields as f
from gangline.formats.documents import read_documents
from gangline.formats.hippo.applications import in_order, is_hippo, take_requests
from gangline.formats.shapes import shape_document, take_shape
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.jobs import Hang, JobSpec, OnWarning, Restart, Role
from gangline.model.policy import SUPER_POD
from gangline.model.programs import Program
from gangline.model.shapes import Shape, Topology
from gangline.model.units import (
    format_duration,
    parse_duration,
    parse_whole,
)
from gangline.model.validation import spec_problems

_DEFAULT = JobSpec("unnamed", [])
_NO_COMMAND = 'command: is needed to submit it; add "command": [...] beside "tag" or "require"'


def read_job_files(paths: Iterable[Path]) -> list[JobSpec]:
    """All the jobs, or a refusal that lists every problem in every file."""
    specs: list[JobSpec] = []
    problems: list[str] = []
    for path in paths:
        try:
            specs += parse_jobs(read_documents(path), str(path), str(Path.cwd()), to_run=False)
        except Refused as refusal:
            problems += refusal.problems
    f.refuse_any(problems)
    return specs


def parse_jobs(
    documents: list[Any], source: str, workdir: str, *, to_run: bool = True
) -> list[JobSpec]:
    """A document is one job or a list of them. `workdir` is where they were submitted.

    Unless they are `to_run`, Hippo's requests may be without a command, as they come.
    """
    jobs = [job for each in documents for job in (each if isinstance(each, list) else [each])]
    if not jobs:
        raise Refused(f"{source}: holds no job")
    if all(map(is_hippo, jobs)):
        return _hippo_jobs(jobs, source, workdir, to_run=to_run)
    specs, messages = [], []
    for number, document in enumerate(jobs, start=1):
        fields = f.Fields(document, [])
        if is_hippo(document):
            fields.complain("", "is a Hippo request, which cannot share a file with other jobs")
        elif isinstance(document, dict):
            specs.append(take_job(fields, Program([], workdir)))
            fields.finish()
        place = f"{source}: job {number}" if len(jobs) > 1 else source
        messages += [f"{place}: {problem}" for problem in fields.problems]
    f.refuse_any(messages)
    return specs


def _hippo_jobs(documents: list[Any], source: str, workdir: str, *, to_run: bool) -> list[JobSpec]:
    requests, specs, messages, notes = [], [], [], []
    for number, document in enumerate(documents, start=1):
        requests += take_requests(fields := f.Fields(document, []))
        place = f"{source}: request {number}" if len(documents) > 1 else source
        messages += [f"{place}: {problem}" for problem in fields.problems]
    f.refuse_any(messages)
    for request in in_order(requests):
        place = f"{source}: {request.name}"
        notes += [f"{place}: {note}" for note in request.notes]
        if request.document:
            specs.append(take_job(fields := f.Fields(request.document, []), Program([], workdir)))
            fields.finish()
            for problem in fields.problems:
                if problem == ("command", "is required"):
                    (messages if to_run else notes).append(f"{place}: {_NO_COMMAND}")
                else:
                    messages.append(f"{place}: {problem}")
    f.refuse_any(messages if specs else [f"{source}: asks for no slot"])
    for note in notes:
        logging.getLogger(__name__).warning("%s", note)
    return specs


def take_job(fields: f.Fields, program: Program) -> JobSpec:
    """Take a job's keys. The result is of use only if no problem was noted."""
    problems, first = fields.problems, len(fields.problems)
    name = fields.need("name", f.word, _DEFAULT.name)
    base = _take_role(fields, Role("main", program))
    roles = []
    for role_name, document in fields.take("roles", f.mapping, {}).items():
        inner = fields.within(f"roles.{role_name}", document or {})
        roles.append(_take_role(inner, base, role_name))
        inner.finish()
    spec = JobSpec(
        name,
        roles or [base],
        fields.take("queue", f.word, _DEFAULT.queue),
        fields.take("priority", parse_whole, _DEFAULT.priority),
        fields.take("framework", lambda value: f.word(value).lower(), None),
        fields.take("min_replicas", parse_whole, None),
        fields.take("restart", f.choice({each.value: each for each in Restart}), _DEFAULT.restart),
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
    )
    # A field that could not be read has a stand-in, which is not worth a second complaint.
    unread = {problem.field.rpartition(".")[2] for problem in problems[first:]}
    for field, cause in spec_problems(spec):
        if not (cause == "is required" and field.rpartition(".")[2] in unread):
            fields.complain(field, cause)
    return spec


def _take_role(fields: f.Fields, base: Role, name: str | None = None) -> Role:
    """What a role leaves out, it takes from the job."""
    workdir = fields.take("workdir", f.word, None)
    program = Program(
        fields.take("command", _command, base.program.command),
        base.program.workdir if workdir is None else _resolve(base.program.workdir, workdir),
        base.program.env | fields.take("env", f.text_map, {}),
        fields.take("secrets", f.words, base.program.secrets),
    )
    replicas, shape = fields.take("replicas", parse_whole, base.replicas), take_shape(fields, base)
    listed = fields.take("alternatives", f.items, None)
    alternatives = [] if listed is not None else base.alternatives
    for index, document in enumerate((listed or [])[: limits.ALTERNATIVES + 1]):
        inner = fields.within(f"alternatives[{index}]", document)
        alternatives.append(take_shape(inner, shape))
        inner.finish()
    return Role(
        base.name if name is None else name, program, replicas, alternatives, **asdict(shape)
    )


_on_warning = f.choice({each.value.lower(): each for each in OnWarning})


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


def _resolve(base: str, workdir: str) -> str:
    if not base:
        return workdir  # through the API there is nothing for it to be relative to
    return os.path.normpath(Path(base) / os.path.expanduser(workdir))  # noqa: PTH111


def _command(value: object) -> list[str]:
    if isinstance(value, list):
        if None in value:
            raise ValueError("has an empty or null item; put it in quotes")
        return [f.text(item) for item in value]
    line = f.text(value).strip()
    unquoted = shlex.shlex(line, punctuation_chars=True)
    unquoted.whitespace_split, unquoted.commenters = True, ""
    if "\n" in line or any(
        not token.startswith("'") and (token[0] in "();<>|&" or "$" in token or "`" in token)
        for token in unquoted
    ):
        raise ValueError("uses shell syntax, but no shell reads it; write [sh, -c, '...']")
    return shlex.split(line)


def job_document(spec: JobSpec) -> dict[str, Any]:
    """The spec as a job file would give it, with its main defaults spelled out."""
    durations = {
        "time_limit": spec.time_limit_ms,
        "grace": spec.grace_ms,
        "stop_if_cut_off": spec.cut_off_ms,
        "checkpoint_interval": spec.checkpoint_ms,
        "restart_cost": spec.restart_cost_ms,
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
        "command": role.program.command,
        "workdir": role.program.workdir,
        "env": role.program.env,
        "secrets": role.program.secrets,
    }
