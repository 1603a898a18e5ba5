"""One pass over the waiting jobs: start those that fit, and make way for those that should."""

from itertools import filterfalse, islice

from gangline.core.jobs.moves import grow_back, heed_warnings, wishes
from gangline.core.jobs.recovery import best_plan, risky_nodes
from gangline.core.placement.allot import allot
from gangline.core.placement.plan import Plan, amounts_in, nodes_in, plan_gang
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Supply
from gangline.core.records import Job
from gangline.core.reservations.fence import Fence, overrun
from gangline.core.reservations.members import Share, serve_members
from gangline.core.reservations.occupancy import can_be_preempted, latest_end, reservation_of
from gangline.core.reservations.shifting import shift_off
from gangline.core.sharing.blocked import Blocked, ends_within
from gangline.core.sharing.candidates import next_lines, only_arrivals
from gangline.core.sharing.evictor import THOROUGH_MS, Evictor
from gangline.core.sharing.lineup import Lineup
from gangline.core.sharing.order import Place, Turns
from gangline.core.sharing.quotas import exceeded, promised, within_limits
from gangline.core.sharing.spares import keep_spares, kept_from, spare_nodes
from gangline.core.sharing.victims import may_preempt
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model.events import NodesClaimed, WakeUpSet
from gangline.model.policy import Order

# It bounds the work of a pass.
SHIFTS_TRIED = 2


def schedule(turn: Turn) -> None:
    state, pool = turn.state, turn.state.pool
    woken = pool.wake_at is not None and pool.wake_at <= turn.now
    # Nothing that waited through the last step can start unless something has changed.
    state.capacity.refresh()
    turn.reordered |= state.capacity.changes != turn.room_changes or woken or bool(turn.nodes)
    if not (turn.reordered or turn.jobs):
        return
    emitted = len(turn.events)
    wanted: set[str] = set()

    def unclaimed(job: Job) -> Supply:
        state.capacity.refresh()
        if reservation := reservation_of(state, job):
            return Share(state, reservation).free(job)
        closed = claimed_nodes(state) | spare_nodes(state, but=job)
        supply = state.supply(state.capacity.free).but(closed)
        return Fence(state, wanted).around(supply, job.spec) if state.calendar.on_node else supply

    if state.ailing:
        heed_warnings(turn, unclaimed)
    fence = None
    if state.calendar.on_node:
        fence = Fence(state, wanted := serve_members(turn))
    waits = state.waiting.line_of and not state.expanding
    wake = _Pass(turn, fence, thorough=woken).run(emitted) if waits else None
    if state.expanding:
        return  # the step submits an array's next members, and schedules again
    if state.with_spares:
        keep_spares(turn)
    if state.shrunken and (ripe := grow_back(turn, unclaimed)) is not None:
        wake = ripe if wake is None else min(wake, ripe)
    if woken or (wake is not None and (pool.wake_at is None or wake < pool.wake_at)):
        turn.emit(WakeUpSet(wake))


def claimed_nodes(state: State, but: Line | None = None) -> dict[str, Room | None]:
    own = but.first if but else None
    claims = (state.jobs[job].claim for job in state.claiming if job != own)
    return dict.fromkeys(sorted(name for claim in claims if claim for name in claim.nodes))


class _Pass:
    def __init__(self, turn: Turn, fence: Fence | None, *, thorough: bool) -> None:
        self._turn, self._state, self._policy = turn, turn.state, turn.state.pool.policy
        self._fence, self._thorough = fence, thorough
        self._wakes: list[int] = []
        self._evictor = Evictor(turn, self._wakes, fence, thorough=thorough)
        self._blocked = Blocked(turn.state, self._wakes, fence)
        self._shifts = self._changes = 0
        self._over_limit: set[bytes] = set()
        # If known, the only lines that may start. The rest can but stand in their way.
        self._arrivals: set[Line] | None = None
        self._may_preempt: dict[tuple[str, int, bool], bool] = {}
        self._passed_over: list[Line] = []

    def run(self, emitted: int) -> int | None:
        """Returns when the queue should next be looked at though nothing happens.

        The step had so many events before anything was done about scheduling.
        """
        self._serve_claimants()
        if len(self._turn.events) == emitted:
            self._arrivals = only_arrivals(self._turn)
        self._note_claims()
        state, seen = self._state, set[bytes]()
        while lines := next_lines(self._turn, seen, thorough=self._thorough):
            changes = self._changes
            if not self._serve(lines) or (changes == self._changes and not self._thorough):
                break
        saw_all = seen.issuperset(islice(state.waiting.lines, len(seen) + 1))
        if not self._thorough and not (saw_all and self._arrivals is None):
            self._wakes.append(self._turn.now + THOROUGH_MS)
        return min(self._wakes, default=None)

    def _serve(self, lines: list[Line]) -> bool:
        """Say whether later lines may still be served."""
        for line in lines:
            if (kind := (line.queue, line.priority, line.recovering)) not in self._may_preempt:
                self._may_preempt[kind] = may_preempt(self._state, line)
        # A hopeless line matters only to a hopeful one behind it.
        self._passed_over += lines
        if not (hopeful := dict.fromkeys(filterfalse(self._is_hopeless, lines))):
            return True
        lineup = Lineup(self._passed_over, self._turns)
        while hopeful and (first := lineup.pop(self._is_hopeless)):
            place, line = first
            hopeful.pop(line, None)
            if not self._is_hopeless(line) and (
                self._start_one(line, place) or self._make_way(line)
            ):
                self._changes += 1
                lineup.note_change(self._turns)
                if line.jobs:
                    lineup.add(line)
                    hopeful[line] = None
                elif self._state.expanding:
                    return False  # members that are yet to be submitted may come before the rest
            elif self._policy.order is not Order.GREEDY and self._stands_in_the_way(line, place):
                return False
            while hopeful and self._is_hopeless(next(reversed(hopeful))):
                hopeful.popitem()
        self._passed_over = lineup.rest()
        return True

    def _is_hopeless(self, line: Line) -> bool:
        """Once it is, it stays so for the whole pass."""
        if self._arrivals is not None and line not in self._arrivals:
            return True
        if line.size[0] <= self._state.capacity.free.devices:
            return False
        return not self._may_preempt[line.queue, line.priority, line.recovering]

    def _stands_in_the_way(self, line: Line, place: Place) -> bool:
        """Note a line that cannot start. One that waits for its own queue's limit holds nothing."""
        state = self._state
        demand = within_limits(state, line, self._promised)
        if demand is None or line.key in self._over_limit:
            return False
        if self._policy.order is Order.STRICT:
            supply = state.supply(state.capacity.usable).but(self._blocked.booked(line))
            return bool(plan_gang(demand, supply, self._policy))
        self._blocked.add(place, line, demand)
        return False

    def _note_claims(self) -> None:
        state = self._state
        self._closed, self._promised = claimed_nodes(state), promised(state)
        self._supply = state.supply(state.capacity.free).but(self._closed)
        self._turns = Turns(state, self._promised)
        self._blocked.forget()

    def _serve_claimants(self) -> None:
        state = self._state
        for job in sorted(
            map(state.jobs.__getitem__, state.waiting.claimants), key=lambda job: job.serial
        ):
            line = state.waiting.claimants[job.id]
            self._promised = promised(state, but=line)
            supply = state.supply(state.capacity.free).but(claimed_nodes(state, but=line))
            assert job.claim
            expected = any(_is_stopping(state, victim) for victim in job.claim.victims)
            if expected and line.recovering:
                risky = risky_nodes(state, job).keys() - job.claim.nodes
                supply = supply.but(dict.fromkeys(sorted(risky)))
            # Planning is greedy, so having more to choose from can make it fail.
            plan = self._plan(line, job, supply) or self._plan(line, job, supply, job.claim.nodes)
            if plan and not state.queues.is_stopped(line.queue):
                self._start(job, plan)
            elif not expected:
                self._turn.emit(NodesClaimed(job.id, [], []))

    def _plan(
        self, line: Line, job: Job, supply: Supply, only: list[str] | None = None
    ) -> Plan | None:
        state = self._state
        if line.size[0] > state.capacity.free.devices:
            return None
        if (demand := within_limits(state, line, self._promised)) is None:
            return None
        supply = supply.but(kept_from(self._state, line))
        if self._fence:
            if overrun(state, job, job.spec):
                return None
            supply = self._fence.around(supply, job.spec)
        for wish in wishes(state, job, demand):
            if plan := plan_gang(wish, supply, self._policy, None, only):
                break
        if plan and only is None:
            plan = best_plan(state, job, wish, supply, plan)
        if (
            plan
            and self._policy.queues
            and exceeded(state, line.queue, line.user, amounts_in(plan), self._promised)
        ):
            self._over_limit.add(line.key)
            return None
        return plan

    def _start(self, job: Job, plan: Plan) -> None:
        self._turn.emit(allot(self._state, job, plan))
        self._state.capacity.refresh()
        if self._fence:
            self._fence.forget()

    def _start_one(self, line: Line, place: Place) -> bool:
        state, job = self._state, self._state.jobs[line.first]
        # Most that wait do not fit at all, which is much the cheaper question.
        if self._fence and not (unfenced := self._plan_unfenced(line)):
            return False
        plan = self._plan(line, job, self._supply)
        if not plan and self._fence and unfenced:
            # The shortest may end before a reservation, and a reservation may do with other nodes.
            shortest = state.jobs[line.by_limit[0][2]] if line.by_limit else job
            if shortest is not job and (plan := self._plan(line, shortest, self._supply)):
                job = shortest
            elif self._shift_bookings(job, unfenced, self._fence):
                plan = self._plan(line, job, self._supply)
        if not plan:
            return False
        # A large gang does better to wait a grace period than to take a node that just failed.
        if (
            line.recovering
            and self._could_preempt(line)
            and risky_nodes(state, job, nodes_in(plan))
            and self._preempt_for(line, risky_nodes(state, job))
        ):
            return True
        if found := self._blocked.hold_against(place, self._turns, self._closed):
            holder, hold = found
            if not hold.nodes.isdisjoint(spot.node for spot in plan):
                around = self._blocked.around(holder, hold, self._supply)
                if elsewhere := self._plan(line, job, around):
                    plan = elsewhere
                elif (backfill := ends_within(line, hold.certain_ms)) and (
                    again := self._plan(line, state.jobs[backfill], self._supply)
                    if self._fence
                    else plan
                ):
                    job, plan = state.jobs[backfill], again
                else:
                    self._blocked.wake_when_it_lapses(holder, hold)
                    return False
        self._blocked.note_start(plan)
        self._start(job, plan)
        return True

    def _plan_unfenced(self, line: Line) -> Plan | None:
        state = self._state
        if line.size[0] > state.capacity.free.devices:
            return None
        if (demand := within_limits(state, line, self._promised)) is None:
            return None
        return plan_gang(demand, self._supply.but(kept_from(state, line)), self._policy)

    def _shift_bookings(self, job: Job, plan: Plan, fence: Fence) -> bool:
        if self._shifts >= SHIFTS_TRIED or can_be_preempted(job.spec, self._policy):
            return False
        self._shifts += 1
        if shifted := shift_off(self._turn, nodes_in(plan), latest_end(job.spec, self._turn.now)):
            fence.reset()
        return shifted

    def _could_preempt(self, line: Line) -> bool:
        allowed = may_preempt(self._state, line)
        return allowed and self._evictor.could_free_enough(line, self._promised)

    def _make_way(self, line: Line) -> bool:
        if not self._could_preempt(line):
            return False
        risky = risky_nodes(self._state, self._state.jobs[line.first]) if line.recovering else {}
        return self._preempt_for(line, risky) or (bool(risky) and self._preempt_for(line, {}))

    def _preempt_for(self, line: Line, shunned: dict[str, Room | None]) -> bool:
        closed = self._closed | shunned if shunned else self._closed
        if claimed := self._evictor.claim_room(line, closed, self._promised):
            self._note_claims()
        return claimed


def _is_stopping(state: State, job_id: str) -> bool:
    attempt = job_id in state.jobs and state.jobs[job_id].open_attempt
    return bool(attempt and attempt.cause)
