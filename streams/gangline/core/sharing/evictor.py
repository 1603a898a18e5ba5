"""Preempt for the lines of one pass, within a bound on how much searching that takes."""

from gangline.core.jobs.lifecycle import preempt
from gangline.core.placement.plan import amounts_in, nodes_in
from gangline.core.placement.room import Room
from gangline.core.reservations.fence import Fence
from gangline.core.sharing.preemption import Search
from gangline.core.sharing.quotas import Accounts, entitlements
from gangline.core.sharing.spares import kept_from
from gangline.core.sharing.victims import Claims
from gangline.core.sharing.waiting import Line
from gangline.core.turn import Turn
from gangline.model.events import NodesClaimed
from gangline.model.units import MINUTE

SEARCHES = 32
# How soon a pass that left something out is followed by a thorough one.
THOROUGH_MS = MINUTE


class Evictor:
    def __init__(
        self, turn: Turn, wakes: list[int], fence: Fence | None, *, thorough: bool
    ) -> None:
        """It adds to `wakes` the times at which trying again may help."""
        self._turn, self._wakes, self._thorough = turn, wakes, thorough
        self._fence, self._searches = fence, 0
        # Lines that stand alike may take the same, until the next event.
        self._claims: dict[object, Claims] = {}
        self._claims_as_of = 0

    def could_free_enough(self, line: Line, promised: Accounts) -> bool:
        """Ask before `claim_room`, which costs far more."""
        claims, free = self._claims_of(line, promised), self._turn.state.capacity.free
        return bool(claims) and line.size[0] <= free.devices + claims.devices

    def claim_room(self, line: Line, closed: dict[str, Room | None], promised: Accounts) -> bool:
        turn, state, claims = self._turn, self._turn.state, self._claims_of(line, promised)
        if self._searches >= SEARCHES * (8 if self._thorough else 1):
            self._wakes += [] if self._thorough else [turn.now + THOROUGH_MS]
            return False
        self._searches += 1
        search = Search(state, line, claims, closed | kept_from(state, line), promised, self._fence)
        victims = claims.victims()
        ripe = [victim for victim in victims if victim.protected_until <= turn.now]
        if not (eviction := search.cheapest(ripe)):
            if len(ripe) < len(victims) and search.cheapest(victims):
                times = (each.protected_until for each in victims)
                self._wakes.append(min(time for time in times if time > turn.now))
            return False
        if not eviction.victims:
            return False  # it fits, but capacity is held for a job ahead of it
        job = state.jobs[line.first]
        for victim in eviction.victims:
            if not victim.leaving:
                preempt(turn, victim.job, job, reclaimed=victim.reclaimed, lent=victim.lent)
        nodes = nodes_in(eviction.plan)
        stopped = [victim.job.id for victim in eviction.victims]
        turn.emit(NodesClaimed(job.id, nodes, stopped, amounts_in(eviction.plan)))
        return True

    def _claims_of(self, line: Line, promised: Accounts) -> Claims:
        state = self._turn.state
        if self._claims_as_of != len(self._turn.events):
            self._claims, self._claims_as_of = {}, len(self._turn.events)
        entitled = entitlements(state, line, promised) if state.pool.policy.queues else []
        if (
            key := (line.queue, line.priority, line.recovering and line, *entitled)
        ) not in self._claims:
            self._claims[key] = Claims(state, line, promised)
        return self._claims[key]
