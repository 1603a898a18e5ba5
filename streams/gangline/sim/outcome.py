"""What came of a run: rows for jobs and nodes, and the figures that sum them up."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from gangline.core.node_rows import NodeRow, node_row
from gangline.core.queue_rows import QueueRow, queue_rows
from gangline.core.records import Job
from gangline.core.reservations.rows import ReservationRow, bare_row, reservation_row
from gangline.core.rows import JobRow, job_rows
from gangline.model.jobs import Outcome as JobOutcome
from gangline.model.reservations import Standing
from gangline.model.shapes import WHOLE
from gangline.model.units import HOUR
from gangline.sim.accounts import Accounts, Point
from gangline.sim.applications import ApplicationRow
from gangline.sim.bookings import Bookings
from gangline.sim.checker import Violation

BIG = 32  # devices


class SimJobRow(JobRow):
    # Its useful time over its time from submission to end.
    goodput: float | None = None


class Waits(Struct):
    """Waits are until the first start, of the jobs that started."""

    jobs: int
    never_started: int
    mean_wait_s: float
    p50_wait_s: float
    p99_wait_s: float
    mean_completion_s: float


class Outcome(Struct):
    label: str
    jobs: list[SimJobRow]
    nodes: list[NodeRow]
    summary: dict[str, Any]
    course: list[Point]
    violations: list[Violation]
    applications: list[ApplicationRow] = []
    notes: list[str] = []
    queues: list[QueueRow] = []
    reservations: list[ReservationRow] = []
    deciding_s: float = 0.0


def is_whole(job: Job) -> bool:
    """Whether the work since its last checkpoint counts: no restart or failure has undone it."""
    if job.outcome is not None:
        return job.outcome is not JobOutcome.FAILED
    return bool(job.attempts) and job.attempts[-1].cause is None


def conclude(
    label: str,
    accounts: Accounts,
    useful_ms: dict[str, int],
    end: int | None,
    violations: list[Violation],
) -> Outcome:
    state, course, unit = accounts.state, accounts.close(end), accounts.unit
    duration, held, installed, _ = course[-1]
    make_row, rows, useful = job_rows(state), [], 0
    for job in sorted(accounts.jobs.values(), key=lambda job: job.serial):
        work = useful_ms.get(job.id, 0)
        size = _size(job, unit)
        # A replica that is cut off may work on after its job has given up its devices.
        useful += min(work * size, accounts.held_ms.get(job.id, (0, 0))[unit])
        wall = (accounts.origin + duration if job.ended is None else job.ended) - job.submitted
        row = SimJobRow(**asdict(make_row(job)), goodput=_ratio(min(work, wall), wall, None))
        rows.append(_from_origin(row, accounts.origin / 1000) if accounts.origin else row)
    hours = {} if unit else {"device_hours_held": held, "device_hours_lost": held - useful}
    restarts = Counter(attempt.cause for row in rows for attempt in row.attempts[:-1])
    summary = {
        "allocation": _ratio(
            held, installed, _ratio(accounts.held[unit], accounts.installed[unit], 0.0)
        ),
        "goodput": _ratio(useful, held, 1.0),
        **asdict(_waits(rows)),
        "violations": len(violations),
        "resource": "cpu" if unit else "devices",
        "duration_s": duration / 1000,
        "mean_job_goodput": _mean([row.goodput for row in rows if row.goodput is not None]),
        **{key: round(ms / HOUR / WHOLE, 3) for key, ms in hours.items()},
        "states": dict(sorted(Counter(row.state for row in rows).items())),
        "restarts": dict(sorted(restarts.items(), key=str)),
        "p99_big_wait_s": percentile(
            first_waits(row for row in rows if row.total_devices >= BIG), 0.99
        ),
        "by_size": {_size_label(key): waits for key, waits in _grouped(rows, _size_class)},
        "by_queue": dict(_grouped(rows, lambda row: row.queue)),
    }
    nodes = [node_row(state, node) for node in state.nodes.values()]
    return Outcome(label, rows, nodes, summary, course, violations, queues=queue_rows(state))


def add_reservations(
    outcome: Outcome, accounts: Accounts, bookings: Bookings, ready: dict[str, bool]
) -> None:
    """`ready` says of each that began whether it had all its capacity then."""
    state, origin = accounts.state, accounts.origin
    now = max(state.pool.time, origin + round(1000 * outcome.summary["duration_s"]))
    for answer in bookings.answers:
        if isinstance(answer, str):
            row = reservation_row(state, accounts.reservations[answer], now)
            for record in [row, *row.slots] if origin else []:
                _count_from(record, ("start", "end"), origin / 1000)
            _count_from(row, ("arrival", "deadline"), origin / 1000)
        else:
            asked, why = answer
            row = bare_row(None, asked.user, asked.spec, state.pool.number, Standing.REJECTED, why)
        outcome.reservations.append(row)
    if outcome.reservations:
        states = Counter(row.state for row in outcome.reservations)
        starts = {"begun": len(ready), "whole at their start": sum(ready.values())}
        outcome.summary["reservations"] = dict(sorted(states.items())) | starts


def _size(job: Job, unit: int) -> int:
    """In the shapes that it last ran in."""
    last = {each.role: each for attempt in job.attempts for each in attempt.allotments}
    roles = job.spec.roles
    return sum(
        roles[role].replicas
        * (
            roles[role].shape(each.shape).cpu_milli
            if unit
            else len(each.devices) // len(each.ranks) * each.share
        )
        for role, each in last.items()
    )


def first_waits(rows: Iterable[JobRow]) -> list[float]:
    return sorted(row.attempts[0].start - row.submitted for row in rows if row.attempts)


def percentile(ordered: list[float], share: float) -> float:
    return round(ordered[max(math.ceil(share * len(ordered)) - 1, 0)], 3) if ordered else 0.0


def _waits(rows: list[SimJobRow]) -> Waits:
    waits = first_waits(rows)
    done = [row.ended - row.submitted for row in rows if row.state == "succeeded" and row.ended]
    middle, tail = percentile(waits, 0.5), percentile(waits, 0.99)
    return Waits(len(rows), len(rows) - len(waits), _mean(waits), middle, tail, _mean(done))


def _grouped(
    rows: list[SimJobRow], key: Callable[[JobRow], Any]
) -> list[tuple[Any, dict[str, Any]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return [(name, asdict(_waits(groups[name]))) for name in sorted(groups)]


_SIZES = (0, 1, 2, 8, 9, 32, 128, 1024)


def _size_class(row: JobRow) -> int:
    return sum(math.ceil(row.total_devices) >= size for size in _SIZES) - 1


def _size_label(index: int) -> str:
    if index == len(_SIZES) - 1:
        return f"{_SIZES[index]}+"
    least, most = _SIZES[index], _SIZES[index + 1] - 1
    return str(least) if least == most else f"{least}-{most}"


def _ratio(part: int, whole: int, otherwise: Any) -> Any:
    return round(part / whole, 6) if whole else otherwise


def _mean(values: list[float]) -> float:
    return round(math.fsum(values) / len(values), 6) if values else 0.0


def _from_origin(row: SimJobRow, origin: float) -> SimJobRow:
    _count_from(row, ("submitted", "ended"), origin)
    for attempt in row.attempts:
        _count_from(attempt, ("start", "end", "running_at"), origin)
    return row


def _count_from(record: object, fields: Iterable[str], origin: float) -> None:
    for field in fields:
        if (time := getattr(record, field)) is not None:
            setattr(record, field, round(time - origin, 3))
