"""Waiting jobs, grouped by what they need so that alike jobs are one question."""

from collections.abc import Sequence
from typing import NamedTuple

from sortedcontainers import SortedList

from gangline.core.jobs.gang import Gang
from gangline.core.records import Job


class Need(NamedTuple):
    """So many replicas of one size, of which `least` are enough to start."""

    devices: int
    cpu_milli: int
    memory_mib: int
    replicas: int
    least: int


Demand = tuple[Need, ...]
Place = tuple[int, int, str]


def missing_ranks(job: Job, gang: Gang) -> list[Sequence[int]]:
    """For each role, the ranks that have no replica. Survivors fix the size of the gang."""
    size = job.attempts[-1].size if gang.ranks else job.spec.replicas
    missing: list[Sequence[int]] = []
    first = 0
    for role in job.spec.roles:
        ranks = range(first, min(first + role.replicas, size))
        missing.append([rank for rank in ranks if rank not in gang.ranks] if gang.ranks else ranks)
        first += role.replicas
    return missing


def demand_of(job: Job, gang: Gang) -> Demand:
    least = None if gang.ranks else job.spec.min_replicas
    return tuple(
        Need(role.devices, role.cpu_milli, role.memory_mib, len(ranks), least or len(ranks))
        for role, ranks in zip(job.spec.roles, missing_ranks(job, gang), strict=True)
    )


def place_of(job: Job) -> Place:
    """Sorts the most urgent first, then the oldest. A restart keeps its place."""
    return -job.spec.priority, job.serial, job.id


class Waiting:
    def __init__(self) -> None:
        self.lines: dict[Demand, SortedList[Place]] = {}
        self.demands: dict[str, Demand] = {}

    def add(self, job: Job, gang: Gang) -> None:
        demand = self.demands[job.id] = demand_of(job, gang)
        if demand not in self.lines:
            self.lines[demand] = SortedList()
        self.lines[demand].add(place_of(job))

    def discard(self, job: Job) -> None:
        if (demand := self.demands.pop(job.id, None)) is not None:
            line = self.lines[demand]
            if len(line) == 1:
                del self.lines[demand]
            else:
                line.remove(place_of(job))
