"""Take back what was lent, early enough that grace periods end before a booking starts."""

from collections.abc import Iterator
from contextlib import suppress

from gangline.core.records import Job, Replica
from gangline.core.reservations.binding import Seating
from gangline.core.reservations.calendar import Booking
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.eviction import make_way, victims
from gangline.core.reservations.fence import lent_from
from gangline.core.reservations.loads import loads_by_node, rises_of, surplus, with_fair_part
from gangline.core.reservations.occupancy import (
    LONGEST_STOP_MS,
    MARGIN_MS,
    gives_way,
    must_go_for,
    occupants,
    reservation_of,
    room_beside,
)
from gangline.core.reservations.refusal import TooIntricate
from gangline.core.sharing.usage import add, amounts_held
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model.reservation_events import ReservationRebound
from gangline.model.shapes import Amounts

LOOK_AHEAD_MS = LONGEST_STOP_MS + MARGIN_MS


def upcoming(state: State) -> list[Booking]:
    """Those that may need clearing: about to start, or begun and not yet lent."""
    now = state.pool.time
    near = state.calendar.between(now, now + LOOK_AHEAD_MS + 1)
    return [each for each in near if each.start >= now or lent_from(state, each) > now]


def notice_time(booking: Booking, job: Job) -> int:
    return booking.start - job.spec.stop_ms - MARGIN_MS


def notice_times(state: State, booking: Booking) -> Iterator[int]:
    for node in booking.slot.nodes:
        for job in map(state.jobs.__getitem__, occupants(state, node)):
            if gives_way(job.spec, state.pool.policy):
                yield notice_time(booking, job)


def clear(turn: Turn) -> None:
    state = turn.state
    for stale in upcoming(state):
        if min(notice_times(state, stale), default=turn.now + 1) > turn.now:
            continue
        booking = _current(state, stale)
        if not (due := _due(state, booking)):
            continue
        if booking.start > turn.now and _swap_for_cheaper_nodes(turn, booking):
            due = _due(state, _current(state, stale))
        for job in due:
            make_way(turn, job, booking.reservation)


def _current(state: State, booking: Booking) -> Booking:
    reservation = state.reservations[booking.reservation.id]
    return booking._replace(reservation=reservation, slot=reservation.slots[booking.place])


def _swap_for_cheaper_nodes(turn: Turn, booking: Booking) -> bool:
    with suppress(TooIntricate):
        seating = Seating.of(Draft(turn.state), *booking.key)
        nodes, _ = seating.choose({}, cheaply=True, displace=False)
        if sum(nodes.values()) == booking.slot.replicas and nodes != booking.slot.nodes:
            turn.emit(ReservationRebound(*booking.key, nodes))
            return True
    return False


def _due(state: State, booking: Booking) -> list[Job]:
    """The jobs that must go for it, and that must be told now."""
    now = state.pool.time
    time = max(booking.start, now)
    together = state.calendar.between(time, time + 1)
    due: dict[str, Job] = {}
    for node in booking.slot.nodes:
        if state.nodes[node].replicas:
            here = [each for each in together if node in each.slot.nodes]
            for job in _in_the_way(state, node, here, time, due):
                if notice_time(booking, job) <= now:
                    due[job.id] = job
    return list(due.values())


def _in_the_way(
    state: State, node: str, here: list[Booking], time: int, leaving: dict[str, Job]
) -> list[Job]:
    strangers = _strangers(state, node, here, time)
    strangers = {job: replicas for job, replicas in strangers.items() if job not in leaving}
    if any(each.reservation.spec.maintenance for each in here):
        return victims(state, strangers, [], len)
    if not strangers or node not in state.capacity.hardware:
        return []
    whole = state.capacity.installed.by_name[node].room
    _, booked = rises_of(with_fair_part(loads_by_node(here, [node])[node], whole))[-1]

    def lack(staying: list[Replica]) -> Amounts:
        left = surplus(room_beside(state, node, staying), booked)
        return {name: min(amount, 0) for name, amount in left.items()}

    now = state.pool.time
    return victims(state, strangers, [], lack, lambda job: now + job.spec.stop_ms > time)


def _strangers(state: State, node: str, here: list[Booking], time: int) -> dict[str, list[Replica]]:
    """What would still run then, other than jobs within their own reservations' amounts."""
    left: dict[str, Amounts] = {}
    for each in here:
        add(left.setdefault(each.reservation.id, {}), each.slot.each, each.slot.nodes[node])
    found, strangers = occupants(state, node), {}
    for job in sorted(map(state.jobs.__getitem__, found), key=lambda job: job.serial):
        if not must_go_for(state, job, time):
            continue
        own, held = reservation_of(state, job), amounts_held(found[job.id])
        room = left.get(own.id) if own else None
        if room is not None and all(held.get(name, 0) <= most for name, most in room.items()):
            add(room, {name: held.get(name, 0) for name in room}, -1)
        else:
            strangers[job.id] = found[job.id]
    return strangers
