"""The #SBATCH lines of a script, and what there is to say about any of its lines."""

import re
import shlex
from collections.abc import Callable
from typing import TypeVar

from gangline.formats.sbatch.options import IGNORED, REFUSED, SBATCH, take_option

_T = TypeVar("_T")
_DIRECTIVE = re.compile(r"#SBATCH(?:\s|$)")
_NEAR_MISS = re.compile(r"\s*#SBATCH\s*[-\u2013\u2014]", re.IGNORECASE)
_OTHER_SCHEDULER = re.compile(r"#(?:PBS|BSUB|\$) +-")

Remarks = list[tuple[int, str]]


class Directives:
    """As in Slurm, they end at the first command, and of two that are alike the later counts."""

    def __init__(self, file: str, script: str) -> None:
        self.file = file
        self.problems: Remarks = []
        self.notes: Remarks = []
        self._given: dict[str, tuple[int, str]] = {}
        self.has_commands = False
        for number, line in enumerate(script.split("\n"), start=1):
            if _DIRECTIVE.match(line) and not self.has_commands:
                self._read(number, line.removeprefix("#SBATCH"))
            elif _DIRECTIVE.match(line):
                self.notes.append((number, "is ignored, as in Slurm: it follows a command"))
            elif _NEAR_MISS.match(line):
                self.notes.append((number, "is ignored: a directive begins with `#SBATCH `"))
            elif _OTHER_SCHEDULER.match(line):
                self.notes.append((number, "is ignored: it is meant for another scheduler"))
            elif line.strip() and not line.lstrip().startswith("#"):
                self.has_commands = True

    def _read(self, number: int, text: str) -> None:
        try:
            words = shlex.split(re.sub(r"""("[^"]*"|'[^']*')|\s#.*""", r"\1", text))
            while words:
                if words[0] in ("hetjob", "packjob", ":"):
                    raise ValueError("for parts that differ, write a job file with `roles`")
                if not words[0].startswith("-"):
                    raise ValueError(f"{words[0][:40]!r} is not an option")
                name, value = take_option(words, SBATCH)
                self._given[name] = number, value
                if name in REFUSED:
                    self.refuse(name, f"cannot be honoured: {REFUSED[name]}")
                elif name in IGNORED:
                    self.note(name, f"is ignored: {IGNORED[name]}")
        except ValueError as error:
            self.problems.append((number, str(error)))

    def has(self, name: str) -> bool:
        return name in self._given

    def line(self, name: str) -> int:
        return self._given[name][0] if name in self._given else 0

    def text(self, name: str, default: str = "") -> str:
        return self._given[name][1] if name in self._given else default

    def get(self, name: str, parse: Callable[[str], _T]) -> _T | None:
        try:
            return parse(self.text(name)) if name in self._given else None
        except ValueError as error:
            self.refuse(name, str(error))
            return None

    def refuse(self, name: str, cause: str) -> None:
        self.problems.append((self.line(name), f"--{name}: {cause}" if name else cause))

    def note(self, name: str, remark: str) -> None:
        self.notes.append((self.line(name), f"--{name}: {remark}"))

    def told(self, remarks: Remarks) -> list[str]:
        return [
            f"{self.file}: line {number}: {text}" if number else f"{self.file}: {text}"
            for number, text in sorted(set(remarks))
        ]
