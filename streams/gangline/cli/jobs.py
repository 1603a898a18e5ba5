"""Commands for jobs."""

import os
import re
import signal
import time
from pathlib import Path
from typing import Annotated

import typer

from gangline.cli.follow import follow_job, print_log
from gangline.cli.output import AsJson, moment, note, plain, show, some, table
from gangline.client import Client, Json
from gangline.local.home import Home
from gangline.model.units import format_span, plural

app = typer.Typer()
JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job's name or id.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Job files, YAML or JSON.")]

# What makes the caller's Python, Conda or CUDA environment work. Nothing else of theirs is copied.
CARRIED = (
    "PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
)
FINISHED_IN_TABLE, FINISHED_IN_JSON = 50, 10_000


def _documents(files: list[Path]) -> list[Json]:
    from gangline.formats.jobs import job_document, read_job_files

    return [job_document(spec) for spec in read_job_files(files)]


@app.command()
def validate(files: Files, as_json: AsJson = False) -> None:
    """Check job files. Needs no cluster."""
    show(
        _documents(files), as_json, lambda jobs: "\n".join(f"{job['name']}: valid" for job in jobs)
    )


@app.command()
def submit(
    files: Files,
    wait: Annotated[
        bool, typer.Option("--wait", help="Until they end; status 1 unless all succeed.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only show where each would go, and whom it would preempt."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Queue the jobs in files. If any is wrong, none is queued."""
    documents = _documents(files)
    client = Home().client()
    rows = client.submit(documents, dry_run=dry_run)
    if dry_run:
        show(rows, as_json, lambda trials: "\n".join(map(_trial, trials)))
        return
    if wait:
        for row in rows:
            note(summary(row))
        rows = [client.wait(row["id"]) for row in rows]
    show(rows, as_json, lambda jobs: "\n".join(map(summary, jobs)))
    if any(row["state"] == "rejected" or (wait and row["state"] != "succeeded") for row in rows):
        raise typer.Exit(1)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    name: Annotated[str | None, typer.Option(help="[default: the program's name]")] = None,
    replicas: int = 1,
    devices: Annotated[
        str, typer.Option(metavar="N", help="For each replica; 0.25 is a share.")
    ] = "0",
    cpu: Annotated[str, typer.Option(metavar="CORES", help="For each replica.")] = "0",
    memory: Annotated[
        str, typer.Option(metavar="SIZE", help="For each replica, such as 16Gi.")
    ] = "0",
    model: Annotated[str | None, typer.Option(help="The device model.")] = None,
    queue: str = "default",
    priority: int = 0,
    retries: int = 0,
    time_limit: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 90m.")] = None,
    framework: Annotated[str | None, typer.Option(help="pytorch adds its variables.")] = None,
    workdir: Annotated[str | None, typer.Option(metavar="DIR", help="[default: here]")] = None,
    env: Annotated[
        list[str] | None, typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="Repeatable.")
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once it is queued.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a command as a job, and show rank 0's output until it ends. Ctrl-C cancels it."""
    from gangline.formats.jobs import job_document, parse_jobs

    document = {
        "name": name or _name_after(command[0]),
        "command": command,
        "env": {key: os.environ[key] for key in CARRIED if key in os.environ}
        | _variables(env or []),
        "replicas": replicas,
        "devices": devices,
        "cpu": cpu,
        "memory": memory,
        "model": model,
        "queue": queue,
        "priority": priority,
        "retries": retries,
        "time_limit": time_limit,
        "framework": framework,
        "workdir": workdir,
    }
    (spec,) = parse_jobs([document], "run", str(Path.cwd()))
    client = Home().client()
    (row,) = client.submit([job_document(spec)])
    if not detach:
        row = _attend(client, row, as_json)
    if detach or as_json:
        show(row, as_json, summary)
    else:
        note(summary(row))
    if row["state"] == "rejected" or (not detach and row["state"] != "succeeded"):
        raise typer.Exit(1)


def _attend(client: Client, row: Json, as_json: bool) -> Json:
    note(summary(row))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return follow_job(client, row["id"], 0, to_stderr=as_json)
    except (KeyboardInterrupt, BrokenPipeError):
        note(summary(Home().client().cancel(row["id"])))
        raise


def _name_after(program: str) -> str:
    name = re.sub(r"[^A-Za-z0-9._-]", "-", Path(program).name)[:100]
    return name if name[:1].isalpha() else f"run-{name}"


def _variables(settings: list[str]) -> dict[str, str]:
    variables = {}
    for setting in settings:
        key, given, value = setting.partition("=")
        if not given and key not in os.environ:
            raise typer.BadParameter(f"{key} has no value and is not set here", param_hint="--env")
        variables[key] = value if given else os.environ[key]
    return variables


@app.command()
def jobs(
    finished: Annotated[
        int | None,
        typer.Option(
            min=0,
            help=f"How many. [default: {FINISHED_IN_TABLE}; {FINISHED_IN_JSON} as JSON]",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the active jobs and the latest finished ones."""
    most = (FINISHED_IN_JSON if as_json else FINISHED_IN_TABLE) if finished is None else finished
    rows = Home().client().jobs(most)
    show(rows, as_json, job_table)
    if finished is None and sum(row["ended"] is not None for row in rows) == most:
        note(f"Only the latest {most} finished jobs are listed; see --finished.")


@app.command("show")
def show_job(job: JobName, as_json: AsJson = False) -> None:
    """Show one job, with its attempts and why each ended."""
    show(Home().client().job(job), as_json, _job_page)


@app.command()
def why(job: JobName, as_json: AsJson = False) -> None:
    """Say what keeps a job waiting, which nodes are ruled out, and when it should start."""
    show(Home().client().why(job), as_json, _why_page)


@app.command()
def logs(
    job: JobName,
    replica: Annotated[int, typer.Option(min=0, help="Its rank.")] = 0,
    attempt: Annotated[int | None, typer.Option(min=0, help="[default: the latest]")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a replica's output."""
    if follow and (as_json or attempt is not None):
        raise typer.BadParameter("cannot go with --json or --attempt", param_hint="--follow")
    client = Home().client()
    row = client.job(job)
    if attempt is None and row["attempts"]:
        attempt = len(row["attempts"]) - 1
    if follow:
        follow_job(client, row["id"], replica, attempt or 0)
    elif as_json:
        data = bytearray()
        while part := client.logs(row["id"], replica, attempt, len(data)):
            data += part
        text = data.decode(errors="replace")
        show({"job": row["id"], "attempt": attempt, "replica": replica, "output": text}, True, str)
    else:
        print_log(client, row["id"], replica, attempt, 0)


@app.command()
def cancel(job: JobName, as_json: AsJson = False) -> None:
    """End a job. Its replicas get their grace period."""
    show(Home().client().cancel(job), as_json, summary)


def summary(row: Json) -> str:
    reason = f": {row['reason']}" if row["reason"] else ""
    return plain(f"job {row['id']} ({row['name']}) {row['state']}{reason}")


def _trial(trial: Json) -> str:
    nodes, victims = (
        some(trial["nodes"], 16),
        [f"{each['id']} ({each['name']})" for each in trial["preempts"]],
    )
    if victims:
        return plain(f"{trial['name']}: would preempt {some(victims, 16)} to start on {nodes}")
    return plain(
        f"{trial['name']}: " + (f"would start now on {nodes}" if nodes else trial["reason"])
    )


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
            row["reason"],
        ]

    headings = "ID NAME STATE USER REPLICAS DEVICES ATTEMPTS RAN NODES REASON"
    return table(headings.split(), map(cells, rows)) if rows else "no jobs"


def _job_page(row: Json) -> str:
    size = f"{plural(row['replicas'], 'replica')}, {plural(row['total_devices'], 'device')} in all"
    sections = [
        summary(row),
        plain(f"submitted {moment(row['submitted'])} by {row['user']} to queue {row['queue']}"),
        f"{size}; priority {row['priority']}",
        f"{row['retries_used']} of {row['retries']} retries used",
    ]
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
