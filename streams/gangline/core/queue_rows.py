"""Queues and reasons for waiting, as people see them."""

from collections import Counter

from msgspec import Struct

from gangline.core.estimate import estimate_start
from gangline.core.explain import ruled_out, why_never
from gangline.core.records import Job
from gangline.core.reservations.occupancy import reservation_of
from gangline.core.rows import job_rows
from gangline.core.sharing.order import Turns
from gangline.core.state import State
from gangline.model.queues import lineage
from gangline.model.shapes import CPU, DEVICES, Amounts, from_milli

Quantities = dict[str, int | float]


class QueueRow(Struct):
    """Devices and CPU are in whole units, and memory is in MiB."""

    name: str
    pool: int
    state: str
    weight: float
    used: Quantities
    guarantee: Quantities
    limit: Quantities
    # The larger, the later its turn among its siblings.
    share: float
    running: int
    waiting: int


class Why(Struct):
    id: str
    name: str
    state: str
    reason: str | None
    never: bool = False
    nodes: dict[str, int] = {}
    jobs_ahead: int | None = None
    estimated_start: float | None = None
    estimate_basis: str | None = None


def queue_rows(state: State) -> list[QueueRow]:
    state.capacity.refresh()
    tree, turns, pool = state.queues, Turns(state, {}), state.pool
    running = _with_ancestors(Counter([state.jobs[job].spec.queue for job in state.usage.jobs]))
    waiting = _with_ancestors(Counter([line.queue for line in state.waiting.line_of.values()]))
    known = [
        name
        for name in ["default", *pool.policy.queues]
        if pool.policy.pool_of(name) == pool.number
    ]
    return [
        QueueRow(
            name,
            pool.number,
            tree.queue(name).state.value,
            tree.queue(name).weight,
            {DEVICES: 0} | _quantities(state.usage.accounts.get(name, {})),
            _quantities(tree.quota(name, "guarantee")),
            _quantities(tree.quota(name, "limit")),
            round(turns.share(name), 6),
            running[name],
            waiting[name],
        )
        for name in sorted({*known, *running, *waiting}, key=lineage)
    ]


def _with_ancestors(by_queue: Counter[str]) -> Counter[str]:
    total = Counter[str]()
    for queue, count in by_queue.items():
        total.update(dict.fromkeys(lineage(queue), count))
    return total


def why(state: State, job: Job, now: int) -> Why:
    row = job_rows(state)(job)
    answer = Why(row.id, row.name, row.state, row.reason)
    if job.not_before is not None:
        answer.estimated_start, answer.estimate_basis = job.not_before / 1000, "its back-off"
    if not job.queued:
        return answer
    line, capacity = state.waiting.line_of[job.id], state.capacity
    answer.never = bool(state.nodes and why_never(state, line))
    if all(line.demand.roles):
        counts = ruled_out(
            state, line.demand, capacity.installed if answer.never else capacity.free
        )
        answer.nodes = dict(counts.most_common())
    if reservation := reservation_of(state, job):
        if (start := reservation.next_start(now)) and not reservation.is_under_way(now):
            answer.estimated_start, answer.estimate_basis = start / 1000, "its reservation"
    elif not answer.never and (estimate := estimate_start(state, job, max(now, state.pool.time))):
        answer.jobs_ahead, answer.estimated_start = estimate.jobs_ahead, estimate.start / 1000
        answer.estimate_basis = "time limits" if estimate.by_limits else "recent run times"
    return answer


def _quantities(amounts: Amounts) -> Quantities:
    return {
        key: from_milli(each) if key in (DEVICES, CPU) else each for key, each in amounts.items()
    }
