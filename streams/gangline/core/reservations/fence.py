"""Keep jobs off booked capacity, unless they will end in time or can be preempted."""

from collections.abc import Collection

from gangline.core.placement.room import Room
from gangline.core.placement.supply import Supply
from gangline.core.records import Job
from gangline.core.reservations.calendar import FOREVER, Booking, Load
from gangline.core.reservations.loads import Rises, clipped, loads_by_node, rises_of, with_fair_part
from gangline.core.reservations.occupancy import (
    MARGIN_MS,
    Occupancy,
    can_be_preempted,
    ends_by,
    gives_way,
    latest_end,
)
from gangline.core.reservations.terms import terms_of
from gangline.core.state import State
from gangline.model.jobs import JobSpec
from gangline.model.shapes import Amounts
from gangline.model.units import MINUTE

# The longest that an owner should wait for what was lent while the reservation was idle.
LONGEST_RETURN_MS = 5 * MINUTE


def lent_from(state: State, booking: Booking) -> int:
    """From when others may have what its owner leaves idle."""
    spec = booking.reservation.spec
    terms = terms_of(state.pool.policy, spec.queue)
    return FOREVER if spec.maintenance else booking.start + terms.lend_after_ms


def kept_now(state: State, node: str, room: Room) -> tuple[Room | None, str | None]:
    """What a new job could have of the node's free room, and why that is less, if it is."""
    now, seats = state.pool.time, state.calendar.on_node.get(node, ())
    coming = (state.reservations[owner].next_booking(place, now) for owner, place in seats)
    kept = sorted(each for each in coming if each and each.start <= now < lent_from(state, each))
    if not kept:
        return room, None
    rises = _rises_on(state, node, loads_by_node(kept, [node])[node])
    left = clipped(room, Occupancy(state).unbooked(node, rises))
    return left, f"kept for {kept[0].reservation.title}"


def overrun(state: State, job: Job, spec: JobSpec) -> str | None:
    """A node of its own on which a booking would be hurt, if the job stayed as the spec allows."""
    if gives_way(spec, state.pool.policy) or not (ranks := state.gangs[job.id].ranks):
        return None
    state.capacity.refresh()
    # Survivors begin their time limit again with the next attempt.
    until = latest_end(spec, job.attempts[-1].start if job.open_attempt else state.pool.time)
    if until <= ends_by(state, job):
        return None
    occupancy, booked = Occupancy(state), booked_before(state, until)
    occupancy.suppose(job.id, until)
    for node in sorted({each.node for each in ranks.values()} & booked.keys()):
        if (
            node not in state.capacity.hardware
            or min(occupancy.unbooked(node, booked[node]).values()) < 0
        ):
            return node
    return None


class Fence:
    """Call `forget` after anything starts, and `reset` after a booking changes."""

    def __init__(self, state: State, wanted: Collection[str] = ()) -> None:
        """`wanted` has the ids of the reservations whose own jobs wait for borrowers to stop."""
        self._state, self._wanted = state, wanted
        self.reset()

    def reset(self) -> None:
        self._rises: dict[tuple[int, bool], dict[str, Rises]] = {}
        self.forget()

    def forget(self) -> None:
        self._occupancy = Occupancy(self._state)
        self._unbooked: dict[tuple[tuple[int, bool], str], Amounts] = {}

    def around(self, supply: Supply, spec: JobSpec) -> Supply:
        return supply.but(self.rooms(supply, spec))

    def rooms(self, supply: Supply, spec: JobSpec) -> dict[str, Room | None]:
        """As changes to the supply: what the job may have of each booked node."""
        stay, rooms, least = self._stay(spec), {}, _smallest_replica(spec)
        for node, rises in self.booked(spec).items():
            if (room := supply.room(node)) and room.devices >= least:
                if (key := (stay, node)) not in self._unbooked:
                    self._unbooked[key] = self._occupancy.unbooked(node, rises)
                if (less := clipped(room, self._unbooked[key])) != room:
                    rooms[node] = less
        return rooms

    def booked(self, spec: JobSpec) -> dict[str, Rises]:
        """For each node, the bookings that the job could not leave in time for."""
        if (stay := self._stay(spec)) not in self._rises:
            self._rises[stay] = self._booked(*stay)
        return self._rises[stay]

    def _stay(self, spec: JobSpec) -> tuple[int, bool]:
        """Until when it must be left in peace, and whether it may borrow from an idle owner."""
        now, policy = self._state.pool.time, self._state.pool.policy
        end = latest_end(spec, now)
        if not can_be_preempted(spec, policy):
            return end, False
        stopped = now + policy.min_run_time_ms + spec.stop_ms + MARGIN_MS + 1
        return min(end, stopped), spec.stop_ms <= LONGEST_RETURN_MS

    def _booked(self, until: int, borrows: bool) -> dict[str, Rises]:
        state, now = self._state, self._state.pool.time
        if not borrows:
            return booked_before(state, until)
        near = state.calendar.between(now, until)
        closed = {
            node
            for each in near
            if lent_from(state, each) > now or each.reservation.id in self._wanted
            for node in each.slot.nodes
        }
        loads = loads_by_node(near, closed) if closed else {}
        return {node: _rises_on(state, node, each) for node, each in loads.items()}


def _smallest_replica(spec: JobSpec) -> int:
    shapes = (shape for role in spec.roles for shape in (role, *role.alternatives))
    return min(shape.devices * shape.share for shape in shapes)


def booked_before(state: State, until: int) -> dict[str, Rises]:
    booked = ((node, _all_to_come(state, node)) for node in sorted(state.calendar.on_node))
    return {
        node: [rise for rise in rises if rise[0] < until]
        for node, rises in booked
        if rises and rises[0][0] < until
    }


def _all_to_come(state: State, node: str) -> Rises:
    """It is kept until a booking on the node changes or ends. What recurs counts as unbroken."""
    now, offer, kept = (
        state.pool.time,
        state.nodes[node].registration,
        state.calendar.kept.get(node),
    )
    if kept is None or not kept[0] <= now < kept[1] or kept[2] is not offer:
        bookings, valid = [], FOREVER
        for owner, place in state.calendar.on_node[node]:
            each = state.reservations[owner]
            if booking := each.next_booking(place, now):
                valid = min(valid, booking.end)
                bookings.append(booking._replace(end=FOREVER) if each.spec.period_ms else booking)
        rises = _rises_on(state, node, loads_by_node(sorted(bookings), [node]).get(node, []))
        kept = state.calendar.kept[node] = (now, valid, offer, rises)
    return kept[3]


def _rises_on(state: State, node: str, loads: list[Load]) -> Rises:
    return rises_of(with_fair_part(loads, state.capacity.installed.by_name[node].room))
