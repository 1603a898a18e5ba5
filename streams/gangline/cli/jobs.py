"""Commands that show jobs."""

import time
from typing import Annotated

import typer

from gangline.cli.completion import JobName, complete_queue
from gangline.cli.output import AsJson, moment, note, plain, show, some, table
from gangline.client import FINAL_STATES, Json
from gangline.local.home import Home
from gangline.model.base import Refused
from gangline.model.units import format_span, plural

app = typer.Typer()
State = Annotated[
    str | None, typer.Option(metavar="STATE,...", help="Such as pending, or active or finished.")
]
User = Annotated[str | None, typer.Option(help="Only this user's.")]
Queue = Annotated[
    str | None,
    typer.Option(help="Only those in or below this queue.", autocompletion=complete_queue),
]
Project = Annotated[str | None, typer.Option(help="Only this project's.")]
Search = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Only those with this in their names.")
]

FINISHED_IN_TABLE, FINISHED_IN_JSON = 50, 10_000


@app.command()
def jobs(
    finished: Annotated[
        int | None,
        typer.Option(
            min=0,
            help=f"How many. [default: {FINISHED_IN_TABLE}; {FINISHED_IN_JSON} as JSON]",
        ),
    ] = None,
    state: State = None,
    user: User = None,
    queue: Queue = None,
    project: Project = None,
    search: Search = None,
    array: Annotated[
        str | None, typer.Option(metavar="JOB", help="List this array's members.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the active jobs and the latest finished ones. An array is one row."""
    most = (FINISHED_IN_JSON if as_json else FINISHED_IN_TABLE) if finished is None else finished
    filters = {"user": user, "queue": queue, "project": project, "search": search, "array": array}
    states, client = (state or "active,finished").lower().split(","), Home().client()
    over = [each for each in states if each in (*FINAL_STATES, "finished")]
    live = [each for each in states if each not in over]
    # In this order, so that one which ends in between is not missed.
    active = client.jobs(None, state=",".join(live), **filters) if live else []
    ended = client.jobs(most, state=",".join(over), **filters) if over else []
    rows = {row["id"]: row for row in active + ended}.values()
    show(sorted(rows, key=lambda row: (row["submitted"], row["id"].zfill(30))), as_json, job_table)
    if finished is None and len(ended) == most:
        note(f"Only the latest {most} finished jobs are listed; see --finished.")


@app.command("show")
def show_job(job: JobName, as_json: AsJson = False) -> None:
    """Show one job, with its attempts, why each ended, and the replica that failed first."""
    client = Home().client()
    row = client.job(job)
    if failure := row["first_failure"]:
        from gangline.cli.follow import last_lines

        try:
            failure["last_lines"] = last_lines(
                client, row["id"], failure["attempt"], failure["rank"]
            )
        except Refused as refusal:
            failure |= {"last_lines": None, "no_lines": str(refusal)}
    show(row, as_json, _job_page)


@app.command()
def why(job: JobName, as_json: AsJson = False) -> None:
    """Say what keeps a job waiting, which nodes are ruled out, and when it should start."""
    show(Home().client().why(job), as_json, _why_page)


def summary(row: Json) -> str:
    reason = _reason(row)
    return plain(f"job {row['id']} ({row['name']}) {row['state']}{reason and ': '}{reason}")


def _reason(row: Json) -> str:
    parts = [row["reason"]]
    if array := row.get("array"):
        counts = [
            f"{count:,} {state}" for state, count in array.items() if count and state != "size"
        ]
        parts.insert(0, f"array of {array['size']:,}: {', '.join(counts)}")
    if row.get("held") and row["state"] in ("starting", "running"):
        parts.append("held, so it will not restart")
    return "; ".join(filter(None, parts))


def _why_page(answer: Json) -> str:
    lines = [summary(answer)]
    lines += [
        plain(f"{count:>8,} node{'' if count == 1 else 's'} {cause}")
        for cause, count in answer["nodes"].items()
    ]
    if (start := answer["estimated_start"]) is not None:
        ahead = f"; {plural(answer['jobs_ahead'], 'job')} ahead" if answer["jobs_ahead"] else ""
        wait = format_span(max(start - time.time(), 0))
        lines.append(
            f"estimated start: {moment(start)}, in {wait}, by {answer['estimate_basis']}{ahead}"
        )
    elif answer["nodes"] and not answer["never"]:
        lines.append("no estimate: it waits for a person, or for jobs whose length nothing tells")
    return "\n".join(lines)


def job_table(rows: list[Json], now: float | None = None) -> str:
    def cells(row: Json) -> list[object]:
        attempts = row["attempts"]
        end = time.time() if now is None else now
        ran = sum(
            (end if each["end"] is None else each["end"]) - each["start"] for each in attempts
        )
        return [
            *(row[key] for key in ("id", "name", "state", "user", "replicas", "total_devices")),
            len(attempts),
            format_span(max(ran, 0)) if attempts else "",
            some(attempts[-1]["nodes"]) if attempts else "",
            _reason(row),
        ]

    headings = "ID NAME STATE USER REPLICAS DEVICES ATTEMPTS RAN NODES REASON"
    return table(headings.split(), map(cells, rows)) if rows else "no jobs"


def _failure_lines(failure: Json) -> list[str]:
    who = f"replica {failure['rank']} ({failure['role']}) on {failure['node']}"
    lines = [
        f"In attempt {failure['attempt']}, {who} failed first, with code {failure['exit_code']}."
    ]
    if failure["last_lines"] is None:
        lines.append(f"Its last lines cannot be shown: {failure['no_lines']}")
    return [*map(plain, lines), *(f"  | {line}" for line in failure["last_lines"] or ())]


def _job_page(row: Json) -> str:
    size = f"{plural(row['replicas'], 'replica')}, {plural(row['total_devices'], 'device')} in all"
    sections = [
        summary(row),
        plain(f"submitted {moment(row['submitted'])} by {row['user']} to queue {row['queue']}"),
        f"{size}; priority {row['priority']}",
        f"{row['retries_used']} of {row['retries']} retries used, {row['retries_left']} left"
        + ("" if row["attempt"] is None else f"; attempt {row['attempt']}"),
    ]
    if row["member_of"]:
        sections.append(f"member {row['index']} of array {row['member_of']}")
    if row["array"]:
        sections.append(f"`gangline jobs --array {row['id']}` lists its members")
    if failure := row["first_failure"]:
        sections += ["", *_failure_lines(failure)]
    conditions = [
        (each["type"], each["status"], moment(each["since"]), each["reason"], each["message"])
        for each in row["conditions"]
    ]
    sections += ["", table(["CONDITION", "STATUS", "SINCE", "REASON", "MESSAGE"], conditions)]
    if row["attempts"]:
        attempts = [
            (
                number,
                moment(each["start"]),
                moment(each["end"]),
                each["cause"],
                some(each["nodes"]),
                each["detail"],
            )
            for number, each in enumerate(row["attempts"])
        ]
        sections += ["", table(["ATTEMPT", "START", "END", "CAUSE", "NODES", "DETAIL"], attempts)]
        replicas = [
            (each["rank"], each["role"], each["node"], ",".join(map(str, each["devices"])))
            for each in row["placement"][:32]
        ]
        sections += ["", table(["RANK", "ROLE", "NODE", "DEVICES"], replicas)]
        if more := len(row["placement"]) - len(replicas):
            sections.append(f"and {more:,} more; see --json")
    return "\n".join(sections)
