"""Give bookings other nodes, so that a job that cannot be preempted need not wait for them."""

from contextlib import suppress

from gangline.core.reservations.binding import Seating
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.refusal import TooIntricate
from gangline.core.turn import Turn

MOST_SHIFTED = 32


def shift_off(turn: Turn, nodes: list[str], until: int) -> bool:
    """Free the nodes of all that starts before `until`, or change nothing."""
    state, closed = turn.state, dict.fromkeys(nodes, 0)
    seats = [state.calendar.on_node.get(node, set()) for node in nodes]
    if max(map(len, seats)) > MOST_SHIFTED or len(keys := set().union(*seats)) > MOST_SHIFTED:
        return False
    coming = (state.reservations[owner].next_booking(place, turn.now) for owner, place in keys)
    bookings = sorted(each for each in coming if each and each.start < until)
    if any(each.start <= turn.now or each.reservation.spec.maintenance for each in bookings):
        return False
    draft = Draft(state)
    with suppress(TooIntricate):
        for booking in bookings:
            chosen, _ = Seating.of(draft, *booking.key).choose(
                closed, cheaply=False, displace=False
            )
            if sum(chosen.values()) < booking.slot.replicas:
                return False
            draft.bind(*booking.key, {node: count for node, count in chosen.items() if count})
        for event in list(draft.rebindings()):
            turn.emit(event)
        return bool(bookings)
    return False
