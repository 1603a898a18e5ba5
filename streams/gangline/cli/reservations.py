"""`gangline reservation`: book capacity ahead."""

import re
import time
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gangline.cli.output import AsJson, show
from gangline.client import Json
from gangline.local.home import Home
from gangline.model.base import Refused

if TYPE_CHECKING:
    from gangline.formats.reservations.moments import Clock

app = typer.Typer(help="Book capacity ahead of time.", no_args_is_help=True)


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


Text = str | None
Name = Annotated[str, typer.Argument(metavar="NAME", help="Its name, or its id.")]
File = Annotated[
    Path | None, typer.Option("--file", "-f", help="A definition, with stages; flags override it.")
]
Devices = Annotated[Text, _option("--devices", "N", "In all, or for each of --replicas.")]
Replicas = Annotated[Text, _option("--replicas", "N", "Book so many of one size.")]
Gang = Annotated[Text, _option("--gang", "N", "Replicas that must be held at once; default all.")]
Cpu = Annotated[Text, _option("--cpu", "CORES", "Like --devices.")]
Memory = Annotated[Text, _option("--memory", "SIZE", "Like --devices.")]
Model = Annotated[list[str] | None, _option("--model", "MODEL", "A device model that will do.")]
Require = Annotated[list[str] | None, _option("--require", "LABEL[=VALUE]", "Of its nodes.")]
From = Annotated[Text, _option("--from", "TIME", "'friday 18:00', 'in 2h'; default the earliest.")]
For = Annotated[Text, _option("--for", "DURATION", "How long, such as 12h.")]
Until = Annotated[Text, _option("--until", "TIME", "Its end; with --for, the latest that will do.")]
Every = Annotated[Text, _option("--every", "DURATION", "Recur, such as 1d or 1w.")]
Queue = Annotated[Text, _option("--queue", "QUEUE", "The queue whose plan it is in.")]
Priority = Annotated[Text, _option("--priority", "N", "Larger is dropped later.")]
Users = Annotated[Text, _option("--users", "USER,...", "Who else may run jobs in it; * is all.")]
Maintenance = Annotated[Text, _option("--maintenance", "NODES", "Keep these empty: gpu[01-08].")]
Note = Annotated[Text, _option("--note", "TEXT", "For people.")]
Zone = Annotated[Text, _option("--time-zone", "ZONE", "Such as Europe/Paris; default this host's.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and book nothing.")]

_FLAGS_THAT_ARE_NO_KEYS = ("file", "dry_run", "as_json")
_SYNONYMS = {"arrival": "from", "duration": "for", "deadline": "until", "recurrence": "every"}


@app.command("update", help="Change a reservation, wholly or not at all: update NAME --for 14h.")
@app.command("add", help="Book capacity: add NAME --devices 256 --from 'friday 18:00' --for 12h.")
def book(
    context: typer.Context,
    name: Annotated[Text, typer.Argument(metavar="[NAME]", help="Jobs join by it.")] = None,
    file: File = None,
    devices: Devices = None,
    replicas: Replicas = None,
    gang: Gang = None,
    cpu: Cpu = None,
    memory: Memory = None,
    model: Model = None,
    require: Require = None,
    arrival: From = None,
    duration: For = None,
    deadline: Until = None,
    every: Every = None,
    queue: Queue = None,
    priority: Priority = None,
    users: Users = None,
    maintenance: Maintenance = None,
    note: Note = None,
    time_zone: Zone = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    from gangline.cli.plan import booking_text, localised

    flags = {
        _SYNONYMS.get(key, key): list(value) if isinstance(value, tuple) else value
        for key, value in context.params.items()
        if value not in (None, (), []) and key not in _FLAGS_THAT_ARE_NO_KEYS
    }
    document, source = _read(file) | flags, f"{file}: " if file else ""
    clock = _clock(document.pop("time_zone", None))
    if context.info_name == "add":
        document.setdefault("name", f"r-{uuid.uuid4().hex[:6]}")
        _check(document, clock, source)
        client, method, path, start = Home().client(), "POST", [], clock.now
    elif "name" in document:
        client, method, path = Home().client(), "PATCH", [str(document.pop("name"))]
        start = round(1000 * client.request("GET", "reservations", *path)["start"])
    else:
        raise typer.BadParameter("say which to update", param_hint="NAME")
    body = _with_exact_times(document, clock, start)
    try:
        row = client.request(method, "reservations", *path, body=body, dry_run=dry_run or None)
    except Refused as refusal:
        raise Refused(*(localised(each, clock.zone) for each in refusal.problems)) from None
    verb = "would be booked" if dry_run else "is booked"
    show(row, as_json, lambda row: booking_text(row, clock.zone, verb))


@app.command()
def delete(name: Name, as_json: AsJson = False) -> None:
    """Give a reservation up. Its jobs go on in their queues."""
    row = Home().client().request("DELETE", "reservations", name)
    show(row, as_json, lambda row: f"Reservation {row['name']} is deleted.")


@app.command("list")
def list_reservations(
    name: Annotated[Text, typer.Argument(metavar="[NAME]", help="Only this one.")] = None,
    since: Annotated[Text, _option("--from", "TIME", "Those that end later; default now.")] = None,
    until: Annotated[Text, _option("--until", "TIME", "Those that start by then.")] = None,
    queue: Annotated[Text, _option("--queue", "QUEUE", "Only those of this queue.")] = None,
    user: Annotated[Text, _option("--user", "USER", "Only those of this owner.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also those that are over.")] = False,
    time_zone: Zone = None,
    as_json: AsJson = False,
) -> None:
    """List reservations, and draw the plan as a timeline."""
    from gangline.cli.plan import plan_text

    clock = _clock(time_zone)
    span = _with_exact_times({"from": since, "until": until}, clock, clock.now)
    client = Home().client()
    if name:
        rows = [client.request("GET", "reservations", name)]
    else:
        rows = client.request("GET", "reservations", queue=queue, user=user, **span)
    if not (everything or name or since):
        rows = [row for row in rows if _is_current(row, clock.now / 1000)]
    first, last = (span[key] and clock.read(span[key], 0) / 1000 for key in ("from", "until"))

    def describe(rows: list[Json]) -> str:
        devices = client.status()["devices"]
        return plan_text(rows, devices, first or clock.now / 1000, last, clock.zone)

    show(rows, as_json, describe)


def _is_current(row: Json, now: float) -> bool:
    """One that was dropped is shown for as long as its owner may be counting on it."""
    return bool(row["phase"] != "over" or (row["state"] == "dropped" and row["end"] > now))


def _read(file: Path | None) -> dict[str, Any]:
    from gangline.formats.documents import read_documents

    if file is None:
        return {}
    documents = read_documents(file)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise Refused(f"{file}: must hold one reservation, as a mapping of keys to values")
    document: dict[str, Any] = {}
    for given, value in documents[0].items():
        key = re.sub(r"^time.?zone$", "time_zone", given.strip().lower())
        if (key := _SYNONYMS.get(key, key)) in document:
            raise Refused(f"{file}: {given}: says again what `{key}` has said")
        document[key] = value
    return document


def _clock(zone: object) -> "Clock":
    from gangline.formats.reservations.moments import Clock, parse_zone

    try:
        return Clock(int(time.time()) * 1000, None if zone is None else parse_zone(zone))
    except ValueError as error:
        raise Refused(f"time_zone: {error}") from None


def _check(document: dict[str, Any], clock: "Clock", source: str) -> None:
    from gangline.formats import fields as f
    from gangline.formats.reservations.definition import take_reservation

    take_reservation(fields := f.Fields(document, []), clock)
    fields.finish()
    f.refuse_any(f"{source}{problem}" for problem in fields.problems)


def _with_exact_times(document: dict[str, Any], clock: "Clock", start: int) -> dict[str, Any]:
    """Only this host knows its zone. `now` is left to the cluster, whose clock counts."""
    from gangline.formats.reservations.moments import local

    exact = dict(document)
    for key in ("from", "until"):
        if (text := document.get(key)) is not None:
            try:
                start = clock.read(text, clock.now if key == "from" else start)
            except ValueError as error:
                raise Refused(f"{key}: {error}") from None
            exact[key] = "now" if start == clock.now else local(start, clock.zone).isoformat()
    return exact
