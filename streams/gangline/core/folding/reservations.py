"""Events about reservations."""

from typing import Any

from msgspec.structs import replace

from gangline.core.folding.rules import rule
from gangline.core.reservations.calendar import Load, Reservation
from gangline.core.reservations.terms import memory_ms
from gangline.core.state import State
from gangline.model import reservation_events as e
from gangline.model.reservations import Standing


def _store(state: State, key: str, reservation: Reservation | None) -> None:
    if old := state.reservations.pop(key, None):
        state.calendar.remove(old)
    if reservation:
        state.reservations[key] = reservation
        state.calendar.add(reservation)
    if state.changes:
        state.changes.reservations.add(key)


def _spent(state: State, old: Reservation) -> list[Load]:
    """All that it has held up to now and that may still count."""
    now = state.pool.time
    oldest = now - memory_ms(state.pool.policy)
    held = sorted(old.bookings(max(oldest, old.since), now)) if old.is_live else []
    past = [(max(each.start, old.since), min(each.end, now), each.load[2]) for each in held]
    return [load for load in old.spent + past if load[1] > max(oldest, load[0])]


def _give_up_slots(state: State, event: e.ReservationEvent, **changes: Any) -> None:
    old = state.reservations[event.reservation]
    _store(state, old.id, replace(old, spent=_spent(state, old), since=state.pool.time, **changes))


@rule
def _booked(state: State, event: e.ReservationBooked) -> None:
    state.pool.bookings += 1
    old = state.reservations.get(key := event.reservation)
    new = Reservation(
        key, state.pool.bookings, event.user, event.spec, event.slots, since=state.pool.time
    )
    _store(state, key, replace(new, spent=_spent(state, old), began=old.began) if old else new)


@rule
def _rebound(state: State, event: e.ReservationRebound) -> None:
    old = state.reservations[event.reservation]
    _store(state, old.id, old.on_nodes(event.slot, event.nodes))


@rule
def _moved(state: State, event: e.ReservationMoved) -> None:
    _give_up_slots(state, event, slots=event.slots, reason=event.reason)


@rule
def _dropped(state: State, event: e.ReservationDropped) -> None:
    _give_up_slots(state, event, standing=Standing.DROPPED, reason=event.reason)


@rule
def _restored(state: State, event: e.ReservationRestored) -> None:
    reason = "it was dropped, and restored when there was room again"
    _give_up_slots(state, event, standing=Standing.ACCEPTED, slots=event.slots, reason=reason)


@rule
def _deleted(state: State, event: e.ReservationDeleted) -> None:
    reason = f"deleted by {event.by}"
    _give_up_slots(state, event, standing=Standing.DELETED, reason=reason, ended=state.pool.time)


@rule
def _began(state: State, event: e.ReservationBegan) -> None:
    old = state.reservations[event.reservation]
    _store(state, old.id, replace(old, began=event.start))


@rule
def _ended(state: State, event: e.ReservationEnded) -> None:
    _give_up_slots(state, event, ended=state.pool.time)


@rule
def _forgotten(state: State, event: e.ReservationForgotten) -> None:
    _store(state, event.reservation, None)


@rule
def _review_set(state: State, event: e.ReviewSet) -> None:
    state.pool.review_at = event.at
