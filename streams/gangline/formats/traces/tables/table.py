"""The one reader of delimited text. It keeps the wanted columns and parses each as a whole."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress, islice
from typing import NamedTuple, TypeVar

from gangline.formats.traces import bounds
from gangline.formats.traces.source import Source, quoted
from gangline.formats.traces.tables.header import Header, best_header, column_key, possible_headers
from gangline.formats.traces.tables.numbers import Ambiguous, with_plain_numbers

T = TypeVar("T")
Row = tuple[int, list[str]]  # a line number and its cells

_NO_VALUE = frozenset(
    spelling
    for word in ["", "-", "N/A", "NA", "NaN", "Null", "None", "Unknown"]
    for spelling in (word, word.lower(), word.upper())
)
_TOTALS = frozenset(["total", "totals", "grandtotal"])


class Wanted(NamedTuple):
    """The keys by which a field's column may go, the likeliest first."""

    keys: Sequence[str]
    key_of: Callable[[str], str] = column_key


class Table:
    """Cells by field. A field that has no column reads as empty in every row."""

    def __init__(
        self,
        source: Source,
        header: Header,
        positions: Mapping[str, int],
        rows: Iterable[Row],
    ) -> None:
        self.source = source
        self.header = header
        self.lines: list[int] = []
        self._positions = positions
        self._cells: dict[str, list[str]] = {field: [] for field in positions}
        takers = [(self._cells[field].append, index) for field, index in positions.items()]
        for line, cells in islice(rows, bounds.ROWS + 1):
            self.lines.append(line)
            for take, index in takers:
                take(cells[index].strip())
        if len(self.lines) > bounds.ROWS:
            source.refuse(f"has more than the limit of {bounds.ROWS:,} rows")
        source.stop_if_problems()

    def has(self, *fields: str) -> bool:
        return all(field in self._positions for field in fields)

    def name_of(self, field: str) -> str:
        return self.header.names[self._positions[field]]

    def require(self, found: bool, what: str) -> None:
        if not found:
            names = [quoted(name) for name in self.header.names if name]
            shown = ", ".join(names[:20]) + (", ..." if names[20:] else "")
            self.source.refuse(f"no column {what}. The header has {shown}", self.header.line)

    def keep(self, rows: list[bool]) -> None:
        self.lines = list(compress(self.lines, rows))
        self._cells = {field: list(compress(cells, rows)) for field, cells in self._cells.items()}

    def texts(self, field: str) -> list[str]:
        return self._cells[field] if self.has(field) else [""] * len(self.lines)

    def number_cells(self, field: str) -> list[str]:
        cells = self.texts(field)
        with self.ambiguity_refused(field, cells):
            return with_plain_numbers(cells, self.header.delimiter) if self.has(field) else cells

    def numbers(self, field: str, parse: Callable[[str], T]) -> list[T | None]:
        return self.parsed(field, self.number_cells(field), parse)

    def parsed(self, field: str, cells: list[str], parse: Callable[[str], T]) -> list[T | None]:
        """None stands for a cell with no value, and for a bad one, which is reported."""
        if not self.has(field):
            return [None] * len(cells)
        values: dict[str, T | None] = dict.fromkeys(cells)
        causes = {}
        for text in values:
            if text not in _NO_VALUE:
                try:
                    values[text] = parse(text)
                except ValueError as error:
                    causes[text] = str(error)
                    if len(causes) > bounds.PROBLEMS_SHOWN:
                        break
        if causes:
            for line, text in zip(self.lines, cells, strict=True):
                if text in causes:
                    self.source.problem(causes[text], line, self.name_of(field))
        return list(map(values.__getitem__, cells))

    @contextmanager
    def ambiguity_refused(self, field: str, cells: list[str]) -> Iterator[None]:
        try:
            yield
        except Ambiguous as doubt:
            line = self.lines[cells.index(doubt.text)]
            self.source.refuse(str(doubt), line, self.name_of(field))


def locate(header: Header, fields: Mapping[str, Wanted]) -> dict[str, int]:
    """The position of each field that the header has."""
    positions = {}
    for field, wanted in fields.items():
        keys = [wanted.key_of(name) for name in header.names]
        if found := [keys.index(key) for key in wanted.keys if key in keys]:
            positions[field] = found[0]
    return positions


def read_table(source: Source, fields: Mapping[str, Wanted]) -> Table:
    header = best_header(possible_headers(source.head()), lambda line: len(locate(line, fields)))
    if header is None:
        source.refuse("is empty")
    positions = locate(header, fields)
    for field, index in positions.items():
        key_of, name = fields[field].key_of, header.names[index]
        for other in header.names[index + 1 :]:
            if key_of(other) == key_of(name):
                cause = f"columns {quoted(name)} and {quoted(other)} both give it; keep one"
                source.refuse(cause, header.line, field)
    return Table(source, header, positions, _rows(source, header))


def _rows(source: Source, header: Header) -> Iterator[Row]:
    names = header.names
    width = max((index + 1 for index, name in enumerate(names) if name), default=1)
    # sacct quotes nothing, so a quote in its output is part of a job's name.
    literal = header.delimiter == "|" and not header.quoted
    with source.open(bounds.TABLE_BYTES) as file:
        above = sum(any(map(str.isalnum, line)) for line in islice(file, header.line - 1))
        source.count("lines above the header skipped", above)
        next(file)
        reader = csv.reader(
            file,
            delimiter=header.delimiter,
            skipinitialspace=True,
            quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
            strict=True,
        )
        next_line = header.line + 1
        try:
            for cells in reader:
                line, next_line = next_line, header.line + reader.line_num + 1
                first = cells[0].strip() if cells else ""
                if not first and not "".join(cells).strip():
                    continue
                if first == names[0] and [cell.strip() for cell in cells] == names:
                    source.count("repeats of the header skipped")
                elif first.lower().replace(" ", "").rstrip(":") in _TOTALS:
                    source.count("rows of totals skipped")
                elif len(cells) < width or "".join(cells[len(names) :]).strip():
                    source.problem(_width_problem(cells, header), line)
                else:
                    yield line, cells
        except csv.Error as error:
            source.refuse(f"a quote is misplaced or a field is too long ({error})", next_line)


def _width_problem(cells: list[str], header: Header) -> str:
    counts = f"the header has {len(header.names)} fields and this line {len(cells)}"
    if len(cells) > len(header.names):
        return f"{counts}; a value may hold {header.delimiter!r}"
    return f"{counts}: {quoted(header.delimiter.join(cells))}"
