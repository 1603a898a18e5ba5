"""Look through a script's commands for what could only fail once the job had waited its turn."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from gangline.formats.sbatch.directives import Directives
from gangline.formats.sbatch.options import SRUN, SRUN_IGNORED, take_option
from gangline.formats.sbatch.program import interpreter_of
from gangline.model.credentials import is_credential

_SHELL = re.compile(r"\b(?:ba|z|k|da)?sh\b")
_ASSIGNMENT = re.compile(r"""\b([A-Za-z_]\w{0,127})=("[^"]*"|'[^']*'|[^\s,;]*)""")
_TOKEN = re.compile(
    r"""(?P<skip>\\\n|[ \t]+|\#.*)
    |<<-?[ \t]*['"\\]?(?P<until>\w+)['"]?
    |(?P<stop>[\n;&|()`])
    |(?P<word>(?:'[^']*'|"(?:[^"\\]|\\[\s\S])*"|\\.|[^\s;&|()`'"\\])+)""",
    re.VERBOSE,
)
_LONE_WORD = re.compile(r"^\t*(\w+)$", re.MULTILINE)
_PREFIXES = (
    *("if", "then", "else", "elif", "do", "while", "until", "!", "{", "time", "exec", "nohup"),
)
_MPI = ("mpirun", "mpiexec", "mpiexec.hydra", "horovodrun", "ibrun")
_ABSENT = ("sacct", "scancel", "seff", "sinfo", "squeue", "sstat")
_REFUSED = {
    "sbatch": "a job cannot submit another; use --array, --dependency, or --signal and --requeue",
    "salloc": "a job cannot ask for more nodes",
    "sbcast": "copy to every node with `srun --ntasks-per-node=1 cp`",
}


def check_body(script: str, nodes: int, lines: Directives) -> None:
    if not lines.has_commands:
        lines.refuse("", "has no command to run")
    for number, line in enumerate(script.split("\n"), start=1):
        if name := _credential(line):
            cause = "holds what looks like a credential, which the journal would keep for good"
            remedy = f"use `gangline secret set {name}` and `#SBATCH --export=ALL,{name}`"
            lines.problems.append((number, f"{cause}; {remedy}"))
    if not _SHELL.search(interpreter_of(script)):
        return
    for number, (path, *words) in _commands(script):
        try:
            if note := _check_command(path, words, nodes):
                lines.notes.append((number, f"{path}: {note}"))
        except ValueError as error:
            lines.problems.append((number, f"{path}: {error}"))


def _credential(line: str) -> str:
    for name, value in _ASSIGNMENT.findall(line):
        if not re.search("[$`]", value) and is_credential(name, value.strip("\"'")):
            return str(name)
    return "NAME" if is_credential("", line) else ""


def _commands(script: str) -> Iterator[tuple[int, list[str]]]:
    """Each simple command, roughly, and the line on which it begins."""
    words: list[str] = []
    first = 1
    for number, token in _tokens(script + "\n"):
        if token["stop"] and words:
            # A function's definition or a pattern of `case` is no use of the name.
            if len(words) > 1 or token["stop"] not in "()":
                yield first, words
            words = []
        elif (word := token["word"]) and (words or not _comes_before_command(word)):
            first = first if words else number
            words.append(word.replace('"', "").replace("'", ""))


def _tokens(script: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with its line. Here-documents are passed over."""
    closings: dict[str, list[int]] = {}
    for line in _LONE_WORD.finditer(script):
        closings.setdefault(line[1], []).append(line.end())
    number, position = 1, 0
    while token := _TOKEN.search(script, position):
        yield number, token
        end, ends = token.end(), closings.get(token["until"], [])
        if ends and ends[-1] > end:
            end = ends[bisect_right(ends, end)]
        number, position = number + script.count("\n", position, end), end


def _comes_before_command(word: str) -> bool:
    return word in _PREFIXES or bool(re.match(r"\w+\+?=", word))


def _check_command(path: str, words: list[str], nodes: int) -> str:
    """Raises ValueError for what cannot work, and gives a note for what will differ."""
    name = path.rpartition("/")[2]
    if name in _REFUSED:
        raise ValueError(_REFUSED[name])
    if name in _MPI and nodes > 1:
        raise ValueError("MPI cannot start processes on the job's other nodes; use srun")
    if name in ("srun", "scontrol") and path.startswith("/"):
        raise ValueError(f"is Slurm's own; write `{name}`, without a path")
    if name == "srun":
        return _check_srun(words)
    if name == "scontrol" and not re.match(r"show hostnames?\b|requeue\b", " ".join(words)):
        return "will fail: only `show hostnames` and `requeue` work"
    return "knows nothing of this job" if name in _ABSENT else ""


def _check_srun(words: list[str]) -> str:
    ignored = []
    # What a variable holds is checked when the job runs.
    while words and words[0].startswith("-") and words[0] != "--" and words[0][1:2] != "$":
        name, value = take_option(words, SRUN)
        if name == "mpi" and value != "none" and "$" not in value:
            raise ValueError(f"--mpi={value}: tasks get no PMI, so MPI programs cannot connect")
        if name in SRUN_IGNORED or (name == "export" and not value.upper().startswith("ALL")):
            ignored.append(f"--{name}")
    return f"{', '.join(ignored)}: ignored; a step has all that the job has" if ignored else ""
