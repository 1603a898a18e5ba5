"""How things stand: nodes, devices, jobs and queues, counted when Prometheus asks."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import TypeVar

from prometheus_client import CollectorRegistry, Gauge

from gangline.api.console import overview as o
from gangline.api.metrics.flow import Flow
from gangline.core.conditions import node_condition, waits_for_a_person
from gangline.core.pools import pool_of_node
from gangline.core.queue_rows import queue_rows
from gangline.core.rows import job_state
from gangline.core.state import State
from gangline.model.levels import Level
from gangline.model.shapes import DEVICES
from gangline.processors.listing import ACTIVE

T = TypeVar("T")
_AT_A_TIME = 200
_NODE_STATES = (
    *("ready", "degraded", "unhealthy", "repairing", "isolated", "silent", "lost", "left"),
    *("cordoned", "draining", "drained", "decommissioned", "refused"),
)
_DEVICE_STATES = {
    o.FREE: "free",
    o.BUSY: "busy",
    o.SHARED: "shared",
    o.HELD: "held",
    o.WARNING: "warning",
    o.FAULTY: "faulty",
    o.REPAIRING: "repairing",
    o.CLOSED: "closed",
    o.OFFLINE: "offline",
}


class Census:
    """For one scrape, so that a queue that is gone leaves no series behind."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(f"gangline_{name}", about, ["pool", *labels], registry=registry)

        self._nodes = gauge("nodes", "Nodes.", "state")
        self._devices = gauge("devices", "Devices of nodes that are installed.", "state")
        self._faults = gauge("faults", "Faults in force, by their gravest level.", "level")
        self._isolated = gauge("nodes_awaiting_release", "Nodes isolated in whole or in part.")
        self._held_back = gauge("repairs_held_back", "Nodes that the cap on repairs holds back.")
        self._outage = gauge("outage_suspected", "1 while mass silence stops all restarts.")
        self._last_step = gauge("last_step_timestamp_seconds", "Time of the latest step.")
        self._jobs = gauge("jobs", "Jobs that have not ended.", "state")
        self._queue_jobs = gauge("queue_jobs", "Jobs in a queue and below it.", "queue", "state")
        self._queue_devices = gauge("queue_devices", "Devices used or allowed.", "queue", "kind")
        self._oldest = gauge("queue_oldest_wait_seconds", "The longest present wait.", "queue")

    async def take(self, states: Sequence[State], flows: Sequence[Flow], now: int) -> None:
        for state, flow in zip(states, flows, strict=True):
            pool = state.pool
            self._outage.labels(pool.number).set(pool.outage_since is not None)
            self._held_back.labels(pool.number).set(len(state.held_back))
            self._last_step.labels(pool.number).set(pool.time / 1000)
            await self._count_nodes(state, states)
            self._count_queues(state, flow)
            await self._count_jobs(state, flow, now)

    async def _count_nodes(self, state: State, states: Sequence[State]) -> None:
        nodes = Counter(dict.fromkeys(_NODE_STATES, 0))
        levels = Counter(dict.fromkeys([each.value for each in Level], 0))
        letters, isolated = Counter[str](), 0
        async for some in _in_turns(state.nodes.values()):
            for node in [each for each in some if pool_of_node(states, each.name) is state]:
                nodes[node_condition(node)[0]] += 1
                if o.is_installed(node):
                    letters.update(o.device_letters(node))
                    isolated += waits_for_a_person(node)
                    for fault in node.faults.values():
                        levels.update(each.value for each in fault.verdict.levels[-1:])
        pool = state.pool.number
        _set(self._nodes, pool, nodes)
        _set(self._faults, pool, levels)
        _set(self._devices, pool, {name: letters[each] for each, name in _DEVICE_STATES.items()})
        self._isolated.labels(pool).set(isolated)

    def _count_queues(self, state: State, flow: Flow) -> None:
        for row in queue_rows(state):
            flow.waits_of(row.name)
            self._oldest.labels(row.pool, row.name).set(0)
            self._queue_jobs.labels(row.pool, row.name, "running").set(row.running)
            self._queue_jobs.labels(row.pool, row.name, "waiting").set(row.waiting)
            kinds = {"used": row.used, "guarantee": row.guarantee, "limit": row.limit}
            for kind, amounts in kinds.items():
                if DEVICES in amounts:
                    self._queue_devices.labels(row.pool, row.name, kind).set(amounts[DEVICES])

    async def _count_jobs(self, state: State, flow: Flow, now: int) -> None:
        jobs, waits = Counter(dict.fromkeys(sorted(ACTIVE), 0)), dict[str, float]()
        async for some in _in_turns(state.jobs.values()):
            # An array is counted by its members.
            for job in [each for each in some if not each.tally and each.ended is None]:
                jobs[job_state(job)] += 1
                if job.queued:
                    wait = (now - flow.queued_since(job)) / 1000
                    waits[job.spec.queue] = max(waits.get(job.spec.queue, 0), wait)
        _set(self._jobs, state.pool.number, jobs)
        _set(self._oldest, state.pool.number, waits)


def _set(gauge: Gauge, pool: int, values: Mapping[str, float]) -> None:
    for label, value in values.items():
        gauge.labels(pool, label).set(value)


async def _in_turns(items: Iterable[T]) -> AsyncIterator[list[T]]:
    """So that counting a large cluster holds up no request."""
    listed = list(items)
    for first in range(0, len(listed), _AT_A_TIME):
        yield listed[first : first + _AT_A_TIME]
        await asyncio.sleep(0)
