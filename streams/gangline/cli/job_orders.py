"""Commands that change jobs."""

from typing import Annotated

import typer

from gangline.cli.completion import JobName, complete_job, complete_queue
from gangline.cli.jobs import Project, Queue, Search, State, summary
from gangline.cli.output import AsJson, note, show
from gangline.local.home import Home

app = typer.Typer()

_ORDERS = {
    "cancel": ("active", "End jobs. Their replicas get their grace period."),
    "hold": (
        "pending,restarting",
        "Keep jobs from starting. A running one runs on, but does not restart.",
    ),
    "unhold": ("active", "Let held jobs start."),
    "requeue": (
        "starting,running",
        "Stop jobs and queue them again, at no cost in retries. One that has ended is submitted"
        " anew. Of an array, the members that failed are run again.",
    ),
}


def _add(verb: str, usual_states: str, text: str) -> None:
    usual = usual_states.replace(",", " or ")
    picking = f"Name them, or pick your own by filters: without --state, those that are {usual}."

    @app.command(verb, help=f"{text}\n\n{picking}")
    def order(
        jobs: Annotated[
            list[str] | None,
            typer.Argument(metavar="JOB", help="Names or ids.", autocompletion=complete_job),
        ] = None,
        state: State = None,
        user: Annotated[str | None, typer.Option(help="This user's, and not your own.")] = None,
        everyone: Annotated[bool, typer.Option("--all-users", help="Everyone's.")] = False,
        queue: Queue = None,
        project: Project = None,
        search: Search = None,
        as_json: AsJson = False,
    ) -> None:
        filters = {
            "state": state,
            "user": user,
            "queue": queue,
            "project": project,
            "search": search,
        }
        if any(value == "" for value in filters.values()):
            raise typer.BadParameter("a filter is empty")
        if bool(jobs) == (everyone or any(filters.values())):
            raise typer.BadParameter("give either jobs or filters", param_hint="JOB")
        client = Home().client()
        if jobs and len(jobs) == 1:
            show(client.request("POST", "jobs", jobs[0], verb), as_json, summary)
            return
        if not jobs:
            filters["state"] = state or usual_states
            filters["user"] = user or (
                None if everyone else client.request("GET", "whoami")["user"]
            )
            picked = client.jobs(None, **filters)
            jobs = [row["id"] for row in reversed(picked) if row["held"] or verb != "unhold"]
        done = client.order(verb, jobs)
        show(done["jobs"], as_json, lambda rows: "\n".join(map(summary, rows)) or "no jobs")
        for refusal in done["refused"]:
            note(refusal)
        if done["refused"]:
            raise typer.Exit(1)


for _verb, _about in _ORDERS.items():
    _add(_verb, *_about)


@app.command()
def update(
    job: JobName,
    time_limit: Annotated[str | None, typer.Option(metavar="TIME", help="Of each attempt.")] = None,
    priority: Annotated[int | None, typer.Option(help="Larger is more urgent.")] = None,
    queue: Annotated[
        str | None,
        typer.Option(help="Only while it is not running.", autocompletion=complete_queue),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change a job or an array in place. It keeps its id and its age."""
    if time_limit is None and priority is None and queue is None:
        raise typer.BadParameter("give --time-limit, --priority or --queue")
    row = Home().client().update(job, time_limit=time_limit, priority=priority, queue=queue)
    show(row, as_json, summary)
