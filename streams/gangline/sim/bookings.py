"""The reservations that a stage asks for, and the answers that it gets."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from gangline.model import events as e
from gangline.model import requests as r
from gangline.model import workload as w
from gangline.model.reservation_events import (
    ReservationBooked,
    ReservationDeleted,
    ReservationEnded,
)
from gangline.model.reservations import ReservationSpec, span_of
from gangline.model.units import SECOND


class Bookings:
    def __init__(self) -> None:
        # In the order asked: each one's id, or else what it was and why it was refused.
        self.answers: list[str | tuple[w.Reserve, str]] = []
        self.ids: dict[str, str] = {}  # by name, the latest
        self.held: set[str] = set()  # the names of those that have not ended
        self._names: dict[str, str] = {}
        self._asked: dict[str, w.Reserve] = {}

    def request(self, key: str, what: w.BookingHappening) -> r.ReservationRequest:
        if isinstance(what, w.Reserve):
            self._asked[key] = what
            return r.AddReservation(key, what.user, what.spec, what.admin)
        if isinstance(what, w.Rebook):
            known = self.ids.get(what.spec.name, "unknown")
            return r.UpdateReservation(key, what.user, known, what.spec, what.admin)
        return r.DeleteReservation(key, what.user, self.ids.get(what.name, "unknown"), what.admin)

    def observe(self, events: Iterable[e.Event]) -> set[str]:
        """Returns the requests to reserve that were answered."""
        answered, booked = set(), None
        for event in events if self._asked or self.ids else ():
            if type(event) is ReservationBooked:
                booked = event
            elif isinstance(event, ReservationEnded | ReservationDeleted):
                self.held.discard(self._names.pop(event.reservation, ""))
            elif type(event) is e.RequestAnswered:
                if what := self._asked.pop(event.request, None):
                    answered.add(event.request)
                    if event.refusal:
                        self.answers.append((what, event.refusal))
                    elif booked and self.ids.get(what.spec.name) != booked.reservation:
                        self.ids[what.spec.name] = booked.reservation
                        self._names[booked.reservation] = what.spec.name
                        self.held.add(what.spec.name)
                        self.answers.append(booked.reservation)
                booked = None
        return answered


def on_real_clock(spec: ReservationSpec, origin: int, speed: float) -> ReservationSpec:
    """In whole seconds, for a live run. A period is left as it is."""

    def scaled(ms: float) -> int:
        return math.ceil(ms / speed / SECOND) * SECOND

    stages = [replace(stage, duration_ms=scaled(stage.duration_ms)) for stage in spec.stages]
    needed = span_of(spec.interpreter, [stage.duration_ms for stage in stages])
    arrival = math.ceil(origin / SECOND) * SECOND + scaled(spec.arrival)
    window = max(scaled(spec.deadline - spec.arrival), needed)
    return replace(spec, stages=stages, arrival=arrival, deadline=arrival + window)
