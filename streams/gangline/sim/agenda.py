"""Things to do, in order of virtual time."""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

# The order within one instant. The control plane hears of each stage before the next happens,
# so the exits that a fault causes reach it before the fault's own report does.
MACHINES, REPORTS, AFTERMATH = range(3)

Entry = list[Any]


class Agenda:
    def __init__(self) -> None:
        self.now = 0
        self._heap: list[Entry] = []
        self._count = 0

    def add(self, time: int, stage: int, action: Callable[..., object], *args: object) -> Entry:
        self._count += 1
        heappush(self._heap, entry := [max(time, self.now), stage, self._count, action, args])
        return entry

    @staticmethod
    def drop(entry: Entry | None) -> None:
        if entry:
            entry[3] = None

    def next_time(self) -> int | None:
        heap = self._heap
        while heap and heap[0][3] is None:
            heappop(heap)
        return heap[0][0] if heap else None

    def run_stage(self) -> None:
        """Do all that belongs to the earliest stage of the earliest instant."""
        heap = self._heap
        time, stage = heap[0][:2]
        self.now = max(self.now, time)
        while heap and heap[0][0] == time and heap[0][1] == stage:
            _, _, _, action, args = heappop(heap)
            if action:
                action(*args)
