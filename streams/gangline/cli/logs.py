"""The command for replicas' output."""

from typing import Annotated

import typer

from gangline.cli.completion import JobName
from gangline.cli.output import AsJson, show
from gangline.local.home import Home
from gangline.model.base import Refused

app = typer.Typer()

MOST_FOLLOWED = 512


@app.command()
def logs(
    job: JobName,
    replica: Annotated[int | None, typer.Option(min=0, help="Its rank. [default: 0]")] = None,
    every: Annotated[
        bool, typer.Option("--all", "-a", help="Every replica, with its rank before each line.")
    ] = False,
    attempt: Annotated[int | None, typer.Option(min=0, help="[default: the latest]")] = None,
    tail: Annotated[
        int | None, typer.Option("--tail", "-n", min=0, metavar="N", help="Only the last N lines.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Through restarts, until the job ends.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a replica's output."""
    import asyncio

    from gangline.cli.follow import Logs

    if follow and as_json:
        raise typer.BadParameter("cannot go with --json", param_hint="--follow")
    if every and replica is not None:
        raise typer.BadParameter("cannot go with --replica", param_hint="--all")
    client = Home().client()
    row = client.job(job)
    attempt = max(len(row["attempts"]) - 1, 0) if attempt is None else attempt
    reader = Logs(client, row["id"], attempt, tail, follow=follow)
    ranks = [replica or 0]
    if every:
        known = not follow and attempt < len(row["attempts"])
        ranks = list(range(max(1, (row["attempts"][attempt] if known else row)["replicas"])))
    if follow and len(ranks) > MOST_FOLLOWED:
        raise Refused(f"at most {MOST_FOLLOWED} replicas can be followed at once; use --replica")
    if as_json:
        results = [
            {"job": row["id"], "attempt": attempt, "replica": rank}
            | {"output": output.decode(errors="replace")}
            for rank, output in zip(ranks, asyncio.run(reader.all_whole(ranks)), strict=True)
        ]
        show(results if every else results[0], True, str)
    else:
        asyncio.run(reader.print_all(ranks) if every else reader.print_one(ranks[0]))
