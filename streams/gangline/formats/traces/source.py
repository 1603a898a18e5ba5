"""One trace file: its text, what is wrong with it, and what was assumed about it."""

from collections import Counter
from pathlib import Path
from typing import NoReturn, TextIO

from gangline.formats.traces import bounds
from gangline.model.base import Refused

_HEAD_CHARACTERS = 2**18


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._problems: list[str] = []
        self._remarks: set[str] = set()
        self._counts: Counter[str] = Counter()

    def open(self, most_bytes: int | None = None) -> TextIO:
        try:
            size = self.path.stat().st_size
            # A pipe would be spent by recognising its format.
            if not self.path.is_file():
                self.refuse("is not a regular file")
            if most_bytes is not None and size > most_bytes:
                self.refuse(f"is larger than the limit of {most_bytes // 2**20:,} MiB")
            return self.path.open(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            self.refuse(f"cannot be read: {error.strerror}")

    def head(self) -> str:
        """Enough of the start to tell the format."""
        with self.open() as file:
            return file.read(_HEAD_CHARACTERS)

    def problem(self, cause: str, line: int | None = None, field: str = "") -> None:
        """Record a fault and read on, so that one run shows several."""
        if len(self._problems) == bounds.PROBLEMS_SHOWN:
            raise Refused(*self._problems, f"{self.path}: more problems follow; these come first")
        place = f"{self.path}:{line}" if line else str(self.path)
        self._problems.append(": ".join(part for part in (place, field, cause) if part))

    def refuse(self, cause: str, line: int | None = None, field: str = "") -> NoReturn:
        self.problem(cause, line, field)
        raise Refused(*self._problems)

    def refuse_for_want_of(self, what: str) -> NoReturn:
        """The notes say why, if everything was skipped."""
        self.refuse("; ".join([f"holds no {what} that can be played", *self.notes()]))

    def stop_if_problems(self) -> None:
        if self._problems:
            raise Refused(*self._problems)

    def remark(self, text: str) -> None:
        self._remarks.add(text)

    def count(self, what: str, times: int = 1) -> None:
        if times:
            self._counts[what] += times

    def notes(self) -> list[str]:
        """Sorted, so that the order of rows does not show in them."""
        counted = [f"{what}: {times:,}" for what, times in self._counts.items()]
        return sorted(self._remarks) + sorted(counted)


def quoted(text: str) -> str:
    """A value from the file, short and safe to print."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
