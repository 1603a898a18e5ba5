"""What each node runs: the runtime in `runtime/`, with the script and its settings as variables.

They are variables and not arguments, which any user of the node could read.
"""

import posixpath
import re
import secrets
import shlex
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from gangline.formats.carried import carried
from gangline.formats.sbatch import values
from gangline.formats.sbatch.directives import Directives
from gangline.formats.sbatch.job import queue_of
from gangline.formats.sbatch.options import SRUN
from gangline.formats.sbatch.size import Size
from gangline.model.credentials import is_credential
from gangline.model.programs import Program

_COMMAND = ["bash", "--norc", "-c", 'eval "$SBATCH_COMMON"; eval "$SBATCH_NODE"', "sbatch"]
_MODULES = re.compile(r"^[^#\n]*\b(?:module +(?:load|add|purge|use|restore)|ml +\w)", re.MULTILINE)
# Options that Slurm repeats to the script as they were typed.
_ECHOED = {
    "account": "SLURM_JOB_ACCOUNT",
    "cpus-per-gpu": "SLURM_CPUS_PER_GPU",
    "cpus-per-task": "SLURM_CPUS_PER_TASK",
    "dependency": "SLURM_JOB_DEPENDENCY",
    "gpus": "SLURM_GPUS",
    "gpus-per-node": "SLURM_GPUS_PER_NODE",
    "gpus-per-task": "SLURM_GPUS_PER_TASK",
    "ntasks-per-gpu": "SLURM_NTASKS_PER_GPU",
    "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
    "reservation": "SLURM_JOB_RESERVATION",
    "error": "SBATCH_ERROR",
    "gpu-bind": "SBATCH_GPU_BIND",
    "open-mode": "SBATCH_OPEN_MODE",
}
_MEMORY = {
    "mem": "SLURM_MEM_PER_NODE",
    "mem-per-cpu": "SLURM_MEM_PER_CPU",
    "mem-per-gpu": "SLURM_MEM_PER_GPU",
}


def program_of(
    script: str, lines: Directives, size: Size, workdir: str, environ: Mapping[str, str]
) -> Program:
    exported, secret_names = _exports(lines, environ)
    settings = {
        "SBATCH_SCRIPT": script,
        "SBATCH_INTERPRETER": interpreter_of(script),
        "SBATCH_OUTPUT": lines.text(
            "output", f"slurm-{'%A_%a' if lines.has('array') else '%j'}.out"
        ),
        # Nobody can make the job's folder before it does, and no other job's will pass for it.
        "SBATCH_NONCE": secrets.token_hex(8),
    }
    if _MODULES.search(script):
        settings["SBATCH_MODULES"] = "1"
    _check_choices(lines)
    return Program(
        _COMMAND,
        posixpath.normpath(posixpath.join(workdir, lines.text("chdir"))),
        exported | _slurm_variables(lines, size, workdir) | settings | _runtime(),
        secret_names,
    )


def interpreter_of(script: str) -> str:
    first = script.partition("\n")[0]
    return (first[2:].strip() if first.startswith("#!") else "") or "bash"


def _check_choices(lines: Directives) -> None:
    if lines.text("open-mode", "append") not in ("append", "truncate"):
        lines.refuse("open-mode", "must be append or truncate")
    if lines.text("gpu-bind", "none") != "none":
        lines.note("gpu-bind", "is ignored: only --gpus-per-task gives tasks GPUs of their own")
    for name in ("output", "error", "chdir"):
        if re.search(r"^~|\$", lines.text(name)):
            lines.note(name, "`~` and variables are not expanded here, nor by Slurm")


def _exports(lines: Directives, environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables to set, and the names of those that must come from the user's secrets."""
    items = lines.text("export", "ALL").split(",")
    everything = "ALL" in map(str.upper, items)
    variables, secret_names = carried(environ) if everything else {}, []
    for item in items:
        name, equals, value = item.partition("=")
        if item.upper() == "ALL":
            if lines.has("export"):
                lines.note("export", "ALL carries only the search paths; name any other variable")
        elif equals:
            variables[name] = value
        elif item.upper() in ("NONE", "NIL"):
            continue
        elif name in environ and not is_credential(name, environ[name]):
            variables[name] = environ[name]
        else:
            secret_names.append(name)
            lines.note("export", f"{name} must be set with `gangline secret set {name}`")
    return variables, secret_names


def _slurm_variables(lines: Directives, size: Size, workdir: str) -> dict[str, str]:
    """Those that are known before the job is placed."""
    cores = size.cores or size.tasks_per_node
    found: dict[str, object] = {
        "SLURM_JOB_NAME": lines.text("job-name", posixpath.basename(lines.file)),
        "SLURM_JOB_PARTITION": queue_of(lines),
        "SLURM_SUBMIT_DIR": workdir,
        "SLURM_JOB_NUM_NODES": size.nodes,
        "SLURM_NNODES": size.nodes,
        "SLURM_NTASKS": size.tasks,
        "SLURM_NPROCS": size.tasks,
        "SLURM_CPUS_ON_NODE": cores,
        "SLURM_JOB_CPUS_PER_NODE": f"{cores}(x{size.nodes})" if size.nodes > 1 else cores,
    }
    found |= {name: lines.text(option) for option, name in _ECHOED.items() if lines.has(option)}
    for option, name in _MEMORY.items():
        if lines.has(option):
            found[name] = lines.get(option, values.memory)
    if size.devices:
        found["SLURM_GPUS_ON_NODE"] = size.devices
    if array := lines.get("array", values.array):
        found |= {
            "SLURM_ARRAY_TASK_COUNT": array.size,
            "SLURM_ARRAY_TASK_MIN": min(each.first for each in array.indexes),
            "SLURM_ARRAY_TASK_MAX": max(each.numbers[-1] for each in array.indexes),
            "SLURM_ARRAY_TASK_STEP": array.indexes[0].step,
        }
    return {name: str(value) for name, value in found.items()}


@cache
def _runtime() -> dict[str, str]:
    """Without comments and indentation, since every node is sent a copy."""
    folder = files(__package__) / "runtime"
    texts = {
        name: re.sub(r"(?m)^ *(?:#.*\n|\n)?", "", (folder / f"{name}.sh").read_text())
        for name in ("common", "node", "srun", "scontrol")
    }
    names = " ".join(f"[{short}]={name}" for short, name in SRUN.other_names.items())
    flags, options = (shlex.quote(" ".join(each)) for each in (SRUN.flags, SRUN.valued))
    texts["srun"] = (
        f"declare -A long_names=({names})\nflags={flags} options={options}\n{texts['srun']}"
    )
    return {f"SBATCH_{name.upper()}": text for name, text in texts.items()}
