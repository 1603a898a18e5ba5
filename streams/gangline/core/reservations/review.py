"""See to the reservations when time passes or nodes change, and set the time to do so again."""

from collections.abc import Iterator

from gangline.core.jobs.lifecycle import evict
from gangline.core.reservations import clearing
from gangline.core.reservations.fence import lent_from
from gangline.core.reservations.mending import mend, restore
from gangline.core.reservations.occupancy import gives_way, is_leaving, is_sheltered
from gangline.core.reservations.terms import memory_ms
from gangline.core.sharing.quotas import Accounts, charged, held
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model import reservation_events as r

# After these, a node may be able to give less or more than before.
_OF_CONDITION = frozenset(
    [
        *(e.NodeRegistered, e.PresenceChanged, e.HealthChanged, e.ServiceChanged, e.FaultChanged),
        *(e.FaultForgotten, e.RepairChanged, e.RepairDeferred, e.RepairEnded, e.NodeIsolated),
        e.NodeReleased,
    ]
)
_OF_EVERYTHING = (r.ReservationEvent, e.PolicyChanged, e.OutageChanged)


def review(turn: Turn) -> bool:
    """Comes before jobs are scheduled. Says whether there was cause to look."""
    state, pool = turn.state, turn.state.pool
    state.capacity.refresh()
    woken = pool.review_at is not None and pool.review_at <= turn.now
    changed = any(isinstance(event, _OF_EVERYTHING) for event in turn.events)
    touched = set(_touched(turn))
    if not (woken or changed or touched):
        return False
    turn.reordered = True
    # While the fault is presumed to be ours, no node is given up and so no booking is.
    if pool.outage_since is None:
        dropped = set(state.calendar.dropped)
        if touched:
            mend(turn, touched)
        if woken or changed:
            mend(turn, None)
        restore(turn, dropped)
    clearing.clear(turn)
    _announce(turn)
    if pool.policy.queues and (woken or changed):
        _hold_to_limits(turn)
    return True


def close_ended(turn: Turn) -> None:
    """Comes before requests are answered, so that the name of one that is over is free."""
    calendar = turn.state.calendar
    while calendar.ending and calendar.ending[0][0] <= turn.now:
        turn.emit(r.ReservationEnded(calendar.ending[0][1]))


def set_next_review(turn: Turn, *, reviewed: bool) -> None:
    """Comes after jobs are scheduled, since one that starts may have to be stopped in time."""
    state, at = turn.state, turn.state.pool.review_at
    if shifted := any(type(event) is r.ReservationRebound for event in turn.events):
        clearing.clear(turn)
    if reviewed or shifted:
        times = list(_review_times(state))
    else:
        times = [*filter(None, [at]), *_notices_for_new_gangs(turn)]
    if (first := min((time for time in times if time > turn.now), default=None)) != at:
        turn.emit(r.ReviewSet(first))


def _touched(turn: Turn) -> Iterator[str]:
    hardware = turn.state.capacity.hardware
    for event in turn.events:
        # A closed node is kept for a booking only while the booking's own jobs run there.
        if isinstance(event, e.NodeEvent) and (
            type(event) in _OF_CONDITION
            or (type(event) is e.ReplicaEnded and event.node not in hardware)
        ):
            yield event.node


def _announce(turn: Turn) -> None:
    state, calendar = turn.state, turn.state.calendar
    for booking in reversed(calendar.between(turn.now, turn.now + 1)):
        began = state.reservations[booking.reservation.id].began
        if began is None or began < booking.start:
            turn.emit(r.ReservationBegan(booking.reservation.id, booking.start))
    oldest = turn.now - memory_ms(state.pool.policy)
    while calendar.ended and calendar.ended[0][0] < oldest:
        turn.emit(r.ReservationForgotten(calendar.ended[0][1]))


def _hold_to_limits(turn: Turn) -> None:
    """A job that outstays or outgrows its reservation goes on only if its queue has room for it."""
    state, leaving = turn.state, Accounts()
    jobs = [job for job in map(state.jobs.__getitem__, state.usage.jobs) if job.spec.reservation]
    outside = []
    for job in sorted(jobs, key=lambda job: -job.serial):
        if is_sheltered(state, job) or is_leaving(state, job):
            charged(leaving, job.spec.queue, job.user, state.usage.jobs[job.id], -1)
        else:
            outside.append(job)
    for job in outside:
        amounts = state.usage.jobs[job.id]
        if any(
            amounts.get(resource) and held(state, account, resource, leaving) > most
            for account, ceiling in state.queues.ceilings(job.spec.queue, job.user)
            for resource, most in ceiling.items()
        ):
            charged(leaving, job.spec.queue, job.user, amounts, -1)
            full = f"queue {job.spec.queue} is at its limit"
            evict(turn, job, f"it is no longer within its reservation, and {full}")


def _review_times(state: State) -> Iterator[int]:
    calendar, now = state.calendar, state.pool.time
    for lead in (0, clearing.LOOK_AHEAD_MS, state.pool.policy.enforcement_window_ms):
        if (start := calendar.slots.next_start(now + lead)) is not None:
            yield start - lead
    for booking in calendar.overlapping(now, now + 1):
        yield from (booking.end, min(lent_from(state, booking), booking.end))
    for booking in clearing.upcoming(state):
        yield from clearing.notice_times(state, booking)
    if calendar.ending:
        yield calendar.ending[0][0]


def _notices_for_new_gangs(turn: Turn) -> Iterator[int]:
    state = turn.state
    placed = [event for event in turn.events if type(event) is e.GangPlaced]
    for booking in clearing.upcoming(state) if placed else []:
        for event in placed:
            job = state.jobs[event.job]
            if gives_way(job.spec, state.pool.policy) and any(
                each.node in booking.slot.nodes for each in event.allotments
            ):
                yield clearing.notice_time(booking, job)
