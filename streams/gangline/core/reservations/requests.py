"""Add, update and delete reservations, and let jobs join them."""

from collections.abc import Iterator

from msgspec.structs import replace

from gangline.core.reservations.admission import earliest_window, plan
from gangline.core.reservations.calendar import Reservation
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.occupancy import LONGEST_STOP_MS
from gangline.core.reservations.refusal import Unplaceable
from gangline.core.reservations.terms import offered_terms
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import limits
from gangline.model import requests as r
from gangline.model.jobs import JobSpec, job_id
from gangline.model.node_ranges import fold_nodes
from gangline.model.queues import QueueState, lineage
from gangline.model.reservation_events import ReservationBooked, ReservationDeleted
from gangline.model.reservations import ReservationSpec
from gangline.model.units import format_duration
from gangline.model.validation.reservations import lateness, reservation_problems
from gangline.model.wording import format_instant


def answer_booking(turn: Turn, request: r.ReservationRequest) -> str | None:
    """Returns why it is refused, if it is."""
    state = turn.state
    if isinstance(request, r.AddReservation):
        if (taken := state.calendar.open.get(request.spec.name)) is None:
            return _book(turn, request, None)
        if (taken.user, taken.spec) == (request.user, _in_full(state, request.spec)):
            return None if taken.is_live else _book(turn, request, taken)
        return f"name: {taken.user} has a reservation named {taken.spec.name}; update or delete it"
    old = state.reservations.get(request.reservation)
    if old is None or old.ended is not None:
        return f"reservation {request.reservation} has ended or never existed"
    if request.user != old.user and not request.admin:
        return f"only {old.user} or an administrator may change reservation {old.spec.name}"
    if isinstance(request, r.DeleteReservation):
        turn.emit(ReservationDeleted(old.id, request.user))
        return None
    if request.spec.name != old.spec.name:
        return "name: cannot be changed, since jobs join by it"
    return _book(turn, request, old)


def join(state: State, spec: JobSpec, user: str) -> tuple[JobSpec, list[str]]:
    """An owner's job that names no queue is in the reservation's."""
    if spec.reservation is None:
        return spec, []
    if (found := state.calendar.named(spec.reservation)) is None:
        return spec, [f"reservation: none is named {spec.reservation[: limits.NAME_LENGTH]!r}"]
    if not found.admits(user):
        return spec, [f"reservation: {found.user} has not let {user} use {found.spec.name}"]
    if spec.stop_ms > LONGEST_STOP_MS:
        most = format_duration(LONGEST_STOP_MS)
        return spec, [f"grace: with the warning, at most {most} for a job in a reservation"]
    inherits = spec.queue == "default" and user == found.user
    return replace(spec, queue=found.spec.queue) if inherits else spec, []


def _book(
    turn: Turn, request: r.AddReservation | r.UpdateReservation, old: Reservation | None
) -> str | None:
    state, spec = turn.state, _in_full(turn.state, request.spec)
    problems = [*map(str, reservation_problems(spec) or lateness(spec, turn.now))]
    if problems := problems or list(_objections(state, spec, admin=request.admin)):
        return "; ".join(problems)[: 4 * limits.TEXT_LENGTH]
    serial = state.pool.bookings + 1
    new = Reservation(job_id(state.pool.number, serial), serial, request.user, spec)
    if old:
        new = replace(new, id=old.id, user=old.user)
    # What was lent to others while it was idle must not keep its owner from changing it.
    draft = Draft(state, patient=bool(old and old.is_under_way(turn.now)))
    try:
        plan(draft, new)
    except Unplaceable as refusal:
        return f"{refusal}; {_offer(Draft(state), new)}"
    for event in list(draft.rebindings(new.id)):
        turn.emit(event)
    turn.emit(ReservationBooked(new.id, new.user, spec, draft[new.id].slots))
    return None


def _in_full(state: State, spec: ReservationSpec) -> ReservationSpec:
    return replace(spec, queue=state.pool.policy.queue_named(spec.queue) or spec.queue)


def _objections(state: State, spec: ReservationSpec, *, admin: bool) -> Iterator[str]:
    policy = state.pool.policy
    if spec.maintenance:
        if not admin:
            yield "maintenance: only an administrator may book it"
        elif unknown := set(spec.maintenance) - state.nodes.keys():
            yield f"maintenance: no node is named {fold_nodes(unknown)}"
        return
    if policy.queue_named(spec.queue) is None:
        yield f"queue: no queue is named {spec.queue!r}"
    elif (terms := offered_terms(policy, spec.queue)) is None:
        yield f"queue: {spec.queue} cannot be booked; the policy must give it `reservations: true`"
    elif not admin:
        if spec.deadline > state.pool.time + terms.ahead_ms:
            most = format_duration(terms.ahead_ms)
            yield f"deadline: queue {spec.queue} allows at most {most} ahead"
        if 0 < spec.period_ms < terms.shortest_period_ms:
            least = format_duration(terms.shortest_period_ms)
            yield f"every: queue {spec.queue} allows no less than {least}"
    for name in lineage(spec.queue):
        queue = state.queues.queue(name)
        if queue.state is not QueueState.OPEN:
            yield f"queue: {name} is {queue.state}"
        if queue.max_priority is not None and spec.priority > queue.max_priority:
            yield f"priority: queue {name} allows at most {queue.max_priority}"


def _offer(draft: Draft, reservation: Reservation) -> str:
    if (window := earliest_window(draft, reservation)) is None:
        return "no later window was found that would fit"
    start, end = map(format_instant, window)
    return f"the earliest window that would fit is from {start} to {end}"
