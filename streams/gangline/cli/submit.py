"""Commands that take jobs in."""

import os
import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gangline.cli.completion import complete_job, complete_queue
from gangline.cli.jobs import summary
from gangline.cli.output import AsJson, note, plain, show, some
from gangline.cli.sessions import Interactive, Terminal, attend_terminal, terminal_job
from gangline.client import Client, Json
from gangline.local.home import Home

if TYPE_CHECKING:
    from gangline.model.jobs import JobSpec

app = typer.Typer()
Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE", help="Job files, Kubernetes manifests or sbatch scripts."),
]
Snapshot = Annotated[
    bool, typer.Option("--snapshot", help="Run from a copy of the code as it is now.")
]


def _documents(specs: "list[JobSpec]", snapshot_for: Client | None = None) -> list[Json]:
    from gangline.formats.jobs import brief_document

    if snapshot_for:
        from gangline.local.snapshots.jobs import snapshot_jobs

        specs = snapshot_jobs(specs, snapshot_for, note)
    return [brief_document(spec) for spec in specs]


@app.command()
def validate(files: Files, as_json: AsJson = False) -> None:
    """Check job files; --json prints them as native jobs. Needs no cluster."""
    from gangline.formats.jobs import job_document, read_job_files

    show(
        [job_document(spec) for spec in read_job_files(files)],
        as_json,
        lambda jobs: "\n".join(f"{job['name']}: valid" for job in jobs),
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
    snapshot: Snapshot = False,
    as_json: AsJson = False,
) -> None:
    """Queue the jobs in files. If any is wrong, none is queued."""
    from gangline.formats.jobs import read_job_files

    specs, client = read_job_files(files), Home().client()
    rows = client.submit(
        _documents(specs, client if snapshot and not dry_run else None), dry_run=dry_run
    )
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
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND", help="The program and its arguments.")
    ],
    name: Annotated[str | None, typer.Option(help="[default: the program's name]")] = None,
    replicas: Annotated[int, typer.Option(help="They start together or not at all.")] = 1,
    devices: Annotated[
        str,
        typer.Option("--devices", "--gpus", metavar="N", help="For each replica; 0.25 is a share."),
    ] = "0",
    cpu: Annotated[str, typer.Option(metavar="CORES", help="For each replica.")] = "0",
    memory: Annotated[
        str, typer.Option(metavar="SIZE", help="For each replica, such as 16Gi.")
    ] = "0",
    model: Annotated[str | None, typer.Option(help="The device model.")] = None,
    queue: Annotated[
        str, typer.Option(help="See `gangline queues`.", autocompletion=complete_queue)
    ] = "default",
    priority: Annotated[int, typer.Option(help="Larger is more urgent.")] = 0,
    retries: Annotated[int, typer.Option(help="For its own failures; faults cost none.")] = 0,
    time_limit: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 90m.")] = None,
    framework: Annotated[
        str | None, typer.Option(help="Sets its variables: pytorch, tensorflow, jax, mindspore.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="Run in this container image.")] = None,
    mount: Annotated[
        list[str] | None, typer.Option(metavar="HOST[:INSIDE][:ro]", help="Repeatable.")
    ] = None,
    secret: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeatable.")] = None,
    output: Annotated[
        str | None, typer.Option(metavar="PATH", help="Such as logs/{job}-{rank}.log.")
    ] = None,
    array: Annotated[
        str | None, typer.Option(metavar="INDEXES", help="Such as 0-99, or 0-99%8.")
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(metavar="JOB", help="That must succeed first.", autocompletion=complete_job),
    ] = None,
    project: Annotated[str | None, typer.Option(help="For accounts.")] = None,
    reservation: Annotated[str | None, typer.Option(help="To run in.")] = None,
    snapshot: Snapshot = False,
    workdir: Annotated[str | None, typer.Option(metavar="DIR", help="[default: here]")] = None,
    env: Annotated[
        list[str] | None, typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="Repeatable.")
    ] = None,
    interactive: Interactive = False,
    terminal: Terminal = False,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once it is queued.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a command as a job, and show rank 0's output until it ends. Ctrl-C cancels it."""
    from gangline.formats.carried import carried
    from gangline.formats.jobs import parse_jobs

    if (attached := interactive or terminal) and (detach or as_json or array):
        raise typer.BadParameter("cannot go with --detach, --json or --array", param_hint="-it")
    document = {
        "name": name or _name_after(command[0]),
        "command": command,
        "env": ({} if image else carried(os.environ)) | _variables(env or []),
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
        "image": image,
        "mounts": mount,
        "secrets": secret,
        "output": output,
        "array": array,
        "after": after,
        "project": project,
        "reservation": reservation,
    }
    specs = parse_jobs([terminal_job(document) if attached else document], "run", str(Path.cwd()))
    client = Home().client()
    (row,) = client.submit(_documents(specs, client if snapshot else None))
    if attached:
        row = attend_terminal(client, row, command, terminal=terminal)
    elif not detach:
        row = _attend(client, row, as_json)
    if detach or as_json:
        show(row, as_json, summary)
    else:
        note(summary(row))
    if row["state"] == "rejected" or (not detach and row["state"] != "succeeded"):
        raise typer.Exit(1)


def _attend(client: Client, row: Json, as_json: bool) -> Json:
    from gangline.cli.follow import follow_job

    note(summary(row))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if row["array"]:
            return client.wait(row["id"])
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


def _trial(trial: Json) -> str:
    nodes, victims = (
        some(trial["nodes"], 16),
        [f"{each['id']} ({each['name']})" for each in trial["preempts"]],
    )
    if victims:
        return plain(f"{trial['name']}: would preempt {some(victims, 16)} to start on {nodes}")
    return plain(
        f"{trial['name']}: "
        + (f"would start now on {nodes}" if nodes else trial["reason"])
        + "".join(f"; {each}" for each in trial["notes"])
    )
