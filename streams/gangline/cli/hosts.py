"""Commands for enrolled hosts."""

from typing import Annotated, Any

import typer

from gangline.cli.output import AsJson, moment, plain, show, table
from gangline.local.home import Home

app = typer.Typer()


@app.callback(invoke_without_command=True)
def hosts(context: typer.Context, as_json: AsJson = False) -> None:
    """List the enrolled hosts, or revoke one."""
    if context.invoked_subcommand is None:
        show(Home().client().request("GET", "hosts"), as_json, _host_table)


@app.command()
def revoke(
    name: Annotated[str, typer.Argument(metavar="HOST", help="From `gangline hosts`.")],
    as_json: AsJson = False,
) -> None:
    """Cut a host off at once. Drain it first if you can: it can no longer be told to stop."""
    result = Home().client().request("DELETE", "hosts", name)
    also = "".join(f", and the join token {each} that it used" for each in result["join_tokens"])
    show(result, as_json, lambda _: plain(f"revoked {name}{also}"))


def _host_table(rows: list[dict[str, Any]]) -> str:
    return table(
        ["HOST", "ENROLLED", "PRESENCE", "KAFKA USER"],
        (
            [row["name"], moment(row["enrolled"]), row["presence"] or "unheard", row["kafka_user"]]
            for row in rows
        ),
    )
