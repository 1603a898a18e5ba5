"""The checker's own view of reservations."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import lcm

from msgspec.structs import replace

from gangline.model import reservation_events as e
from gangline.model.jobs import JobSpec
from gangline.model.reservations import EVERYONE, ReservationSpec, Slot
from gangline.model.shapes import DEVICES, WHOLE
from gangline.sim.checker.node_book import NodeBook, Use

MOST_OCCURRENCES_CHECKED = 200


@dataclass(slots=True)
class Booked:
    user: str
    spec: ReservationSpec
    slots: list[Slot]
    since: int

    def covers(self, slot: Slot, time: int) -> bool:
        since, period = time - slot.start, self.spec.period_ms
        return since >= 0 and (since % period if period else since) < slot.end - slot.start

    def next_start(self, slot: Slot, time: int) -> int | None:
        """The time itself if the slot is under way."""
        if self.covers(slot, time) or time < slot.start:
            return max(time, slot.start)
        return time + (slot.start - time) % self.spec.period_ms if self.spec.period_ms else None

    def at(self, time: int) -> list[Slot]:
        return [slot for slot in self.slots if self.covers(slot, time)]


class PlanBook:
    def __init__(self, nodes: dict[str, NodeBook]) -> None:
        self._nodes = nodes
        self._known: dict[str, Booked] = {}
        self.live: dict[str, Booked] = {}  # by name
        # The live ones that have had each node, and the nodes that each has had.
        self._on_node: dict[str, set[str]] = defaultdict(set)
        self._seats: dict[str, set[str]] = defaultdict(set)
        # For each reservation that began, whether it had all its capacity at every start.
        self.ready: dict[str, bool] = {}

    def observe(self, time: int, event: e.ReservationEvent) -> Iterator[str]:
        if isinstance(event, e.ReservationBooked):
            self._known[event.reservation] = Booked(event.user, event.spec, [], time)
        each = self._known[event.reservation]
        match event:
            case e.ReservationBooked() | e.ReservationMoved() | e.ReservationRestored():
                each.slots, each.since = list(event.slots), time
                self.live[each.spec.name] = each
                self._seat(each)
                yield from self._faults_of_plan(
                    each, time, is_new=type(event) is e.ReservationBooked
                )
            case e.ReservationRebound():
                each.slots[event.slot] = replace(each.slots[event.slot], nodes=event.nodes)
                if each.spec.name in self.live:
                    self._seat(each)
                if sum(event.nodes.values()) != each.slots[event.slot].replicas:
                    yield f"reservation {each.spec.name} was left short of nodes"
            case e.ReservationForgotten():
                del self._known[event.reservation]
            case e.ReservationDropped() | e.ReservationDeleted() | e.ReservationEnded():
                self._unseat(each.spec.name)

    def joined(self, spec: JobSpec, user: str) -> Booked | None:
        each = self.live.get(spec.reservation or "")
        return each if each and {user, EVERYONE} & {each.user, *each.spec.users} else None

    def shelters(self, each: Booked, uses: Iterable[Use], time: int) -> bool:
        """Whether a job's replicas are on its nodes, and hold no more than it has then."""
        slots, held, inside = each.at(time), Counter[str](), False
        for use in uses:
            held.update(use.amounts)
            inside = inside or any(use.node in slot.nodes for slot in slots)
        return inside and all(
            amount <= sum(slot.each.get(name, amount) * slot.replicas for slot in slots)
            for name, amount in held.items()
        )

    def began(
        self,
        event: e.ReservationBegan,
        time: int,
        owner_of: Callable[[Use], Booked | None],
        is_excused: Callable[[Use, Booked], bool],
    ) -> Iterator[str]:
        each, ready = self._known[event.reservation], True
        if event.start < each.since:
            return  # it was booked for a time that had begun
        fresh = [slot for slot in each.at(time) if not each.covers(slot, event.start - 1)]
        for name in sorted({name for slot in fresh for name in slot.nodes}):
            node, wanted = self._nodes[name], self._booked(name, time)
            strangers = [
                use
                for use in node.uses.values()
                if not ((own := owner_of(use)) and any(name in s.nodes for s in own.at(time)))
            ]
            is_fit = each.spec.maintenance or not (node.closed or None in node.bad.values())
            ready &= bool(is_fit) and _leaves(node, strangers, wanted)
            untold = [use for use in strangers if not is_excused(use, each)]
            if is_fit and _leaves(node, [], wanted) and not _leaves(node, untold, wanted):
                yield f"reservation {each.spec.name} began with others still on {name}"
        self.ready[event.reservation] = ready and self.ready.get(event.reservation, True)

    def booked_among(self, nodes: set[str]) -> list[str]:
        return sorted(self._on_node.keys() & nodes)

    def on_lost_node(self, node: str, time: int, window: int) -> Iterator[str]:
        for each in map(self.live.__getitem__, sorted(self._on_node[node])):
            starts = (each.next_start(slot, time) for slot in each.slots if node in slot.nodes)
            soon = any(start is not None and start <= time + window for start in starts)
            if soon and not each.spec.maintenance:
                yield f"reservation {each.spec.name} still counts on {node}, which is gone"

    def _seat(self, each: Booked) -> None:
        for slot in each.slots:
            for node in slot.nodes:
                self._on_node[node].add(each.spec.name)
                self._seats[each.spec.name].add(node)

    def _unseat(self, name: str) -> None:
        self.live.pop(name, None)
        for node in self._seats.pop(name, ()):
            self._on_node[node].remove(name)
            if not self._on_node[node]:
                del self._on_node[node]

    def _sharing(self, node: str) -> Iterator[tuple[Booked, Slot]]:
        for each in map(self.live.__getitem__, self._on_node[node]):
            yield from ((each, slot) for slot in each.slots if node in slot.nodes)

    def _booked(self, node: str, time: int) -> Counter[str]:
        """Maintenance is counted under no name."""
        total = Counter[str]()
        for each, slot in self._sharing(node):
            if each.covers(slot, time):
                total.update({name: slot.nodes[node] * n for name, n in slot.each.items()})
                total[""] += bool(each.spec.maintenance)
        return +total

    def _faults_of_plan(self, each: Booked, now: int, *, is_new: bool) -> Iterator[str]:
        spec, name = each.spec, f"reservation {each.spec.name}"
        for slot in each.slots:
            shift = (slot.start - spec.arrival) // spec.period_ms if spec.period_ms else 0
            if not spec.arrival <= slot.start < slot.end <= spec.deadline + shift * spec.period_ms:
                yield f"{name} has a slot outside its window"
            if sum(slot.nodes.values()) != slot.replicas:
                yield f"{name} has a slot that is short of nodes"
            for node in slot.nodes if is_new else []:
                book, models = self._nodes[node], spec.stages[slot.stage].models
                if models and {d.model.lower() for d in book.offer.devices} - {
                    m.lower() for m in models
                }:
                    yield f"{name} has {node}, which is of another model"
                if not all(
                    _leaves(book, [], self._booked(node, t))
                    for t in self._rises(node, each, slot, now)
                ):
                    yield f"{name} over-commits {node}"

    def _rises(self, node: str, own: Booked, slot: Slot, now: int) -> set[int]:
        """The times within the slot at which something starts on the node."""
        sharing, times = list(self._sharing(node)), set()
        cycle = lcm(*(each.spec.period_ms or 1 for each, _ in sharing))
        firsts = {max(other.start, slot.start, now) for _, other in sharing}
        for each, other in sharing:
            period = each.spec.period_ms
            for first in firsts if period else [max(slot.start, now)]:
                if (start := each.next_start(other, first)) is not None:
                    times.add(start)
                    later = (
                        range(start + (other.start - start) % period, first + cycle + 1, period)
                        if period
                        else range(0)
                    )
                    times.update(later[:MOST_OCCURRENCES_CHECKED])
        return {time for time in times if own.covers(slot, time)}


def _leaves(node: NodeBook, uses: list[Use], wanted: Counter[str]) -> bool:
    """Whether the node has that much beside these uses."""
    if "" in wanted:
        return not uses and wanted == Counter({"": 1})
    has = Counter(node.offered)
    for use in uses:
        has.subtract(use.amounts)
    taken = {device for use in uses for device in use.devices} | set(node.bad.values())
    has[DEVICES] = WHOLE * sum(device.index not in taken for device in node.offer.devices)
    return all(has[name] >= amount for name, amount in wanted.items())
