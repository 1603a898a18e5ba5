"""The lines that could not start in one pass, and the nodes that they hold against the rest."""

from itertools import islice, takewhile

from gangline.core.placement.demand import Demand
from gangline.core.placement.holds import Hold, find_hold, leftovers
from gangline.core.placement.plan import Plan
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Supply
from gangline.core.reservations.fence import Fence
from gangline.core.sharing.order import Place, Turns
from gangline.core.sharing.spares import kept_from
from gangline.core.sharing.waiting import Line
from gangline.core.state import State

# These bound the work of a pass.
HOLDS_TRIED = 4
BACKFILL_CANDIDATES = 32


class Blocked:
    def __init__(self, state: State, wakes: list[int], fence: Fence | None) -> None:
        """It adds to `wakes` the times at which a hold lapses."""
        self._state, self._wakes, self._fence = state, wakes, fence
        self._now, self._horizon_ms = state.pool.time, state.pool.policy.hold_horizon_ms
        # In order, and the hold of each as far as it is known.
        self._lines: list[tuple[Place, Line, Demand]] = []
        self._holds: dict[bytes, Hold | None] = {}
        self._tried = 0
        self._held: set[str] = set()
        # For each hold, the supply that leaves it alone.
        self._around: dict[bytes, Supply] = {}

    def add(self, place: Place, line: Line, demand: Demand) -> None:
        self._lines.append((place, line, demand))

    def hold_against(
        self, place: Place, turns: Turns, claimed: dict[str, Room | None]
    ) -> tuple[Line, Hold] | None:
        """That of the first line that is overdue, or that outranks this place."""
        state = self._state
        for theirs, line, demand in self._lines:
            if theirs.patient and theirs.rank >= place.rank:
                continue
            if line.key not in self._holds and self._tried < HOLDS_TRIED:
                # It grows with the wait, so in the end only jobs older than the gang lift a hold.
                horizon = max(self._horizon_ms, self._waited(line))
                held_for = self._now - turns.overdue_at(line, state.jobs[line.first])
                closed = self.booked(line) | claimed | kept_from(state, line)
                hold = find_hold(state, demand, closed, horizon, held_for)
                self._tried += hold is not None
                self._held |= hold.nodes if hold else set()
                self._holds[line.key] = hold if hold and hold.distance_ms <= horizon else None
            if hold := self._holds.get(line.key):
                return line, hold
        return None

    def booked(self, line: Line) -> dict[str, Room | None]:
        """As changes to the nodes when empty: what reservations would leave its first job."""
        state = self._state
        if not self._fence:
            return {}
        return self._fence.rooms(state.supply(state.capacity.usable), state.jobs[line.first].spec)

    def around(self, holder: Line, hold: Hold, supply: Supply) -> Supply:
        """The supply, less what the holder will need. Call `forget` when the supply is replaced."""
        if holder.key not in self._around:
            self._around[holder.key] = supply.but(leftovers(self._state, hold.plan))
        return self._around[holder.key]

    def forget(self) -> None:
        self._around.clear()

    def note_start(self, plan: Plan) -> None:
        if self._around and not self._held.isdisjoint(spot.node for spot in plan):
            self.forget()

    def wake_when_it_lapses(self, holder: Line, hold: Hold) -> None:
        if (oldest := hold.oldest_ms) is not None and oldest > self._waited(holder):
            self._wakes.append(self._now + max(self._horizon_ms - oldest, 0) + 1)

    def _waited(self, line: Line) -> int:
        return self._now - self._state.jobs[line.first].submitted


def ends_within(line: Line, ms: int | None) -> str | None:
    """The oldest of the line's shortest jobs whose time limits end that soon."""
    if ms is None:
        return None
    short = takewhile(lambda entry: entry[0] <= ms, islice(line.by_limit, BACKFILL_CANDIDATES))
    return min(short, key=lambda entry: entry[1], default=(0, 0, None))[2]
