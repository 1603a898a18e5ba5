"""Whose turn it is."""

from operator import itemgetter
from typing import NamedTuple

from gangline.core.records import Job
from gangline.core.sharing.quotas import Accounts, entitlements
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model.policy import Order
from gangline.model.queues import lineage
from gangline.model.shapes import CPU, DEVICES
from gangline.model.units import DAY

# Holding nodes leaves them idle, so a job first waits to see whether it starts without. These are
# the waits, in mean run times. A small job nearly always does start; a big gang seldom does.
BIG_GANG_NODES = 3
BIG_GANG_PATIENCE, SMALL_JOB_PATIENCE = 3, 32
# In a pool of fewer nodes than this, chance frees room more rarely, and patience falls with size.
LARGE_POOL_NODES = 64
LONGEST_PATIENCE_MS = 4 * DAY


class Place(NamedTuple):
    """Sorts the next to be served first."""

    settled: bool  # false for a job that is recovering
    borrows: bool
    urgency: int
    # For each queue from the top down: whether it borrows, and its weighted share.
    shares: tuple[tuple[bool, float], ...]
    patient: bool
    size: tuple[int, int]
    serial: int

    @property
    def rank(self) -> tuple[bool, bool, int]:
        return self.settled, self.borrows, self.urgency

    @property
    def within_group(self) -> tuple[bool, tuple[int, int], int]:
        """The part that no other job's start changes."""
        return self.patient, self.size, self.serial


class Turns:
    """Call `forget` after anything starts."""

    def __init__(self, state: State, promised: Accounts) -> None:
        self._state, self._promised, self._policy = state, promised, state.pool.policy
        self._shares: dict[str, float] = {}
        self._contested = len(state.waiting.queues) > 1

    def forget(self) -> None:
        self._shares.clear()

    def place(self, line: Line) -> Place:
        job, balanced = self._state.jobs[line.first], self._policy.order is Order.BALANCED
        patient = balanced and self._state.pool.time < self.overdue_at(line, job)
        entitled = entitlements(self._state, line, self._promised) if self._policy.queues else []
        shares: tuple[tuple[bool, float], ...] = ()
        if self._contested:
            scale = self._scale(line, patient)
            shares = tuple(
                (not (entitled and entitled[depth]), scale * self.share(name))
                for depth, name in enumerate(lineage(line.queue))
            )
        size = line.size if patient else (0, 0)
        return Place(
            not line.recovering,
            not any(entitled),
            -line.priority,
            shares,
            patient,
            size,
            job.serial,
        )

    def group_of(self, line: Line, place: Place) -> object:
        """Lines of one group have places that differ only `within_group`."""
        if not self._contested:
            return place.rank
        borrows = map(itemgetter(0), place.shares)
        return place.rank, line.queue, self._scale(line, place.patient), *borrows

    def overdue_at(self, line: Line, job: Job) -> int:
        """From then on it goes by age instead of size, and nodes are held for it."""
        state, pool = self._state, self._state.pool
        if job.attempts:
            return job.submitted
        if self._policy.hold_after_ms is not None:
            return job.submitted + self._policy.hold_after_ms
        resource = DEVICES if line.size[0] else CPU
        part = line.amounts.get(resource, 0) / (state.capacity.totals.get(resource) or 1)
        if part >= 0.5:
            return job.submitted
        scale = min(len(state.nodes) / LARGE_POOL_NODES, 1)
        runs = BIG_GANG_PATIENCE if self._is_big(line) else SMALL_JOB_PATIENCE
        patience = runs * pool.mean_run_ms * scale * scale * (1 - part)
        return job.submitted + min(int(patience), LONGEST_PATIENCE_MS)

    def share(self, queue: str) -> float:
        """Its largest part of any resource, as the mean of now and lately, over its weight."""
        if queue not in self._shares:
            state = self._state
            now, lately = state.usage.accounts.get(queue, {}), state.usage.recent(queue)
            parts = [
                (now.get(resource, 0) + lately.get(resource, 0)) / (2 * total)
                for resource, total in state.capacity.totals.items()
                if total
            ]
            self._shares[queue] = (
                round(max(parts, default=0.0), 9) / state.queues.queue(queue).weight
            )
        return self._shares[queue]

    def _scale(self, line: Line, patient: bool) -> float:
        """Else an overdue gang's queue would stay level with the rest, and its hold come and go."""
        overdue = not patient and self._policy.order is Order.BALANCED
        return 0.5 if overdue and self._is_big(line) else 1.0

    def _is_big(self, line: Line) -> bool:
        devices, cpu, _ = self._state.packer.largest
        return max(line.size[0] / devices, line.size[1] / cpu) > BIG_GANG_NODES - 1
