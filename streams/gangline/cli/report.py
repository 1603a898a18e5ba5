"""The `report` command."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Literal

import typer

from gangline.cli.output import AsJson, plain, show, table
from gangline.client import Json
from gangline.local.home import Home

app = typer.Typer()
# Also after `;`, at which a spreadsheet in much of Europe starts a new cell whatever is quoted.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


@app.command()
def report(
    name: Literal["nodes", "requests", "slots", "summary"],
    form: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="A journal. [default: the cluster]"),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With --from: as for `audit state`. [default: its end]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a flat table of nodes, requests, slots or all three joined, under Hippo's columns."""
    from gangline.reports.columns import COLUMNS

    if at is not None and source is None:
        raise typer.BadParameter("needs --from; `audit export` writes one", param_hint="--at")
    rows = _from_journal(name, source, at) if source else Home().client().report(name)
    columns = COLUMNS[name]
    cells = map(itemgetter(*columns), rows)
    if as_json or form != "csv":
        words = (list(map(_word, row)) for row in cells)
        show(rows, as_json or form == "json", lambda _: table(columns, words))
    else:
        _write_csv(columns, cells)


def _from_journal(name: str, source: Path, at: str | None) -> Json:
    import msgspec

    from gangline.audit.source import read_steps
    from gangline.audit.timeline import fold
    from gangline.reports.tables import build_report
    from gangline.reports.terms import Stamp

    time, states = fold(read_steps(source), at)
    return msgspec.to_builtins(build_report(name, states, Stamp(plain(source.stem), time / 1000)))


def _word(cell: object) -> object:
    return ("true" if cell else "false") if isinstance(cell, bool) else cell


def _write_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    @cache
    def as_text(text: str) -> str:
        return _FORMULA.sub("'", plain(text))

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(
        [as_text(cell) if isinstance(cell, str) else _word(cell) for cell in row] for row in rows
    )
    sys.stdout.flush()
