"""When a waiting job is likely to start, if no more urgent one arrives."""

from heapq import heapify, heappop, heappush
from typing import NamedTuple

from gangline.core.placement.holds import find_hold
from gangline.core.records import Job
from gangline.core.reservations.fence import Fence
from gangline.core.schedule import claimed_nodes
from gangline.core.sharing.order import Turns
from gangline.core.sharing.spares import kept_from
from gangline.core.sharing.usage import accounts_of
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model import limits
from gangline.model.shapes import CPU, DEVICES


class Estimate(NamedTuple):
    start: int
    # Whether every job that it waits for has a time limit; else run times were guessed.
    by_limits: bool
    jobs_ahead: int


def estimate_start(state: State, job: Job, now: int) -> Estimate | None:
    """None if the nodes in service could not hold it, or nothing tells how long jobs run."""
    line = state.waiting.line_of[job.id]
    if job.claim:
        graces = [state.jobs[each].spec.stop_ms for each in job.claim.victims if each in state.jobs]
        return Estimate(state.pool.time + max(graces, default=0), True, 0)
    booked = Fence(state).rooms(state.supply(state.capacity.usable), job.spec)
    closed = booked | claimed_nodes(state) | kept_from(state, line)
    hold = find_hold(state, line.demand, closed, limits.DURATION_MS, 0)
    if hold is None or state.queues.is_stopped(line.queue):
        return None
    forecast = _Forecast(state, line, now)
    ahead = _jobs_ahead(state, line, job)
    start = max(
        forecast.start_after(ahead), state.pool.time + max(wait.limited_ms for wait in hold.waits)
    )
    if (oldest := hold.oldest_ms) is not None:
        start = max(start, now + forecast.guess_rest(oldest + now - state.pool.time))
    if forecast.guessed and not state.pool.runs:
        return None
    return Estimate(max(start, now), not forecast.guessed, len(ahead))


def _jobs_ahead(state: State, line: Line, job: Job) -> list[Job]:
    turns = Turns(state, {})
    ours, ahead = turns.place(line), []
    for other in state.waiting.lines.values():
        place = turns.place(other)
        if other.size[0] <= state.capacity.usable.devices and place[:4] <= ours[:4]:
            level = place[:4] == ours[:4]
            ahead += [
                (place[:4], *each) for each in other.jobs if not level or each[0] < job.serial
            ]
    return [state.jobs[job_id] for *_, job_id in sorted(ahead)]


class _Forecast:
    """Treats the pool, and the job's queue if that has a limit, as one amount of one resource."""

    def __init__(self, state: State, line: Line, now: int) -> None:
        self._state, self._line, self._now = state, line, now
        self._resource = DEVICES if line.size[0] else CPU
        self.guessed = False

    def start_after(self, ahead: list[Job]) -> int:
        state, line, resource = self._state, self._line, self._resource
        whole = state.capacity.usable.devices if resource == DEVICES else state.capacity.totals[CPU]
        bounds = [("", whole)] + [
            (account, ceiling[resource])
            for account, ceiling in state.queues.ceilings(line.queue, line.user)
            if resource in ceiling
        ]
        return max(self._start_within(account, most, ahead) for account, most in bounds)

    def guess_rest(self, age: int) -> int:
        self.guessed = True
        return max(self._state.pool.mean_run_ms - age, age // 2)

    def _start_within(self, account: str, most: int, ahead: list[Job]) -> int:
        state, resource = self._state, self._resource

        def counts(job: Job) -> bool:
            return not account or account in accounts_of(job.spec.queue, job.user)

        running = [state.jobs[job_id] for job_id in state.usage.jobs if counts(state.jobs[job_id])]
        ends = [
            (*self._end(job, job.attempts[-1].start), state.usage.jobs[job.id][resource])
            for job in running
        ]
        heapify(ends)
        free, time = most - sum(end[2] for end in ends), self._now
        for job in [*filter(counts, ahead), None]:
            wanted = (state.waiting.line_of[job.id] if job else self._line).amounts.get(resource, 0)
            while free < min(wanted, most) and ends:
                end, guessed, amount = heappop(ends)
                free, time, self.guessed = free + amount, max(time, end), self.guessed or guessed
            if job:
                heappush(ends, (*self._end(job, time), wanted))
                free -= wanted
        return time

    def _end(self, job: Job, start: int) -> tuple[int, bool]:
        if job.spec.time_limit_ms is not None:
            return start + job.spec.time_limit_ms, False
        age = max(self._now - start, 0)
        return max(start, self._now) + max(self._state.pool.mean_run_ms - age, age // 2), True
