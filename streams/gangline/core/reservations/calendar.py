"""The stored record of a reservation, and the indexes over all of them."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from sortedcontainers import SortedList

from gangline.core.reservations.averages import DailyTotals
from gangline.core.reservations.spans import Key, Spans, occurrences
from gangline.model.reservations import EVERYONE, ReservationSpec, Slot, Standing
from gangline.model.shapes import Amounts

T = TypeVar("T")
FOREVER = 2**62
Load = tuple[int, int, Amounts]


class Reservation(Struct, frozen=True):
    id: str
    # Rises with each acceptance in the pool, an update's too.
    serial: int
    user: str
    spec: ReservationSpec
    slots: list[Slot] = []
    standing: Standing = Standing.ACCEPTED
    reason: str | None = None
    # What it held before its slots last changed, which still counts towards its owner's average.
    spent: list[Load] = []
    # When that was. Of a slot that starts earlier, it has held only the rest.
    since: int = 0
    began: int | None = None
    ended: int | None = None

    @property
    def is_live(self) -> bool:
        return self.standing is Standing.ACCEPTED and self.ended is None

    @property
    def start(self) -> int:
        return min(slot.start for slot in self.slots)

    @property
    def end(self) -> int:
        """Of its first occurrence."""
        return max(slot.end for slot in self.slots)

    @property
    def importance(self) -> tuple[bool, int, int]:
        return bool(self.spec.period_ms), self.spec.priority, -self.serial

    @property
    def title(self) -> str:
        return (
            f"{'maintenance window' if self.spec.maintenance else 'reservation'} {self.spec.name}"
        )

    def admits(self, user: str) -> bool:
        return user == self.user or user in self.spec.users or EVERYONE in self.spec.users

    def bookings(self, since: int, until: int) -> Iterator["Booking"]:
        for index, slot in enumerate(self.slots):
            for start in occurrences(slot.start, slot.end, self.spec.period_ms, since, until):
                yield Booking(start, self.serial, index, start + slot.end - slot.start, self, slot)

    def next_booking(self, place: int, now: int) -> "Booking | None":
        """The first occurrence of that slot that has not ended."""
        slot = self.slots[place]
        for start in occurrences(slot.start, slot.end, self.spec.period_ms, now, FOREVER):
            return Booking(start, self.serial, place, start + slot.end - slot.start, self, slot)
        return None

    def next_start(self, now: int) -> int | None:
        """Of a slot that has not begun."""
        period = self.spec.period_ms
        coming = (occurrences(s.start, s.start + 1, period, now + 1, FOREVER) for s in self.slots)
        return min((starts[0] for starts in coming if starts), default=None)

    def as_begun(self, now: int) -> ReservationSpec:
        """Its spec. Once it is under way, without the freedom to start at another time."""
        spec = self.spec
        if spec.period_ms or len(self.slots) > 1 or len(spec.stages) > 1 or now < self.start:
            return spec
        return replace(spec, arrival=self.start, deadline=self.end) if self.is_live else spec

    def on_nodes(self, place: int, nodes: dict[str, int]) -> "Reservation":
        slots = self.slots.copy()
        slots[place] = replace(slots[place], nodes=nodes)
        return replace(self, slots=slots)

    def is_under_way(self, now: int) -> bool:
        """Whether an occurrence has begun and has slots to come."""
        return bool(occurrences(self.start, self.end, self.spec.period_ms, now, now + 1))


class Booking(NamedTuple):
    """One occurrence of one slot. They sort by start."""

    start: int
    serial: int
    place: int  # among the reservation's slots
    end: int
    reservation: Reservation
    slot: Slot

    @property
    def key(self) -> Key:
        return self.reservation.id, self.place

    @property
    def load(self) -> Load:
        return self.start, self.end, times(self.slot.each, self.slot.replicas)


def times(each: Amounts, count: int) -> Amounts:
    return {name: amount * count for name, amount in each.items()}


class Calendar:
    def __init__(self, reservations: dict[str, Reservation]) -> None:
        self._reservations = reservations
        self.slots = Spans()  # of the live ones
        self.on_node: dict[str, set[Key]] = {}
        # Of each user, past ones included. A negative place is one of `spent`, from the end.
        self.by_user: dict[str, Spans] = {}
        self.daily: dict[str, DailyTotals] = {}  # of each user, but for what recurs
        self.by_name: dict[str, set[str]] = {}
        self.open: dict[str, Reservation] = {}  # by name, those that have not ended
        self.dropped: set[str] = set()
        self.ending: SortedList[tuple[int, str]] = SortedList()
        self.ended: SortedList[tuple[int, str]] = SortedList()
        # For each node: from when to when, and for which offer, what `fence` worked out holds.
        self.kept: dict[str, tuple[int, int, object, list[tuple[int, Amounts]]]] = {}
        for reservation in reservations.values():
            self.add(reservation)

    def between(self, since: int, until: int) -> list[Booking]:
        return sorted(self.overlapping(since, until))

    def overlapping(self, since: int, until: int) -> Iterator[Booking]:
        for start, end, (owner, place) in self.slots.between(since, until):
            each = self._reservations[owner]
            yield Booking(start, each.serial, place, end, each, each.slots[place])

    def named(self, name: str) -> Reservation | None:
        """The latest of that name."""
        alike = (self._reservations[each] for each in self.by_name.get(name, ()))
        return self.open.get(name) or max(alike, key=lambda each: each.serial, default=None)

    def joined(self, name: str | None, user: str) -> Reservation | None:
        """The reservation to which a job of this user that names it is confined."""
        found = self.open.get(name) if name else None
        return found if found and found.is_live and found.admits(user) else None

    def add(self, reservation: Reservation) -> None:
        self.by_name.setdefault(reservation.spec.name, set()).add(reservation.id)
        if reservation.ended is None:
            self.open[reservation.spec.name] = reservation
            if reservation.standing is Standing.DROPPED:
                self.dropped.add(reservation.id)
        for order, time in self._deadlines(reservation):
            order.add((time, reservation.id))
        self.by_user.setdefault(reservation.user, Spans())
        self._count(reservation, 1)
        for spans, span in self._spans(reservation):
            spans.add(*span)
        for node, key in self._seats(reservation):
            self.on_node.setdefault(node, set()).add(key)

    def remove(self, reservation: Reservation) -> None:
        _discard(self.by_name, reservation.spec.name, reservation.id)
        if reservation.ended is None:
            del self.open[reservation.spec.name]
        self.dropped.discard(reservation.id)
        self._count(reservation, -1)
        for order, time in self._deadlines(reservation):
            order.remove((time, reservation.id))
        for spans, span in self._spans(reservation):
            spans.remove(*span)
        for node, key in self._seats(reservation):
            _discard(self.on_node, node, key)

    def _count(self, each: Reservation, sign: int) -> None:
        totals = self.daily.get(each.user) or self.daily.setdefault(each.user, DailyTotals())
        once = each.bookings(0, FOREVER) if each.is_live and not each.spec.period_ms else ()
        for load in [*each.spent, *(booking.load for booking in once)]:
            totals.count(*load, sign)

    def _deadlines(self, each: Reservation) -> list[tuple["SortedList[tuple[int, str]]", int]]:
        if each.ended is not None:
            return [(self.ended, each.ended)]
        if each.spec.period_ms:
            return []
        return [(self.ending, each.end if each.is_live else each.spec.deadline)]

    def _spans(self, each: Reservation) -> Iterator[tuple[Spans, tuple[int, int, int, Key]]]:
        own = self.by_user[each.user]
        for place, slot in enumerate(each.slots if each.is_live else []):
            span = (slot.start, slot.end, each.spec.period_ms, (each.id, place))
            yield from [(self.slots, span), (own, span)]
        for place, (start, end, _) in enumerate(each.spent, -len(each.spent)):
            yield own, (start, end, 0, (each.id, place))

    def _seats(self, each: Reservation) -> Iterator[tuple[str, Key]]:
        for place, slot in enumerate(each.slots if each.is_live else []):
            for node in slot.nodes:
                self.kept.pop(node, None)
                yield node, (each.id, place)


def _discard(sets: dict[str, set[T]], name: str, member: T) -> None:
    sets[name].remove(member)
    if not sets[name]:
        del sets[name]
