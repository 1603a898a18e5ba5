"""Where and when a batch script runs."""

import re
from pathlib import PurePath

from msgspec.structs import replace

from gangline.formats.sbatch import values
from gangline.formats.sbatch.directives import Directives
from gangline.formats.sbatch.size import Size
from gangline.model import limits
from gangline.model.jobs import JOB_ID, JobSpec, OnTimeLimit, Role
from gangline.model.node_ranges import expand_nodes
from gangline.model.programs import Program
from gangline.model.shapes import HOST, Rules, Shape

_WHOLE_NODE = "slurm-exclusive"


def job_of(lines: Directives, size: Size, program: Program) -> JobSpec:
    first, *others = (
        Shape(
            devices=size.devices,
            cpu_milli=size.cores * 1000,
            memory_mib=size.memory_mib,
            resources=size.resources,
            models=size.models,
            rules=rules,
        )
        for rules in _rules(lines, size.nodes)
    )
    shape = {field: getattr(first, field) for field in Shape.__struct_fields__}
    spec = JobSpec(
        _name(program.env["SLURM_JOB_NAME"]) if lines.has("job-name") else _stem(lines.file),
        [Role("main", program, size.nodes, others, **shape)],
        queue=queue_of(lines),
        time_limit_ms=lines.get("time", values.time_limit),
        after=lines.get("dependency", values.dependencies) or [],
        array=lines.get("array", values.array),
        held=lines.has("hold"),
        project=lines.text("account"),
        reservation=lines.text("reservation") or None,
    )
    if warning := lines.get("signal", values.warning):
        spec = replace(spec, checkpoint_signal=warning[0], warning_ms=warning[1])
        lines.note("signal", "reaches every process of the job that has a handler for it")
    if lines.line("no-requeue") > lines.line("requeue"):
        spec = replace(spec, max_restarts=0, on_time_limit=OnTimeLimit.FAIL)
    elif warning and not lines.has("requeue"):
        lines.note("signal", "a script that then exits with 0 runs again; --no-requeue stops that")
    if lines.text("kill-on-invalid-dep").lower() == "no":
        lines.note("kill-on-invalid-dep", "is ignored: a job that can never start is cancelled")
    if lines.text("distribution", "block").split(":")[0] not in ("block", "*"):
        lines.note("distribution", "is ignored: a node's tasks have consecutive numbers")
    return spec


def queue_of(lines: Directives) -> str:
    first, comma, _ = lines.text("partition", "default").partition(",")
    if comma:
        lines.note("partition", f"a job waits in one queue, so it goes to {first}")
    return first


def _rules(lines: Directives, nodes: int) -> list[Rules]:
    """One for each choice of --constraint."""
    allowed = lines.get("nodelist", expand_nodes) or []
    if 0 < len(allowed) < nodes:
        lines.refuse("nodelist", f"must name at least the {nodes} nodes that the job needs")
    if exclusive := lines.has("exclusive"):
        lines.note("exclusive", "keeps off only other such jobs; ask for all of a node's devices")
    if choices := lines.get("constraint", values.features):
        lines.note("constraint", "is matched against node labels; name a GPU model in --gres")
    preferred = lines.get("prefer", values.features) or []
    rules = Rules(
        prefer={label: wanted for choice in preferred for label, wanted in choice.items()},
        exclusive=[_WHOLE_NODE] if exclusive else [],
        nodes=allowed,
        exclude_nodes=lines.get("exclude", expand_nodes) or [],
        max_per={HOST: 1} if nodes > 1 else {},
    )
    return [replace(rules, require=labels) for labels in choices or [{}]]


def _stem(file: str) -> str:
    return _name(PurePath(file).stem)


def _name(wanted: str) -> str:
    """Slurm takes any text. The script still finds that in SLURM_JOB_NAME."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", wanted).strip("._-")[: limits.NAME_LENGTH]
    return f"job-{name}" if JOB_ID.fullmatch(name) else name or "sbatch"
