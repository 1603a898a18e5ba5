"""Columns of moments and of durations, in milliseconds."""

import math
import re
from itertools import islice

from gangline.formats.traces.source import quoted
from gangline.formats.traces.tables.dates import date_parser, looks_like_date
from gangline.formats.traces.tables.numbers import Ambiguous, parse_amount
from gangline.formats.traces.tables.table import Table
from gangline.model.units import SECOND, parse_duration

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
_DIGIT = re.compile(r"\d")
# Ranges in which a whole column is likelier to be something else than seconds.
_NOT_SECONDS = [
    (36_526, 54_789, "a spreadsheet's count of days", "d, or :s"),
    (20_000_101, 20_500_101, "a date without separators", "s"),
    (1e11, math.inf, "milliseconds", "ms"),
]


def time_unit(word: str) -> int | None:
    """The milliseconds in the unit that a word such as `min` names, if it names one."""
    try:
        return parse_duration(f"1{word}") if word.isalpha() else None
    except ValueError:
        return None


def durations(table: Table, field: str, unit: int | None) -> list[int | None]:
    """From numbers, `1h30m` or `1-02:03:04`. A unit of None is one that nobody stated."""
    cells = table.number_cells(field)
    if unit is None and table.has(field) and any(map(_NUMBER.fullmatch, cells)):
        table.source.remark(f"numbers in column {quoted(table.name_of(field))} are read as seconds")

    def parse(text: str) -> int:
        if _NUMBER.fullmatch(text):
            return round(parse_amount(text) * (unit or SECOND))
        return parse_duration(text)

    return table.parsed(field, cells, parse)


def moments(table: Table, field: str, unit: int | None) -> list[int | None]:
    """From dates, or from durations since some start."""
    cells = table.texts(field)
    sample = list(islice(filter(_DIGIT.search, cells), 100))
    with table.ambiguity_refused(field, cells):
        if 2 * sum(map(looks_like_date, sample)) >= len(sample):
            return table.parsed(field, cells, date_parser(cells))
        values = durations(table, field, unit)
        known = [value / SECOND for value in values if value is not None]
        if unit is None and known and not sample[0][-1].isalpha():
            _doubt_seconds(sample[0], min(known), max(known), f"{field}={table.name_of(field)}")
    return values


def spans(starts: list[int | None], ends: list[int | None]) -> list[int | None]:
    pairs = zip(starts, ends, strict=True)
    return [None if start is None or end is None else end - start for start, end in pairs]


def _doubt_seconds(example: str, least: float, most: float, choice: str) -> None:
    for low, high, what, unit in _NOT_SECONDS:
        if low <= least <= most < high:
            fix = f"write dates, or give a job CSV's unit: --column {choice}:{unit}"
            raise Ambiguous(example, f"looks like {what}; {fix}")
