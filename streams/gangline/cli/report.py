"""The `report` command."""

import csv
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Literal

import typer

from gangline.cli.output import AsJson, plain, show, table
from gangline.client import Json
from gangline.local.home import Home

app = typer.Typer()
reports = typer.Typer(help="Print accounts of usage, or flat tables.", no_args_is_help=True)
app.add_typer(reports, name="report")
# Also after `;`, at which a spreadsheet in much of Europe starts a new cell whatever is quoted.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')
Form = Annotated[Literal["table", "csv", "json"], typer.Option("--format")]
_JOURNAL_HELP = "An exported or simulated journal. [default: the cluster]"


@reports.command("nodes", help="A flat table of nodes, under Hippo's columns.")
@reports.command("requests", help="The same for the roles of active jobs.")
@reports.command("slots", help="The same for replicas.")
@reports.command("summary", help="Slots, joined to their nodes and requests.")
def flat_table(
    context: typer.Context,
    form: Form = "table",
    source: Annotated[
        Path | None, typer.Option("--from", "--journal", metavar="FILE", help=_JOURNAL_HELP)
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With --from: as for `audit state`. [default: its end]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    from gangline.reports.columns import COLUMNS

    if at is not None and source is None:
        raise typer.BadParameter("needs --from; `audit export` writes one", param_hint="--at")
    name = context.info_name or ""
    rows = _from_journal(name, source, at) if source else Home().client().report(name)
    columns = COLUMNS[name]
    words = (list(map(_word, row)) for row in map(itemgetter(*columns), rows))
    _print(rows, columns, "json" if as_json else form, lambda _: table(columns, words))


@reports.command()
def usage(
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="DATE",
            help="Such as 2027-01-31, 2027-01, 'last month' or '7d ago'."
            " [default: this month, or the journal file's start]",
        ),
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", metavar="DATE", help="A day or a month counts whole. [default: now]"),
    ] = None,
    by: Annotated[Literal["user", "queue", "project"], typer.Option(case_sensitive=False)] = "user",
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Such as UTC. [default: this host's]")
    ] = None,
    journal: Annotated[Path | None, typer.Option(metavar="FILE", help=_JOURNAL_HELP)] = None,
    form: Form = "table",
    as_json: AsJson = False,
) -> None:
    """Device-hours in a period, and how many of them were lost to faults and preemption."""
    from gangline.reports.usage.ledger import FIGURES, HOURS, columns
    from gangline.reports.usage.periods import read_period

    if start and start.endswith(".avro"):
        raise typer.BadParameter("takes a date; a file goes with --journal", param_hint="--from")
    if journal:
        from gangline.audit.source import read_steps
        from gangline.audit.usage import usage_in

        period, rows = usage_in(read_steps(journal), by, start, end, timezone)
    else:
        period = read_period(start, end, timezone, round(1000 * time.time()))
        edges = dict(zip(("from", "to"), period.shown("milliseconds"), strict=True))
        rows = Home().client().request("GET", "reports", "usage", by=by, **edges)
        rows = [row | dict(zip(edges, period.shown(), strict=True)) for row in rows]

    def page(rows: list[Json]) -> str:
        total = {key: sum(row[key] for row in rows) for key in FIGURES if key != "jobs"}
        cells = [
            [row[by] or "(none)"]
            + [
                format(row[key], ",.2f" if key in HOURS else ",") if key in row else ""
                for key in FIGURES
            ]
            for row in [*rows, {by: "(total)"} | total]
        ]
        headings = [key.upper().replace("_", " ") for key in (by, *FIGURES)]
        return "From {} until {}\n\n".format(*period.shown()) + table(headings, cells)

    _print(rows, columns(by), "json" if as_json else form, page)


def _print(rows: Json, columns: Sequence[str], form: str, page: Callable[[Json], str]) -> None:
    if form == "csv":
        _write_csv(columns, map(itemgetter(*columns), rows))
    else:
        show(rows, form == "json", page)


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
