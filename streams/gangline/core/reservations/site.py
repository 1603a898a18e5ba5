"""Where a planner works: it says when there is room, and books it in a draft."""

from collections import Counter
from math import gcd

from msgspec.structs import replace

from gangline.core.reservations.binding import Seating, bind, need_of
from gangline.core.reservations.calendar import FOREVER, Booking, Reservation
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.limits import Limits
from gangline.core.reservations.refusal import Objection, Shortfall
from gangline.model import limits
from gangline.model.node_ranges import fold_nodes
from gangline.model.reservations import MOST_SLOTS, Slot, Stage, Terms
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Amounts
from gangline.model.units import plural
from gangline.model.wording import amount_text, format_instant


class Site:
    def __init__(self, draft: Draft, reservation: Reservation, terms: Terms) -> None:
        self.draft, self._reservation, self._spec = draft, reservation, reservation.spec
        self.limits = Limits(draft, reservation, terms)
        self.stages = [self._cut(number) for number in range(len(self._spec.stages))]
        # Why the latest try got less than it wanted.
        self._obstacle: Shortfall | str | tuple[Slot, int] = "there is no room"
        self._leaving: list[int] | None = None

    def most(self, stage: int, start: int, end: int, gangs: int) -> int:
        """No more of these gangs could be had then."""
        slot = self._allowed(stage, start, end, gangs)
        if slot.replicas and end > self.draft.now:
            fitting = sum(self._seating(slot).obtainable().values())
            slot = replace(slot, replicas=min(slot.replicas, fitting))
        return slot.replicas // self.stages[stage].gang_size

    def take(self, stage: int, start: int, end: int, gangs: int) -> int:
        """Book as many of these gangs as fit, and say how many that is."""
        if end <= self.draft.now:
            return gangs
        slot, size = self._allowed(stage, start, end, gangs), self.stages[stage].gang_size
        if not slot.replicas or self._book(slot):
            return slot.replicas // size
        seating, fitting = self._seating(slot), slot.replicas
        for offers in (seating.obtainable, seating.free):
            room = sum(offers().values())
            if (fewer := room // size * size) < fitting:
                self._obstacle, fitting = (slot, room), fewer
                if not fewer or self._book(replace(slot, replicas=fewer)):
                    return fewer // size
        return 0

    def loads(self, stage: int, start: int, end: int) -> list[tuple[int, int, int]]:
        """What is booked of the stage's main resource. Later occurrences are laid on the first."""
        period, resource = self._spec.period_ms, main_resource(self.stages[stage].each)
        found = []
        for each in self.draft.during(start, end, period):
            back = (each.start - start) // period * period if period else 0
            found.append((each.start - back, each.end - back, each.load[2].get(resource, 0)))
        return found

    def is_hopeless(self, number: int) -> bool:
        """Whether one gang is too much even with nothing else booked."""
        stage = self.stages[number]
        return self.limits.room(stage.each, stage.gang_size, 0, [])[0] < stage.gang_size

    def next_departure(self, after: int) -> int:
        """When a job that was in the way of the latest try might next be gone."""
        if not isinstance(self._obstacle, tuple) or isinstance(self._obstacle, Shortfall):
            return FOREVER
        if self._leaving is None:
            gone = map(self.draft.occupancy.gone_by, self.draft.state.usage.jobs)
            self._leaving = sorted(set(gone))
        return next((time for time in self._leaving if time > after), FOREVER)

    @property
    def obstacle(self) -> str:
        if isinstance(self._obstacle, Shortfall | str):
            return str(self._obstacle)
        return lack_of_nodes(self.draft, self._reservation, *self._obstacle)

    def _allowed(self, number: int, start: int, end: int, gangs: int) -> Slot:
        stage, now = self.stages[number], self.draft.now
        wanted, shortfall = gangs * stage.gang_size, None
        if len(self.draft[self._reservation.id].slots) >= MOST_SLOTS:
            wanted, self._obstacle = 0, f"it would be split into over {MOST_SLOTS:,} slots"
        elif end > now and stage.each:
            others = self._others(start, end)
            wanted, shortfall = self.limits.room(stage.each, wanted, max(start, now), others)
        self._obstacle = shortfall or self._obstacle
        return Slot(number, start, end, wanted - wanted % stage.gang_size, stage.each, {})

    def _others(self, start: int, end: int) -> list[Booking]:
        return self.draft.during(start, end, self._spec.period_ms)

    def _seating(self, slot: Slot) -> Seating:
        return Seating(self.draft, self._reservation, slot, self._others(slot.start, slot.end))

    def _book(self, slot: Slot) -> bool:
        draft, reservation = self.draft, self._reservation
        slots = draft[reservation.id].slots
        draft.put(reservation, [*slots, slot])
        if not (bound := bind(draft, reservation.id, len(slots), {})):
            draft.put(reservation, slots)
        return bound

    def _cut(self, number: int) -> Stage:
        """A total of devices becomes the largest equal replicas that nodes can hold."""
        stage, state = self._spec.stages[number], self.draft.state
        if self._spec.maintenance:
            return replace(stage, replicas=len(set(self._spec.maintenance)))
        if not stage.is_total:
            return stage
        one = Slot(number, 0, 1, limits.DEVICES_PER_NODE, {DEVICES: WHOLE}, {})
        need = replace(need_of(state, self._spec, one), alone=True)
        sizes = Counter(count for _, count in state.supply(state.capacity.installed).offers(need))
        total = stage.devices
        cuts = sorted({total if total <= size else gcd(total, size) for size in sizes})
        enough = [
            cut for cut in cuts if sum(size // cut * n for size, n in sizes.items()) * cut >= total
        ]
        replicas = total // max(enough, default=cuts[0] if cuts else total)
        return replace(
            stage,
            replicas=replicas,
            gang=None,
            devices=total // replicas,
            cpu_milli=-(-stage.cpu_milli // replicas),
            memory_mib=-(-stage.memory_mib // replicas),
            resources={name: -(-amount // replicas) for name, amount in stage.resources.items()},
        )


def main_resource(each: Amounts) -> str:
    return next(
        name for name in (DEVICES, MEMORY, CPU, *sorted(each), "") if name in each or not name
    )


def lack_of_nodes(draft: Draft, reservation: Reservation, slot: Slot, room: int) -> str:
    """In words, with what is in the way."""
    spec, state, start = reservation.spec, draft.state, max(slot.start, draft.now)
    others = [
        each
        for each in draft.during(slot.start, slot.end, spec.period_ms)
        if each.reservation.id != reservation.id
        and (not spec.maintenance or not each.slot.nodes.keys().isdisjoint(spec.maintenance))
    ]
    nodes = spec.maintenance or sorted(state.capacity.hardware)
    jobs = {each.job for node in nodes for each in draft.occupancy.staying(node, start)}
    causes = []
    if names := sorted({each.reservation.spec.name for each in others}):
        causes.append(f"booked then: {_some(names)}")
    if jobs:
        by_age = sorted(map(state.jobs.__getitem__, jobs), key=lambda job: job.serial)
        listed = _some([f"{job.id} ({job.spec.name})" for job in by_age])
        causes.append(f"jobs that cannot be stopped or end by then: {listed}")
    if spec.maintenance:
        free = Seating(draft, reservation, slot, others).free()
        busy = fold_nodes(set(spec.maintenance) - free.keys())[:200]
        return f"{busy} cannot be cleared at {format_instant(start)} ({'; '.join(causes)})"
    shape = ", ".join(amount_text(*each) for each in slot.each.items())
    models = "".join(
        f" of model {each}" for each in ["/".join(spec.stages[slot.stage].models)] if each
    )
    fits = f"there is room for {room:,} of {plural(slot.replicas, 'replica')} of {shape}{models}"
    resource = main_resource(slot.each)
    short = (slot.replicas - room) * slot.each[resource]
    return str(Shortfall(Objection.NODES, start, resource, short, "; ".join([fits, *causes])))


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
