"""Jobs as people see them. The API, the simulator and the audit all print these."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from gangline.core.explain import Explainer
from gangline.core.jobs import dependencies, scaling
from gangline.core.records import Job
from gangline.core.state import State
from gangline.model.events import Allotment
from gangline.model.jobs import Cause, launch_id
from gangline.model.units import format_duration


class AttemptRow(Struct, gc=False):
    start: float
    end: float | None
    cause: str | None
    nodes: list[str]
    running_at: float | None
    detail: str | None
    replicas: int


class ArrayRow(Struct, gc=False):
    size: int
    pending: int
    running: int
    succeeded: int
    failed: int
    cancelled: int


class JobRow(Struct, gc=False):
    id: str
    name: str
    state: str
    reason: str | None
    user: str
    queue: str
    priority: int
    replicas: int
    total_devices: int | float
    retries: int
    retries_used: int
    submitted: float
    ended: float | None
    attempts: list[AttemptRow]
    project: str = ""
    held: bool = False
    array: ArrayRow | None = None
    # For a member: its array's id, and its index in that.
    member_of: str | None = None
    index: int | None = None


class ReplicaRow(Struct, gc=False):
    rank: int
    launch: str
    node: str
    role: str
    devices: list[int]


def _seconds(ms: int | None) -> float | None:
    return None if ms is None else ms / 1000


def job_state(job: Job) -> str:
    if job.outcome is not None:
        return "stopping" if job.ended is None else job.outcome.value
    if not job.attempts:
        return "pending"
    attempt = job.attempts[-1]
    if attempt.cause is None:
        return "starting" if attempt.running_at is None else "running"
    doomed = attempt.end is None and attempt.cause is Cause.ERROR
    return "stopping" if doomed and job.retries_used >= job.spec.retries else "restarting"


def shown_state(state: State, job: Job) -> str:
    """An array runs while any of its members does."""
    runs = job.tally and not job.outcome and any(_running_members(state, job))
    return "running" if runs else job_state(job)


def job_rows(state: State, *, brief: bool = False) -> Callable[[Job], JobRow]:
    """A maker of rows that answers each distinct "why" once. Use it before the state changes."""
    explainer = Explainer(state, brief=brief)

    def row(job: Job) -> JobRow:
        spec, reason = job.spec, job.reason
        if job.queued:
            reason = explainer.why_waiting(state.waiting.line_of[job.id])
        elif job.gated:
            reason = _why_kept_back(state, job, row)
        elif job.not_before is not None:
            delay = format_duration(job.not_before - (job.attempts[-1].end or 0))
            reason = f"{job.attempts[-1].detail}; backing off for {delay}"
        elif job.outcome is None and job.attempts:
            attempt = job.attempts[-1]
            reason = attempt.detail
            if attempt.pause and attempt.end is None:
                reason = f"paused until its devices on {attempt.pause[0]} are fit: {reason}"
        return JobRow(
            job.id,
            spec.name,
            shown_state(state, job),
            reason,
            job.user,
            spec.queue,
            spec.priority,
            spec.replicas,
            spec.total_devices,
            spec.retries,
            job.retries_used,
            job.submitted / 1000,
            _seconds(job.ended),
            [_attempt_row(job, number) for number in range(len(job.attempts))],
            spec.project,
            spec.held,
            _array_row(state, job),
            job.membership.array if job.membership else None,
            job.membership.index if job.membership else None,
        )

    return row


def _why_kept_back(state: State, job: Job, row: Callable[[Job], JobRow]) -> str | None:
    if job.spec.held:
        return f"held; run `gangline unhold {job.id}`"
    if job.awaits:
        return dependencies.waiting_text(state, job)
    if not job.tally:
        return scaling.waiting_text(state, job)
    first = state.jobs[next(iter(state.relations.members[job.id]))]
    return None if any(_running_members(state, job)) else row(first).reason


def _running_members(state: State, job: Job) -> Iterator[Job]:
    members = map(state.jobs.__getitem__, state.relations.members.get(job.id, ()))
    return (member for member in members if member.open_attempt)


def _array_row(state: State, job: Job) -> ArrayRow | None:
    if (tally := job.tally) is None:
        return None
    dropped = tally.unsubmitted if job.outcome else 0
    running = len(list(_running_members(state, job)))
    return ArrayRow(
        tally.size,
        tally.live - running + tally.unsubmitted - dropped,
        running,
        tally.succeeded,
        len(tally.failed),
        tally.cancelled + dropped,
    )


def _attempt_row(job: Job, number: int) -> AttemptRow:
    attempt = job.attempts[number]
    if sum(len(allotment.ranks) for allotment in attempt.allotments) == attempt.size:
        nodes = [allotment.node for allotment in attempt.allotments]
    else:
        nodes = [replica.node for replica in replica_rows(job, number)]
    over = attempt.end is not None and attempt.cause is not None
    return AttemptRow(
        attempt.start / 1000,
        _seconds(attempt.end),
        attempt.cause.label if over and attempt.cause else None,
        list(dict.fromkeys(nodes)),
        _seconds(attempt.running_at),
        attempt.detail,
        attempt.size,
    )


def replica_rows(job: Job, number: int) -> list[ReplicaRow]:
    """An attempt's replicas by rank, the survivors of earlier attempts included."""
    size = job.attempts[number].size
    rows: dict[int, ReplicaRow] = {}
    while len(rows) < size:
        for allotment in job.attempts[number].allotments:
            for rank, devices in allotment.devices_by_rank().items():
                if rank not in rows:
                    rows[rank] = _replica_row(job, number, allotment, rank, devices)
        number -= 1
    return [rows[rank] for rank in range(size)]


def replica_row(job: Job, number: int, rank: int) -> ReplicaRow:
    """One of `replica_rows`, without making the rest."""
    return next(
        _replica_row(job, earlier, allotment, rank, allotment.devices_by_rank()[rank])
        for earlier in range(number, -1, -1)
        for allotment in job.attempts[earlier].allotments
        if rank in allotment.ranks
    )


def _replica_row(
    job: Job, number: int, allotment: Allotment, rank: int, devices: list[int]
) -> ReplicaRow:
    launch = launch_id(job.id, number, rank, job.attempts[number].era)
    return ReplicaRow(rank, launch, allotment.node, job.spec.roles[allotment.role].name, devices)
