"""Find room for a whole reservation, or say why there is none and when there would be."""

from contextlib import suppress

from msgspec.structs import replace

from gangline.core.reservations.calendar import Reservation
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.planners import Task, aligned, greedy, plan_stages, rounded_up
from gangline.core.reservations.refusal import TooIntricate, Unplaceable
from gangline.core.reservations.site import Site
from gangline.core.reservations.terms import terms_of
from gangline.model.reservations import Interpreter, Planner, ReservationSpec, Terms, span_of
from gangline.model.units import DAY, format_duration

_METHODS = {Planner.AUTO: [aligned, greedy], Planner.GREEDY: [greedy], Planner.ALIGNED: [aligned]}
SEARCHED_MS = 366 * DAY
WINDOWS_TRIED = 32


def plan(draft: Draft, reservation: Reservation) -> None:
    """Put it in the draft in place of any former version, or raise and change nothing."""
    before, terms = dict(draft.changed), terms_of(draft.state.pool.policy, reservation.spec.queue)
    try:
        site = _place(draft, reservation, terms)
        if not reservation.spec.maintenance and (excess := site.limits.excess_on_average()):
            raise Unplaceable(str(excess))
    except Unplaceable:
        draft.changed = before
        raise


def can_plan(draft: Draft, reservation: Reservation) -> bool:
    with suppress(Unplaceable):
        plan(draft, reservation)
        return True
    return False


def earliest_window(draft: Draft, reservation: Reservation) -> tuple[int, int] | None:
    """The first from its arrival on that would be accepted, as far as a bounded search can tell."""
    spec, before = reservation.spec, dict(draft.changed)
    terms = terms_of(draft.state.pool.policy, spec.queue)
    arrival = max(_window(spec, draft.now)[0], draft.now)
    span = _span(spec, terms)
    interpreter = Interpreter.ORDER if spec.interpreter.ordered else spec.interpreter
    for _ in range(WINDOWS_TRIED):
        arrival = rounded_up(arrival, terms.step_ms)
        deadline = arrival + span + (spec.period_ms or SEARCHED_MS)
        loose = replace(spec, arrival=arrival, deadline=deadline, interpreter=interpreter)
        try:
            first = replace(reservation, spec=replace(loose, planner=Planner.GREEDY, late=False))
            site = _place(draft, first, terms)
            start, end = draft[reservation.id].start, draft[reservation.id].end
            over_average = not spec.maintenance and site.limits.excess_on_average()
        except Unplaceable:
            return None
        finally:
            draft.changed = dict(before)
        exact = replace(reservation, spec=replace(spec, arrival=start, deadline=end))
        if end - start <= (spec.period_ms or end) and can_plan(draft, exact):
            draft.changed = dict(before)
            return start, end
        arrival = max(start + (terms.window_ms // 16 if over_average else 0) + 1, end - span)
    return None


def _place(draft: Draft, reservation: Reservation, terms: Terms) -> Site:
    spec, step = reservation.spec, terms.step_ms
    arrival, deadline = _window(spec, draft.now)
    end, span = deadline // step * step, _span(spec, terms)
    # If too little of the window is left, it gets the part of its time that is still to come.
    start = max(rounded_up(arrival, step), min(rounded_up(draft.now, step), end - span))
    if end - start < span or end <= draft.now:
        raise Unplaceable(f"its window is too short in whole steps of {format_duration(step)}")
    before, site = dict(draft.changed), Site(draft, reservation, terms)
    tasks = [
        Task(site, number, rounded_up(stage.duration_ms, step), step, spec.late)
        for number, stage in enumerate(spec.stages)
    ]
    for method in (methods := _METHODS[spec.planner]):
        draft.changed = dict(before)
        draft.put(reservation, [])
        try:
            plan_stages(tasks, spec.interpreter, method, start, end)
            break
        except Unplaceable as failure:
            if method is methods[-1] or isinstance(failure, TooIntricate):
                raise
    if not (slots := draft[reservation.id].slots):
        raise Unplaceable("all of its time has passed")
    draft.put(reservation, sorted(slots, key=lambda slot: (slot.start, slot.stage)))
    return site


def _span(spec: ReservationSpec, terms: Terms) -> int:
    durations = [rounded_up(stage.duration_ms, terms.step_ms) for stage in spec.stages]
    return span_of(spec.interpreter, durations)


def _window(spec: ReservationSpec, now: int) -> tuple[int, int]:
    """If it recurs, the first that has not ended."""
    period = spec.period_ms
    shift = max((now - spec.deadline) // period + 1, 0) * period if period else 0
    return spec.arrival + shift, spec.deadline + shift
