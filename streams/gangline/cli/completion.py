"""Tab completion, and the arguments whose values it can offer."""

import re
from collections.abc import Callable
from typing import Annotated, Literal

import typer

from gangline.client import Client, Json
from gangline.local.home import Home
from gangline.model.base import Refused

app = typer.Typer()

PATIENCE_S = 0.7
MOST_JOBS = 200


@app.command()
def completion(shell: Literal["bash", "zsh", "fish"]) -> None:
    """Print the script that completes commands, options, and job, node and queue names.

    \b
    bash, in ~/.bashrc:         eval "$(gangline completion bash)"
    zsh, after compinit:        eval "$(gangline completion zsh)"
    fish, in config.fish:       gangline completion fish | source
    """
    script = typer.completion.get_completion_script  # type: ignore[attr-defined]
    print(script(prog_name="gangline", complete_var="_GANGLINE_COMPLETE", shell=shell))


def complete_job(incomplete: str) -> list[str]:
    return _names(
        lambda client: [
            row
            for state in ("active", "finished")
            for row in client.jobs(MOST_JOBS, state=state, search=incomplete or None)
        ]
    )


def complete_node() -> list[str]:
    return _names(lambda client: client.nodes())


def complete_queue() -> list[str]:
    return _names(lambda client: client.queues())


def _names(rows_from: Callable[[Client], list[Json]]) -> list[str]:
    from gangline.cli.patience import in_background

    try:
        rows = in_background(lambda: rows_from(Home().client())).result(PATIENCE_S)
    except (Refused, TimeoutError):
        return []
    # The shell puts these on the command line unquoted.
    return sorted({row["name"] for row in rows if re.fullmatch(r"[\w./-]+", row["name"])})


JobName = Annotated[
    str, typer.Argument(metavar="JOB", help="A job's name or id.", autocompletion=complete_job)
]
