"""Waiting jobs, in lines of those that are alike to the scheduler."""

from collections.abc import Iterator
from itertools import islice

from msgspec.msgpack import encode
from sortedcontainers import SortedList

from gangline.core.jobs.gang import Gang
from gangline.core.placement.demand import Demand, demand_of
from gangline.core.records import Job
from gangline.model.jobs import JobSpec
from gangline.model.policy import Policy
from gangline.model.queues import Quota, lineage
from gangline.model.shapes import CPU, DEVICES, Amounts


def may_borrow(spec: JobSpec) -> bool:
    """Whether it may use nodes that are kept as spares. A recovery waits at most a grace period."""
    return spec.preemptible and spec.replicas == 1 and not spec.warning_ms


class Line:
    __slots__ = (
        "_most",
        "amounts",
        "by_limit",
        "demand",
        "jobs",
        "key",
        "priority",
        "queue",
        "recovering",
        "reservation",
        "size",
        "user",
    )

    def __init__(self, key: bytes, job: Job, demand: Demand) -> None:
        self.key, self.demand, self.amounts = key, demand, demand.amounts(most=False)
        self.queue, self.priority, self.user = job.spec.queue, job.spec.priority, job.user
        self.recovering, self.reservation = False, job.spec.reservation
        self.size = (self.amounts.get(DEVICES, 0), self.amounts.get(CPU, 0))
        self.jobs: SortedList[tuple[int, str]] = SortedList()
        self.by_limit: SortedList[tuple[int, int, str]] = SortedList()
        self._most: Amounts | None = None

    @property
    def most(self) -> Amounts:
        """What one of its jobs may take; `amounts` is what it must have."""
        self._most = self._most or self.demand.amounts(most=True)
        return self._most

    @property
    def first(self) -> str:
        return self.jobs[0][1]


class _Queue:
    """Its lines in the two orders in which they may be served."""

    def __init__(self) -> None:
        self.by_age: SortedList[tuple[int, int, bytes]] = SortedList()
        self.by_size: SortedList[tuple[int, tuple[int, int], bytes]] = SortedList()


class Waiting:
    """A job that has claimed nodes has a line to itself, which is in no queue's order."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.lines: dict[bytes, Line] = {}
        self.line_of: dict[str, Line] = {}
        self.claimants: dict[str, Line] = {}
        self.queues: dict[str, _Queue] = {}
        self.by_reservation: dict[str, dict[bytes, Line]] = {}
        # A fold may see a new job start before anyone asks what waits.
        self._newcomers: dict[str, tuple[Job, Gang]] = {}

    def add(self, job: Job, gang: Gang) -> None:
        if job.attempts:
            self._index(job, gang)
        else:
            self._newcomers[job.id] = job, gang

    def refreshed(self) -> "Waiting":
        if self._newcomers:
            newcomers, self._newcomers = self._newcomers, {}
            for job, gang in newcomers.values():
                self._index(job, gang)
        return self

    def _index(self, job: Job, gang: Gang) -> None:
        spec, demand = job.spec, demand_of(job, gang, self._policy)
        if job.claim:
            self.line_of[job.id] = self.claimants[job.id] = Line(b"", job, demand)
            self.line_of[job.id].jobs.add((job.serial, job.id))
            return
        user = job.user if spec.reservation or self._limits_users(spec.queue) else ""
        recovering = job.recovering and self._policy.keep_nodes
        # What a recovering job may do depends on where it was, so it has a line to itself.
        leave = (spec.reservation, spec.preemptible, spec.stop_ms, may_borrow(spec))
        key = encode((spec.queue, spec.priority, user, leave, job.id * recovering, demand))
        queue = self.queues.get(spec.queue) or self.queues.setdefault(spec.queue, _Queue())
        if (line := self.lines.get(key)) is None:
            line = self.lines[key] = Line(key, job, demand)
            line.recovering = recovering
            queue.by_size.add((-line.priority, line.size, key))
            if spec.reservation:
                self.by_reservation.setdefault(spec.reservation, {})[key] = line
        if not line.jobs or job.serial < line.jobs[0][0]:
            if line.jobs:
                queue.by_age.remove((-line.priority, line.jobs[0][0], key))
            queue.by_age.add((-line.priority, job.serial, key))
        line.jobs.add((job.serial, job.id))
        if spec.time_limit_ms is not None:
            line.by_limit.add((spec.time_limit_ms, job.serial, job.id))
        self.line_of[job.id] = line

    def discard(self, job: Job) -> None:
        self._newcomers.pop(job.id, None)
        line = self.line_of.pop(job.id, None)
        if line is None or self.claimants.pop(job.id, None) is not None:
            return
        queue, was_first = self.queues[line.queue], line.first == job.id
        line.jobs.remove((job.serial, job.id))
        if job.spec.time_limit_ms is not None:
            line.by_limit.remove((job.spec.time_limit_ms, job.serial, job.id))
        if was_first:
            queue.by_age.remove((-line.priority, job.serial, line.key))
            if line.jobs:
                queue.by_age.add((-line.priority, line.jobs[0][0], line.key))
        if not line.jobs:
            del self.lines[line.key]
            queue.by_size.remove((-line.priority, line.size, line.key))
            if not queue.by_size:
                del self.queues[line.queue]
            if line.reservation:
                del (lines := self.by_reservation[line.reservation])[line.key]
                if not lines:
                    del self.by_reservation[line.reservation]

    def foremost(self, depth: int) -> Iterator[Line]:
        """Of each queue, the oldest lines and the smallest. One may come twice."""
        for queue in self.queues.values():
            if len(queue.by_age) > depth:
                yield from (self.lines[key] for _, _, key in islice(queue.by_size, depth))
            yield from (self.lines[key] for _, _, key in islice(queue.by_age, depth))

    def _limits_users(self, queue: str) -> bool:
        queues = self._policy.queues
        return bool(queues) and any(
            name in queues and queues[name].user_limit != Quota() for name in lineage(queue)
        )
