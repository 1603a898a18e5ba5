"""The `gangline` command. Each command imports what it needs when it runs, to start quickly."""

import io
import os
import sys

import typer

from gangline import __version__
from gangline.cli import (
    access,
    agent,
    audit,
    cluster,
    hosts,
    job_orders,
    jobs,
    logs,
    nodes,
    parts,
    report,
    reservations,
    secrets,
    sessions,
    simulate,
    submit,
    webhooks,
)
from gangline.cli.output import complain
from gangline.model.base import Refused

app = typer.Typer(
    help="Keep distributed training jobs running on clusters whose accelerators fail.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for commands in (
    cluster.app,
    access.app,
    submit.app,
    jobs.app,
    job_orders.app,
    logs.app,
    webhooks.app,
    sessions.app,
    nodes.app,
    report.app,
    simulate.app,
    parts.app,
    agent.app,
):
    app.add_typer(commands)
app.add_typer(nodes.policy_app, name="policy")
app.add_typer(parts.serve_app, name="serve")
app.add_typer(access.token_app, name="token")
app.add_typer(hosts.app, name="hosts")
app.add_typer(secrets.app, name="secret")
app.add_typer(reservations.app, name="reservation")
app.add_typer(audit.app, name="audit")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gangline {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="gangline")
    except Refused as refusal:
        complain(refusal.problems, as_json="--json" in sys.argv)
        sys.exit(1)
    except BrokenPipeError:
        os._exit(1)  # the reader has gone, as with `| head`
