"""The reservations that were asked for, as the journal shows them."""

from msgspec.structs import replace

from gangline.audit.source import Step
from gangline.core.reservations.terms import terms_of
from gangline.core.state import State
from gangline.model import events as e
from gangline.model import requests as r
from gangline.model import workload as w
from gangline.model.reservations import ReservationSpec
from gangline.sim.bookings import Bookings


class RecordedBookings:
    """What was refused is played too, since another cluster or policy may have room for it."""

    def __init__(self, state: State, origin: int) -> None:
        self._state, self._origin = state, origin
        self.found: list[w.BookingHappening] = []
        self.answered = Bookings()

    def take(self, step: Step) -> None:
        """After the step has been applied."""
        now = step.time - self._origin
        fresh = {each.request for each in step.events if isinstance(each, e.RequestAnswered)}
        for asked in (each.message for each in step.inputs):
            if not isinstance(asked, r.ReservationRequest) or asked.request not in fresh:
                continue
            fresh.remove(asked.request)
            who = (asked.user, asked.admin)
            if isinstance(asked, r.AddReservation):
                self.found.append(w.Reserve(now, self._from_origin(asked.spec), *who))
                self.answered.request(asked.request, self.found[-1])
            elif isinstance(asked, r.UpdateReservation):
                self.found.append(w.Rebook(now, self._from_origin(asked.spec), *who))
            elif known := self._state.reservations.get(asked.reservation):
                self.found.append(w.Unreserve(now, known.spec.name, *who))
        self.answered.observe(step.events)

    def _from_origin(self, spec: ReservationSpec) -> ReservationSpec:
        """By whole steps of the plan, and never to before the start."""
        step = terms_of(self._state.pool.policy, spec.queue).step_ms
        arrival, deadline = (
            time - self._origin // step * step for time in (spec.arrival, spec.deadline)
        )
        if arrival >= 0:
            return replace(spec, arrival=arrival, deadline=deadline)
        if period := spec.period_ms:
            later = arrival % period - arrival
            return replace(spec, arrival=arrival + later, deadline=deadline + later)
        stages = [replace(s, duration_ms=min(s.duration_ms, deadline)) for s in spec.stages]
        return replace(spec, stages=stages, arrival=0, deadline=deadline)
