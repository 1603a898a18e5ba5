"""When capacity is lost: use other nodes, then other times, and only then drop the least."""

from collections.abc import Iterator
from contextlib import suppress
from heapq import nsmallest

from msgspec.structs import replace

from gangline.core.placement.room import faulty_devices
from gangline.core.records import STOPPING, Node
from gangline.core.reservations.admission import can_plan
from gangline.core.reservations.binding import Nodes, Seating, bind
from gangline.core.reservations.calendar import Booking, Reservation
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.occupancy import is_member
from gangline.core.reservations.refusal import TooIntricate
from gangline.core.reservations.site import main_resource
from gangline.core.reservations.spans import Key
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import reservation_events as e
from gangline.model.events import Presence
from gangline.model.node_ranges import fold_nodes
from gangline.model.wording import amount_text, format_instant

# These bound the work of a step. Any booking is looked at again on entering the window.
DISTANT_PER_NODE = 16
RIVALS_MOVED = 16
RESTORED_AT_ONCE = 16


def mend(turn: Turn, touched: set[str] | None) -> None:
    """See to the bookings on these nodes, or to all within the enforcement window."""
    state = turn.state
    near: dict[Key, Booking] = {}
    for each in _near(state):
        if not each.reservation.spec.maintenance:
            near.setdefault(each.key, each)
    for booking in sorted(near.values(), key=lambda b: b.reservation.importance, reverse=True):
        if touched is None or not touched.isdisjoint(booking.slot.nodes):
            _keep(turn, booking, touched)
    # A spare that is free now may be gone to a long job by the time that the window reaches them.
    for key in _distant(state, touched or set(), near):
        coming = state.reservations[key[0]].next_booking(key[1], turn.now)
        lacking = _lacking(state, coming, touched) if coming else {}
        if coming and not all(_may_pass(state.nodes[node]) for node in lacking):
            _use_spares(turn, coming, lacking)


def restore(turn: Turn, dropped: set[str]) -> None:
    """Give dropped reservations what is left of their windows, if there is room again."""
    waiting = (turn.state.reservations[each] for each in dropped)
    for each in sorted(waiting, key=lambda r: r.importance, reverse=True)[:RESTORED_AT_ONCE]:
        if can_plan(draft := Draft(turn.state, patient=True), each):
            _commit(turn, draft, e.ReservationRestored(each.id, draft[each.id].slots))


def _near(state: State) -> list[Booking]:
    now = state.pool.time
    return state.calendar.between(now, now + state.pool.policy.enforcement_window_ms + 1)


def _distant(state: State, nodes: set[str], near: dict[Key, Booking]) -> list[Key]:
    def order(key: Key) -> tuple[int, Key]:
        return state.reservations[key[0]].slots[key[1]].start, key

    found: set[Key] = set()
    for node in nodes:
        if node not in state.capacity.hardware or state.nodes[node].faults:
            keys = state.calendar.on_node.get(node, set()) - near.keys()
            found.update(nsmallest(DISTANT_PER_NODE, keys, key=order))
    return [
        key for key in sorted(found, key=order) if not state.reservations[key[0]].spec.maintenance
    ]


def _keep(turn: Turn, stale: Booking, touched: set[str] | None) -> None:
    reservation = turn.state.reservations[stale.reservation.id]
    current = reservation.bookings(stale.start, stale.start + 1) if reservation.is_live else ()
    booking = next((each for each in current if each[:4] == stale[:4]), None)
    if booking and _lacking(turn.state, booking, touched):
        lacking = _lacking(turn.state, booking, None)
        if not _use_spares(turn, booking, lacking):
            _rescue(turn, booking, lacking)


def _lacking(state: State, booking: Booking, touched: set[str] | None) -> Nodes:
    """For each of its nodes that falls short, by how many replicas."""
    draft, nodes = Draft(state, patient=True), booking.slot.nodes
    only = nodes.keys() if touched is None else nodes.keys() & touched
    others = [each for each in draft.during(booking.start, booking.end) if each.key != booking.key]
    slot = replace(booking.slot, start=booking.start, end=booking.end)
    room = Seating(draft, booking.reservation, slot, others).free(only)
    return {node: short for node in sorted(only) if (short := nodes[node] - room.get(node, 0)) > 0}


def _pins(state: State, booking: Booking, lacking: Nodes) -> Iterator[Nodes]:
    """Nodes to keep though they fall short: at first as few as may be, then all that may."""
    nodes = booking.slot.nodes
    in_use = {
        node: nodes[node]
        for node in lacking
        if booking.start <= state.pool.time
        and node not in state.capacity.hardware
        and any(
            each.phase < STOPPING and is_member(state.jobs[each.job], booking.reservation)
            for each in state.nodes[node].replicas.values()
        )
    }
    yield in_use
    if passing := {node: nodes[node] for node in lacking if _may_pass(state.nodes[node])}:
        yield in_use | passing


def _may_pass(node: Node) -> bool:
    """Whether it is not yet given up, or is being repaired with no job to wait for."""
    if node.presence is Presence.SILENT:
        return True
    if (repair := node.repair) is None:
        return node.tend_at is not None and node.presence is Presence.ALIVE
    faulty = faulty_devices(node)
    return (
        repair.ordered
        or repair.on_probation
        or not any(
            each.phase < STOPPING and (None in faulty or not faulty.isdisjoint(each.devices))
            for each in node.replicas.values()
        )
    )


def _use_spares(turn: Turn, booking: Booking, lacking: Nodes) -> bool:
    for pinned in _pins(turn.state, booking, lacking):
        if pinned.keys() == lacking.keys():
            return True
        if draft := _seated(turn.state, booking, pinned, []):
            _commit(turn, draft)
            return True
    return False


def _seated(
    state: State, booking: Booking, pinned: Nodes, without: list[Reservation]
) -> Draft | None:
    draft = Draft(state, patient=True)
    for each in without:
        draft.put(each, [])
    with suppress(TooIntricate):
        if bind(draft, *booking.key, pinned, after_loss=True):
            return draft
    return None


def _rescue(turn: Turn, booking: Booking, lacking: Nodes) -> None:
    state, own = turn.state, booking.reservation
    *_, pinned = _pins(state, booking, lacking)
    loss = _loss_text(state, booking, lacking)
    if _move(turn, Draft(state), own, loss):
        return
    near = {
        each.reservation.id: each.reservation
        for each in _near(state)
        if each.start < booking.end and each.end > booking.start
    }
    rivals = [each for each in near.values() if each.id != own.id and not each.spec.maintenance]
    rivals.sort(key=lambda each: each.importance)
    yielded = f"reservation {own.spec.name} needs its nodes, since {loss}"
    for rival in [each for each in rivals if _can_move(each, turn.now)][:RIVALS_MOVED]:
        if (draft := _seated(state, booking, pinned, [rival])) and _move(
            turn, draft, rival, yielded
        ):
            return
    losers = [each for each in rivals if each.importance < own.importance]
    if not (draft := _seated(state, booking, pinned, losers)):
        _give_up(turn, own, f"{loss}, and no other nodes or time will do")
        return
    for spared in reversed(losers):
        fewer = [each for each in losers if each is not spared]
        if found := _seated(state, booking, pinned, fewer):
            draft, losers = found, fewer
    _commit(turn, draft)
    for loser in reversed(losers):
        if not _move(turn, Draft(state), loser, yielded):
            _give_up(turn, loser, f"it is the less important, and {yielded}")


def _can_move(reservation: Reservation, now: int) -> bool:
    spec = reservation.spec
    slack = spec.deadline - spec.arrival > min(stage.duration_ms for stage in spec.stages)
    return slack and not reservation.is_under_way(now)


def _move(turn: Turn, draft: Draft, reservation: Reservation, why: str) -> bool:
    if not (_can_move(reservation, turn.now) and can_plan(draft, reservation)):
        return False
    moved = draft[reservation.id]
    reason = f"moved to {format_instant(moved.start)}: {why}"
    _commit(turn, draft, e.ReservationMoved(moved.id, moved.slots, reason))
    return True


def _give_up(turn: Turn, reservation: Reservation, why: str) -> None:
    """One that recurs loses only the occurrences within the window."""
    if not (period := reservation.spec.period_ms):
        turn.emit(e.ReservationDropped(reservation.id, why))
        return
    horizon = turn.now + turn.state.pool.policy.enforcement_window_ms
    shift = ((horizon - reservation.start) // period + 1) * period
    slots = [
        replace(each, start=each.start + shift, end=each.end + shift)
        for each in turn.state.reservations[reservation.id].slots
    ]
    reason = f"skipped until {format_instant(reservation.start + shift)}: {why}"
    turn.emit(e.ReservationMoved(reservation.id, slots, reason))


def _commit(turn: Turn, draft: Draft, *planned: e.ReservationMoved | e.ReservationRestored) -> None:
    for event in [*draft.rebindings(*(each.reservation for each in planned)), *planned]:
        turn.emit(event)


def _loss_text(state: State, booking: Booking, lacking: Nodes) -> str:
    resource = main_resource(each := booking.slot.each)
    short = amount_text(resource, sum(lacking.values()) * each[resource])
    when = format_instant(max(booking.start, state.pool.time))
    name, nodes = booking.reservation.spec.name, fold_nodes(lacking)[:200]
    return f"capacity was lost on {nodes}, which leaves {name} {short} short at {when}"
