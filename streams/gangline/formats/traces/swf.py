"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections.abc import Iterator
from itertools import islice

from gangline.formats.traces import bounds
from gangline.formats.traces.gangs import JobRow, Size, gangs
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.source import Source, quoted
from gangline.formats.traces.tables.header import Header
from gangline.formats.traces.tables.numbers import parse_number
from gangline.formats.traces.tables.table import Row, Table
from gangline.model.units import SECOND
from gangline.model.workload import Workload

_NAMES = [
    *("job number", "submit time", "wait time", "run time", "allocated processors", "CPU time"),
    *("used memory", "requested processors", "requested time", "requested memory", "status"),
    *("user", "group", "executable", "queue", "partition", "preceding job", "think time"),
]
_UNREAD = {"wait time", "CPU time", "used memory", "group", "executable", "partition", "think time"}
_JOB_LINE = re.compile(rf"\s*(?:-?[\d.]+\s+){{{len(_NAMES) - 1}}}-?[\d.]+\s*")
# A job that ran in pieces has a line for each piece, beside its own.
_PIECE_STATUSES = (2, 3, 4)


def is_start(head: str) -> bool:
    lines = filter(_holds_data, head.split("\n"))
    return any(map(_JOB_LINE.fullmatch, islice(lines, bounds.LINES_ABOVE_HEADER)))


def read(source: Source, options: TraceOptions) -> Workload:
    positions = {name: index for index, name in enumerate(_NAMES) if name not in _UNREAD}
    table = Table(source, Header(0, " ", _NAMES, quoted=False), positions, _rows(source))
    whole = [status not in _PIECE_STATUSES for status in table.numbers("status", parse_number)]
    source.count("lines for a piece of a job skipped", whole.count(False))
    table.keep(whole)

    def known(field: str, scale: int = 1) -> list[int | None]:
        def parse(text: str) -> int | None:
            number = parse_number(text)
            return None if number < 0 else round(number * scale)  # -1 stands for unknown

        return table.numbers(field, parse)

    def labels(field: str) -> list[str]:
        return ["" if number is None else f"{field}-{number}" for number in known(field)]

    source.count("waits for a preceding job ignored", sum(map(bool, known("preceding job"))))
    sizes = map(
        _size,
        known("allocated processors"),
        known("requested processors"),
        known("requested memory"),
    )
    rows = map(
        JobRow,
        table.lines,
        table.texts("job number"),
        known("submit time", SECOND),
        known("run time", SECOND),
        sizes,
        labels("queue"),
        labels("user"),
        known("requested time", SECOND),
    )
    return Workload(jobs=gangs(source, rows, options))


def _holds_data(line: str) -> bool:
    return line.lstrip()[:1] not in ("", ";", "#")


def _rows(source: Source) -> Iterator[Row]:
    with source.open(bounds.TABLE_BYTES) as file:
        for number, line in enumerate(file, start=1):
            if not _holds_data(line):
                continue
            if len(cells := line.split()) == len(_NAMES):
                yield number, cells
            else:
                counts = f"a job has {len(_NAMES)} fields and this line {len(cells)}"
                source.problem(f"{counts}: {quoted(line.strip())}; start a comment with ;", number)


def _size(allocated: int | None, requested: int | None, kib_each: int | None) -> Size | None:
    if not (cores := allocated or requested):
        return None
    return Size(cpu_milli=cores * 1000, memory_mib=cores * (kib_each or 0) // 1024)
