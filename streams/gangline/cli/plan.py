"""Reservations in words, and the plan as a timeline."""

import re
import shutil
from datetime import datetime, tzinfo
from itertools import accumulate

from gangline.cli.output import plain, table
from gangline.client import Json
from gangline.formats.reservations.moments import local
from gangline.model.node_ranges import fold_nodes
from gangline.model.units import DAY, HOUR, MINUTE, SECOND, format_duration, plural

BARS_DRAWN, SLOTS_LISTED, LABEL_WIDTH, TICK_COLUMNS = 40, 12, 20, 12
_LEVELS = " ▁▂▃▄▅▆▇█"
_COLUMN_SIZES = [
    *(n * SECOND for n in (1, 5, 10, 30)),
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 4, 6, 12)),
    *(n * DAY for n in (1, 2, 7, 14, 28, 91, 364)),
]
_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?Z")


def when(seconds: float, zone: tzinfo | None) -> str:
    moment = local(1000 * seconds, zone)
    return f"{moment:%a %Y-%m-%d %H:%M}{f':{moment:%S}' * bool(moment.second)} {moment:%Z}"


def localised(text: str, zone: tzinfo | None) -> str:
    """The cluster writes its times in UTC."""
    return _INSTANT.sub(lambda each: when(datetime.fromisoformat(each[0]).timestamp(), zone), text)


def booking_text(row: Json, zone: tzinfo | None, verb: str) -> str:
    offset = f"{local(1000 * row['start'], zone):%z}"
    span = f"{when(row['start'], zone)} to {when(row['end'], zone)}"
    every = f", every {format_duration(round(1000 * row['period_s']))}" if row["period_s"] else ""
    lines = [
        f"Reservation {row['name']} {verb}: {_size(row)}{every}",
        f"  from {span} (UTC{offset[:3]}:{offset[3:]})",
    ]
    own = [slot for slot in row["slots"] if slot["start"] < row["end"]]
    for slot in own[:SLOTS_LISTED] if len(own) > 1 else []:
        times = f"{when(slot['start'], zone)} to {when(slot['end'], zone)}"
        lines.append(f"  stage {slot['stage']}: {plural(slot['replicas'], 'replica')}, {times}")
    if len(own) > SLOTS_LISTED:
        lines.append(f"  and {plural(len(own) - SLOTS_LISTED, 'more slot')}")
    if not row["maintenance"]:
        lines.append(f"A job joins it with `reservation: {row['name']}`.")
    return "\n".join(map(plain, lines))


def plan_text(
    rows: list[Json], devices: int, since: float, until: float | None, zone: tzinfo | None
) -> str:
    if not rows:
        return "There are no reservations."
    reasons = [
        plain(f"{row['name']}: {localised(row['reason'], zone)}")
        for row in rows
        if row["reason"] and row["state"] != "deleted"
    ]
    live = [row for row in rows if row["phase"] != "over"]
    drawing = timeline(live, devices, since, until, zone) if live else ""
    return "\n\n".join(filter(None, [reservation_table(rows, zone), "\n".join(reasons), drawing]))


def reservation_table(rows: list[Json], zone: tzinfo | None) -> str:
    return table(
        ["ID", "NAME", "USER", "QUEUE", "STATE", "SIZE", "FROM", "FOR", "EVERY", "JOBS"],
        (
            [
                *(row["id"], row["name"], row["user"], row["queue"]),
                row["phase"] if row["state"] == "accepted" else row["state"],
                _size(row),
                when(row["start"], zone),
                format_duration(round(1000 * (row["end"] - row["start"]))),
                row["period_s"] and format_duration(round(1000 * row["period_s"])),
                len(row["jobs"]) or None,
            ]
            for row in rows
        ),
    )


def timeline(
    rows: list[Json], devices: int, since: float, until: float | None, zone: tzinfo | None
) -> str:
    """A bar for each, and under them how much of the cluster is booked at most in each column."""
    most = max(shutil.get_terminal_size().columns - LABEL_WIDTH - 2, 2 * TICK_COLUMNS)
    until = until or max(slot["end"] for row in rows for slot in row["slots"])
    fitting = (ms / 1000 for ms in _COLUMN_SIZES if ms / 1000 * (most - 1) >= until - since)
    size = next(fitting, _COLUMN_SIZES[-1] / 1000)
    offset = local(1000 * since, zone).utcoffset()
    first = since - (since + (offset.total_seconds() if offset else 0)) % min(size, DAY / 1000)
    starts = [first + n * size for n in range(most) if n == 0 or first + n * size < until]
    style = "%H:%M:%S" if size < 60 else "%a %H:%M" if size < 2 * 3600 else "%a %d %b"
    ticks = "".join(
        f"|{local(1000 * start, zone):{style}}".ljust(TICK_COLUMNS)
        for start in starts[: most - TICK_COLUMNS + 2 : TICK_COLUMNS]
    )
    lines = [(f"{local(1000 * since, zone):%Z}", ticks)]
    for row in rows[:BARS_DRAWN]:
        mark = "▒" if row["maintenance"] else "█"
        bar = (mark if _within(row["slots"], start, size) else "·" for start in starts)
        lines.append((plain(row["name"]), "".join(bar)))
    slots = [slot for row in rows for slot in row["slots"]]
    peaks = [_peak(_within(slots, start, size)) for start in starts]
    if top := max(devices, *peaks):
        lines.append(("booked", "".join(_LEVELS[-(-8 * peak // top)] for peak in peaks)))
    drawn = [f"{label[:LABEL_WIDTH]:{LABEL_WIDTH}} {bar}".rstrip() for label, bar in lines]
    key = f"A column is {format_duration(round(1000 * size))}."
    key += f" At most {max(peaks):,} of {plural(devices, 'device')} are booked."
    if len(rows) > BARS_DRAWN:
        key += f" Only the first {BARS_DRAWN} have bars."
    return "\n".join([*drawn, key])


def _within(slots: list[Json], start: float, size: float) -> list[Json]:
    return [slot for slot in slots if slot["start"] < start + size and slot["end"] > start]


def _peak(slots: list[Json]) -> int:
    changes = [(slot["start"], slot["devices"]) for slot in slots]
    changes += [(slot["end"], -slot["devices"]) for slot in slots]
    return int(max(accumulate(change for _, change in sorted(changes)), default=0))


def _size(row: Json) -> str:
    if row["maintenance"]:
        return f"maintenance of {fold_nodes(row['maintenance'])[:40]}"
    if row["total_devices"]:
        return plural(row["total_devices"], "device")
    return plural(max(slot["replicas"] for slot in row["slots"]), "replica")
