"""Jobs and nodes as people see them. The API, the simulator and the audit all print these."""

from collections.abc import Callable
from functools import cache

from msgspec import Struct

from gangline.core.explain import why_waiting
from gangline.core.placement.room import faulty_devices
from gangline.core.records import ABANDONED, Job, Node
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model.events import Presence
from gangline.model.jobs import Cause, launch_id
from gangline.model.requests import Service
from gangline.model.shapes import from_milli
from gangline.model.units import format_duration, plural


class AttemptRow(Struct, gc=False):
    start: float
    end: float | None
    cause: str | None
    nodes: list[str]
    running_at: float | None
    detail: str | None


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


class ReplicaRow(Struct, gc=False):
    rank: int
    launch: str
    node: str
    role: str
    devices: list[int]


class FaultRow(Struct):
    device: int | None
    code: str
    fatal: bool
    count: int
    last_at: float
    message: str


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
        elif job.not_before is not None:
            delay = format_duration(job.not_before - (job.attempts[-1].end or 0))
            reason = f"{job.attempts[-1].detail}; backing off for {delay}"
        elif job.outcome is None and job.attempts:
            reason = job.attempts[-1].detail
        return JobRow(
            job.id,
            spec.name,
            job_state(job),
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
        )

    return row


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
    )


def replica_rows(job: Job, number: int) -> list[ReplicaRow]:
    """An attempt's replicas by rank, the survivors of earlier attempts included."""
    size = job.attempts[number].size
    rows: dict[int, ReplicaRow] = {}
    while len(rows) < size:
        for allotment in job.attempts[number].allotments:
            role = job.spec.roles[allotment.role]
            each = len(allotment.devices) // len(allotment.ranks)
            for place, rank in enumerate(allotment.ranks):
                devices = allotment.devices[place * each : (place + 1) * each]
                launch = launch_id(job.id, number, rank)
                rows.setdefault(rank, ReplicaRow(rank, launch, allotment.node, role.name, devices))
        number -= 1
    return [rows[rank] for rank in range(size)]


def node_row(state: State, node: Node) -> NodeRow:
    state.capacity.refresh()
    offer, bucket = node.registration, state.capacity.free.by_name.get(node.name)
    free = bucket.room if bucket else None
    condition, reason = _node_condition(node)
    faults = [
        FaultRow(each.device, each.code, fault.fatal, each.count, each.last_at / 1000, each.message)
        for fault in node.faults.values()
        if (each := fault.tally).ongoing or fault.blocks
    ]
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
        faults,
    )


def _node_condition(node: Node) -> tuple[str, str | None]:
    if node.service is Service.DECOMMISSIONED:
        return "decommissioned", node.reason or None
    if node.refusal:
        return "refused", node.refusal
    if node.presence is not Presence.ALIVE:
        return node.presence.value, None if node.presence is Presence.LEFT else "no heartbeats"
    if node.service is not Service.OPEN:
        drained = node.service is Service.DRAINING and not node.replicas
        return "drained" if drained else node.service.value, node.reason or None
    if node.unhealthy is not None:
        return "unhealthy", node.unhealthy
    faults = ", ".join(fault.tally.label for fault in node.faults.values() if fault.blocks)
    if faults:
        return "unhealthy" if None in faulty_devices(node) else "degraded", faults
    return "ready", None


def notices(state: State) -> list[str]:
    """What an operator should know about the pool as a whole."""
    if state.pool.outage_since is None:
        return []
    silent = plural(len(state.by_presence[Presence.SILENT]), "node")
    return [
        f"{silent} in pool {state.pool.number} went silent together, so no job is being restarted."
        " If they are really gone, run `gangline confirm-outage`."
    ]
