"""Slurm batch scripts, as jobs with one replica for each node."""

import re
from collections.abc import Mapping
from pathlib import PurePath

from gangline.formats.sbatch.body import check_body
from gangline.formats.sbatch.directives import Directives
from gangline.formats.sbatch.job import job_of
from gangline.formats.sbatch.program import program_of
from gangline.formats.sbatch.size import size_of
from gangline.model.base import Refused
from gangline.model.jobs import JobSpec
from gangline.model.validation import spec_problems

# With the runtime, that is within the limit on a job's commands and variables.
SCRIPT_BYTES = 36 * 1024
_SUFFIXES = (".sbatch", ".slurm", ".sh")
_DIRECTIVE = re.compile(r"^#SBATCH\s", re.MULTILINE)
# The options to blame when the job that they make breaks a rule.
_SOURCES = {
    "queue": ("partition",),
    "project": ("account",),
    "reservation": ("reservation",),
    "replicas": ("nodes", "ntasks", "nodelist"),
    "devices": ("gres", "gpus", "gpus-per-node", "gpus-per-task"),
    "cpu": ("cpus-per-task", "cpus-per-gpu", "mincpus"),
    "memory": ("mem", "mem-per-cpu", "mem-per-gpu"),
    "time_limit": ("time",),
    "warning": ("signal",),
    "checkpoint_signal": ("signal",),
    "array": ("array",),
    "after": ("dependency",),
    "alternatives": ("constraint",),
    "env": ("export",),
}


def is_sbatch(name: str, text: str) -> bool:
    if (suffix := PurePath(name).suffix.lower()) in (".yaml", ".yml", ".json"):
        return False
    return suffix in _SUFFIXES or text.lstrip("\ufeff")[:2] == "#!" or bool(_DIRECTIVE.search(text))


def read_sbatch(
    text: str, name: str, workdir: str, environ: Mapping[str, str] = {}
) -> tuple[JobSpec, list[str]]:
    """The job, and notes on what will differ. It is submitted from `workdir`, with `environ`."""
    if len(text.encode(errors="replace")) > SCRIPT_BYTES:
        limit = f"the limit of {SCRIPT_BYTES // 1024} KiB"
        raise Refused(f"{name}: is larger than {limit}; move commands to a file that it calls")
    if "\0" in text:
        raise Refused(f"{name}: holds NUL characters; save it as UTF-8")
    script = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    lines = Directives(name, script)
    size = size_of(lines)
    check_body(script, size.nodes, lines)
    spec = job_of(lines, size, program_of(script, lines, size, workdir, environ))
    if not lines.problems:
        for problem in spec_problems(spec):
            sources = _SOURCES.get(re.split(r"[.\[]", problem.field)[0], ())
            lines.refuse(next(filter(lines.has, sources), ""), str(problem))
    if lines.problems:
        raise Refused(*lines.told(lines.problems))
    return spec, lines.told(lines.notes)
