"""Find a table's header line and its delimiter."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gangline.formats.traces import bounds

_DELIMITERS = ",;\t|"
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W_a-z]+")
_LONGEST_HEADER = 2**16


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    quoted: bool


def column_key(name: str) -> str:
    """What is left of a column's name when letter case and punctuation do not matter."""
    return "".join(filter(str.isalnum, name.casefold()))


def last_word(name: str) -> tuple[str, str]:
    """The key of all but the last word, and that word, which may be a unit: `Run time (min)`."""
    *others, last = _WORD.findall(name) or [""]
    return (column_key("".join(others)), last.lower()) if others else (column_key(name), "")


def possible_headers(head: str) -> Iterator[Header]:
    """Each of the first lines, split at the delimiter that gives it the most fields."""
    lines = head.split("\n")
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    for number, line in filled[: bounds.LINES_ABOVE_HEADER + 1]:
        splits = [
            Header(number, delimiter, _names(line[:_LONGEST_HEADER], delimiter), '"' in line)
            for delimiter in _DELIMITERS
        ]
        yield max(splits, key=lambda header: len(header.names))


def best_header(headers: Iterable[Header], score: Callable[[Header], int]) -> Header | None:
    """The first that scores highest. With no score at all the widest is likeliest."""
    return max(headers, key=lambda header: (score(header), _width(header)), default=None)


def _width(header: Header) -> int:
    return sum(any(map(str.isalpha, name)) for name in header.names)


def _names(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
