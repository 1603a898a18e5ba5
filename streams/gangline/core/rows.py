"""Jobs and nodes as people see them. The API, the simulator and the audit all print these."""

from collections.abc import Callable
from functools import cache

from msgspec import Struct

from gangline.core.conditions import node_condition, repair_text, waits_for_a_person
from gangline.core.explain import why_waiting
from gangline.core.jobs import dependencies, scaling
from gangline.core.jobs.arrays import members_of_array
from gangline.core.records import ABANDONED, Fault, Job, Node
from gangline.core.reservations.fence import kept_now
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model.events import Presence
from gangline.model.jobs import Cause, launch_id
from gangline.model.shapes import from_milli
from gangline.model.units import format_duration, plural

_NAMES_SHOWN = 6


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


class FaultRow(Struct):
    device: int | None
    code: str
    level: str | None  # the gravest in force
    blocks: bool
    count: int
    last_at: float
    message: str


class HistoryRow(Struct):
    time: float
    text: str


class NodeRow(Struct):
    name: str
    state: str
    reason: str | None
    pool: int
    devices: int
    free_devices: int | float
    cpu: float
    free_cpu: float
    memory_mib: int
    free_memory_mib: int
    resources: dict[str, int]
    free_resources: dict[str, int]
    labels: dict[str, str]
    jobs: list[str]
    faults: list[FaultRow]
    risk: float
    repair: str | None
    history: list[HistoryRow]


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


def job_rows(state: State) -> Callable[[Job], JobRow]:
    """A maker of rows that answers each distinct "why" once. Use it before the state changes."""

    @cache
    def why(line: Line) -> str:
        return why_waiting(state, line)

    def row(job: Job) -> JobRow:
        spec, reason = job.spec, job.reason
        if job.queued:
            reason = why(state.waiting.line_of[job.id])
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
        array = _array_row(state, job)
        return JobRow(
            job.id,
            spec.name,
            "running" if array and array.running and not job.outcome else job_state(job),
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
            array,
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
    return None if _running_members(state, job) else row(first).reason


def _running_members(state: State, job: Job) -> int:
    return sum(member.open_attempt is not None for member in members_of_array(state, job))


def _array_row(state: State, job: Job) -> ArrayRow | None:
    if (tally := job.tally) is None:
        return None
    dropped, running = tally.unsubmitted if job.outcome else 0, _running_members(state, job)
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
            role = job.spec.roles[allotment.role]
            for rank, devices in allotment.devices_by_rank().items():
                launch = launch_id(job.id, number, rank, job.attempts[number].era)
                rows.setdefault(rank, ReplicaRow(rank, launch, allotment.node, role.name, devices))
        number -= 1
    return [rows[rank] for rank in range(size)]


def node_row(state: State, node: Node) -> NodeRow:
    state.capacity.refresh()
    offer, bucket = node.registration, state.capacity.free.by_name.get(node.name)
    free = bucket.room if bucket else None
    condition, reason = node_condition(node)
    if free and node.name in state.calendar.on_node:
        free, kept = kept_now(state, node.name, free)
        reason = reason or kept
    faults = [each for each in node.faults.values() if each.tally.ongoing or each.verdict.levels]
    return NodeRow(
        node.name,
        condition,
        reason,
        state.pool.number,
        len(offer.devices),
        from_milli(free.devices) if free else 0,
        offer.cpu_milli / 1000,
        free.cpu_milli / 1000 if free else 0,
        offer.memory_mib,
        free.memory_mib if free else 0,
        offer.resources,
        dict(free.resources) if free else dict.fromkeys(offer.resources, 0),
        offer.labels,
        list({each.job: None for each in node.replicas.values() if each.phase is not ABANDONED}),
        [_fault_row(fault) for fault in faults],
        round(node.risk_now(state.pool.time), 2),
        repair_text(node),
        [HistoryRow(time / 1000, text) for time, text in node.history],
    )


def _fault_row(fault: Fault) -> FaultRow:
    tally, levels = fault.tally, fault.verdict.levels
    return FaultRow(
        tally.device,
        tally.code,
        levels[-1].value if levels else None,
        fault.blocks,
        tally.count,
        tally.last_at / 1000,
        tally.message,
    )


def notices(state: State) -> list[str]:
    """What an operator should know about the pool as a whole."""
    pool, found = state.pool, []
    if pool.outage_since is not None:
        silent = plural(len(state.by_presence[Presence.SILENT]), "node")
        found.append(
            f"{silent} in pool {pool.number} went silent together, so no job is being restarted."
            " If they are really gone, run `gangline confirm-outage`."
        )
    if state.held_back:
        found.append(
            f"The cap on repairs ({pool.policy.repair_percent}% of pool {pool.number}) holds back"
            f" {_some(state.held_back)}. To lift it, raise `repair_percent` in the policy."
        )
    if isolated := {name for name, node in state.nodes.items() if waits_for_a_person(node)}:
        found.append(
            f"Isolated in whole or in part, and waiting for a person: {_some(isolated)}."
            " `gangline nodes NODE` shows why, and `gangline release NODE` ends it."
        )
    return found


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + more
