"""Tab completion, and the arguments whose values it can offer."""

import re
from collections.abc import Callable
from typing import Annotated, Literal

import typer

from gangline.client import Client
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
            row["name"]
            for state in ("active", "finished")
            for row in client.jobs(MOST_JOBS, state=state, search=incomplete or None)
        ]
    )


def complete_node() -> list[str]:
    return _names(lambda client: client.request("GET", "node-names"))


def complete_queue() -> list[str]:
    return _names(lambda client: [row["name"] for row in client.queues()])


def _names(ask: Callable[[Client], list[str]]) -> list[str]:
    from gangline.cli.patience import in_background

    try:
        names = in_background(lambda: ask(Home().client())).result(PATIENCE_S)
    except (Refused, TimeoutError):
        return []
    # The shell puts these on the command line unquoted.
    return sorted({name for name in names if re.fullmatch(r"[\w./-]+", name)})


JobName = Annotated[
    str, typer.Argument(metavar="JOB", help="A job's name or id.", autocompletion=complete_job)
]
