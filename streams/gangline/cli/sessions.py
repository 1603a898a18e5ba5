"""Commands that reach into a running job."""

import contextlib
import re
from typing import Annotated

import typer

from gangline.cli.completion import JobName
from gangline.cli.output import AsJson, note, show
from gangline.client import Client, Json
from gangline.local.home import Home
from gangline.model.base import Refused

app = typer.Typer()
Replica = Annotated[int, typer.Option(min=0, help="Its rank.")]
Interactive = Annotated[
    bool, typer.Option("--interactive", "-i", help="Pass on what is typed here.")
]
Terminal = Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")]


@app.command("exec")
def execute(
    job: JobName,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND")],
    replica: Replica = 0,
    interactive: Interactive = False,
    terminal: Terminal = False,
) -> None:
    """Run a command inside a running replica, and exit with its status."""
    from gangline.cli.terminal import attach

    client, keyboard = Home().client(), interactive or terminal
    job = client.job(job)["id"]
    raise typer.Exit(
        attach(client, job, "exec", command, terminal=terminal, keyboard=keyboard, replica=replica)
    )


@app.command()
def forward(
    job: JobName,
    ports: Annotated[
        str, typer.Argument(metavar="[LOCAL:]PORT", help="A LOCAL of 0 picks a free one.")
    ],
    replica: Replica = 0,
    as_json: AsJson = False,
) -> None:
    """Make a port on which a replica listens appear on this host's loopback address."""
    import asyncio

    from gangline.cli.tunnel import LOOPBACK, forward_port

    given = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", ports)
    local, port = (int(given[1] or given[2]), int(given[2])) if given else (0, 0)
    if not port or max(local, port) > 65_535:
        raise typer.BadParameter("must be like 8888 or 9000:8888", param_hint="[LOCAL:]PORT")
    client = Home().client()
    job = client.job(job)["id"]

    def announce(chosen: int) -> None:
        result = {"job": job, "replica": replica, "port": port, "local": chosen}
        text = f"{LOOPBACK}:{chosen} leads to port {port} of job {job}; Ctrl-C stops this"
        show(result, as_json, lambda _: text)

    asyncio.run(forward_port(client, job, replica, local, port, announce))


def terminal_job(document: Json) -> Json:
    """A job that holds what `document` asks for while a terminal is attached to it."""
    from gangline.agent.sessions.terminal_job import COMMAND

    if document["replicas"] != 1 or document["retries"]:
        raise typer.BadParameter(
            "takes one replica and no retries; for more, use `run -d` and `exec -it`",
            param_hint="-it",
        )
    return document | {"command": COMMAND}


def attend_terminal(client: Client, row: Json, command: list[str], *, terminal: bool) -> Json:
    """Run the command in a job made by `terminal_job`, and return the job once it has ended."""
    from gangline.cli.terminal import attach

    if row["ended"] is None:
        try:
            attach(client, row["id"], "terminal", command, terminal=terminal)
        except (Refused, KeyboardInterrupt, BrokenPipeError) as error:
            if isinstance(error, Refused):
                note(str(error))
            with contextlib.suppress(Refused):  # the API may have done so already
                client.cancel(row["id"])
    row = client.wait(row["id"])
    # Its reason will say only that it was cancelled.
    if row["state"] == "cancelled" and row["attempts"]:
        first = row["attempts"][0]
        if first["cause"] not in ("cancelled", "error"):
            note(f"the terminal was closed: {first['detail']}")
    return row
