"""The calendar as it would be after some changes, which are made all together or not at all."""

from collections.abc import Iterable, Iterator
from math import lcm
from typing import TypeVar

from msgspec.structs import replace

from gangline.core.reservations.calendar import FOREVER, Booking, Reservation
from gangline.core.reservations.occupancy import Occupancy
from gangline.core.reservations.refusal import TooIntricate
from gangline.core.reservations.spans import occurrences
from gangline.core.state import State
from gangline.model.reservation_events import ReservationRebound
from gangline.model.reservations import Slot

T = TypeVar("T")
# Bookings and nodes that one draft may look at, so that no request holds up the pool for long.
MOST_WORK, MOST_WORK_PER_NODE = 100_000, 40


class Draft:
    def __init__(self, state: State, *, patient: bool = False) -> None:
        state.capacity.refresh()
        self.state, self.now = state, state.pool.time
        self.occupancy = Occupancy(state, patient=patient)
        self.changed: dict[str, Reservation] = {}
        self.work = 0

    def __getitem__(self, reservation: str) -> Reservation:
        return self.changed.get(reservation) or self.state.reservations[reservation]

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MOST_WORK + MOST_WORK_PER_NODE * len(self.state.nodes):
            raise TooIntricate

    def counted(self, items: Iterable[T]) -> Iterator[T]:
        self.spend(2)
        for item in items:
            self.spend(1)
            yield item

    def put(self, reservation: Reservation, slots: list[Slot]) -> None:
        self.changed[reservation.id] = replace(reservation, slots=slots)

    def bind(self, reservation: str, place: int, nodes: dict[str, int]) -> None:
        self.changed[reservation] = self[reservation].on_nodes(place, nodes)

    def rebindings(self, *but: str) -> Iterator[ReservationRebound]:
        """The events for the slots that keep their times."""
        for each in self.changed.values():
            if each.id not in but:
                before = self.state.reservations[each.id].slots
                for place, slot in enumerate(each.slots):
                    if slot.nodes != before[place].nodes:
                        yield ReservationRebound(each.id, place, slot.nodes)

    def during(self, start: int, end: int, period: int = 0) -> list[Booking]:
        """What overlaps any occurrence of the interval from now on, cut to that occurrence."""
        found = []
        for first in self._telling_starts(start, end, period) if period else [start]:
            since, until = max(first, self.now), first + end - start
            overlapping = sorted(self.counted(self._overlapping(since, until)))
            found += [
                Booking(max(time, since), serial, place, min(ends, until), reservation, slot)
                for time, serial, place, ends, reservation, slot in overlapping
            ]
        return found

    def _overlapping(self, since: int, until: int) -> Iterator[Booking]:
        for booking in self.state.calendar.overlapping(since, until):
            if booking.reservation.id not in self.changed:
                yield booking
        for each in self.changed.values():
            self.spend(len(each.slots) // 8)
            yield from each.bookings(since, until)

    def _telling_starts(self, start: int, end: int, period: int) -> list[int]:
        """Load rises only where a slot first starts, and one cycle on from there shows it all."""
        slots = self.state.calendar.slots
        spans = [(first, last) for first, last, _ in slots.single(self.now, FOREVER)]
        spans += [(first, FOREVER) for first, _, _ in slots.recurring.values()]
        periods = [each for _, _, each in slots.recurring.values()]
        for each in self.changed.values():
            spans += [(s.start, FOREVER if each.spec.period_ms else s.end) for s in each.slots]
            periods.append(each.spec.period_ms or 1)
        cycle, starts = lcm(period, *periods), set[int]()
        for first, last in [(start, FOREVER), *spans]:
            since = max(first, start, self.now)
            some = occurrences(start, end, period, since, min(last, since + cycle + period))
            self.spend(1 + len(some) // 8)
            starts.update(some)
        return sorted(starts)
