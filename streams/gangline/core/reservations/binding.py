"""Give slots real nodes. That proves that they fit; the nodes may be swapped until they begin."""

from collections.abc import Collection, Iterable
from heapq import heappop, heappush

from gangline.core.jobs.gang import Gang
from gangline.core.jobs.recovery import RISKY
from gangline.core.placement.demand import Need, demand_of
from gangline.core.placement.index import Bucket
from gangline.core.placement.room import Room
from gangline.core.records import Job
from gangline.core.reservations.calendar import FOREVER, Booking, Reservation
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.eviction import Cost, clearing_cost
from gangline.core.reservations.loads import clipped, loads_by_node, rises_of
from gangline.core.reservations.occupancy import is_member, occupants
from gangline.core.reservations.spans import occurrences
from gangline.core.state import State
from gangline.model.jobs import JobSpec, Role
from gangline.model.programs import Program
from gangline.model.reservations import ReservationSpec, Slot
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE

Nodes = dict[str, int]


def need_of(state: State, spec: ReservationSpec, slot: Slot) -> Need:
    """As a job of the slot's replicas would have it."""
    stage, others = spec.stages[slot.stage], dict(slot.each)
    role = Role(
        "",
        Program([]),
        slot.replicas,
        devices=others.pop(DEVICES, 0) // WHOLE,
        cpu_milli=others.pop(CPU, 0),
        memory_mib=others.pop(MEMORY, 0),
        resources=others,
        models=stage.models,
        rules=stage.rules,
    )
    job = Job("", 0, "", JobSpec("", [role], spec.queue), 0)
    return demand_of(job, Gang(), state.pool.policy).roles[0][0]


class Seating:
    """The room that the nodes have for one slot, throughout its time."""

    def __init__(
        self, draft: Draft, reservation: Reservation, slot: Slot, others: list[Booking]
    ) -> None:
        self._draft, self._state, self._spec = draft, draft.state, reservation.spec
        self._reservation, self._slot, self._others = reservation, slot, others
        period = reservation.spec.period_ms
        starts = occurrences(slot.start, slot.end, period, draft.now, FOREVER)
        self._start = max(starts[0] if starts else 0, draft.now)
        self._need = need_of(draft.state, reservation.spec, slot)
        self._rank = _rank(reservation, slot)
        self._buckets: dict[Room, Bucket] = {}

    @classmethod
    def of(cls, draft: Draft, reservation: str, place: int) -> "Seating":
        each = draft[reservation]
        slot = each.slots[place]
        others = draft.during(slot.start, slot.end, each.spec.period_ms)
        return cls(draft, each, slot, [b for b in others if b.key != (reservation, place)])

    def free(self, only: Collection[str] | None = None) -> Nodes:
        """How many replicas each node can take beside every other booking."""
        return self._offers(self._others, only)

    def obtainable(self) -> Nodes:
        """The same, if bookings that can have other nodes were to give up theirs."""
        return self._offers([each for each in self._others if not self._may_displace(each)], None)

    def choose(
        self, pinned: Nodes, *, cheaply: bool, displace: bool
    ) -> tuple[Nodes, list[Booking]]:
        """Up to all its replicas, and the bookings that must then have other nodes."""
        wanted = self._slot.replicas - sum(pinned.values())
        free = {node: count for node, count in self.free().items() if node not in pinned}
        chosen = self._best(free, wanted, cheaply)
        contested: Nodes = {}
        if displace and (wanted := wanted - sum(chosen.values())):
            more = {
                node: count - free.get(node, 0)
                for node, count in self.obtainable().items()
                if node not in pinned and count > free.get(node, 0)
            }
            contested = self._best(more, wanted, cheaply)
        for node, count in contested.items():
            chosen[node] = chosen.get(node, 0) + count
        displaced = [
            each
            for each in (self._others if contested else [])
            if self._may_displace(each) and not contested.keys().isdisjoint(each.slot.nodes)
        ]
        return dict(sorted((pinned | chosen).items())), displaced

    def _may_displace(self, other: Booking) -> bool:
        """Always in one direction, so that a chain of displacements ends."""
        reservation, now = other.reservation, self._draft.now
        coming = reservation.next_booking(other.place, now)
        return bool(coming and coming.start > now) and _rank(reservation, other.slot) > self._rank

    def _offers(self, others: list[Booking], only: Collection[str] | None) -> Nodes:
        state, occupancy = self._state, self._draft.occupancy
        loads, offers = loads_by_node(others, only), {}
        self._draft.spend(sum(map(len, loads.values())) // 4)
        if self._spec.maintenance:
            named = self._spec.maintenance if only is None else only
            self._draft.spend(len(named))
            return {n: 1 for n in named if n not in loads and not occupancy.staying(n, self._start)}
        usable, eligible = state.capacity.usable.by_name, state.capacity.eligible(self._need)
        fit, names = state.packer.fit, usable if only is None else only
        self._draft.spend(len(names))
        for node in names:
            bucket = usable.get(node)
            if bucket and (eligible is None or node in eligible) and fit(self._need, bucket)[0]:
                if node in loads or occupancy.staying(node, self._start):
                    left = occupancy.unbooked(node, rises_of(loads.get(node, ())))
                    room = clipped(occupancy.room_at(node, self._start), left)
                    bucket = room and self._buckets.setdefault(room, Bucket(room))
                if bucket and (count := fit(self._need, bucket)[0]):
                    offers[node] = count
        return offers

    def _best(self, offers: Nodes, wanted: int, cheaply: bool) -> Nodes:
        state, present = self._state, self._slot.nodes
        shared = {node for each in self._others for node in each.slot.nodes}
        own = self._with_members(offers)
        free = state.capacity.free.by_name

        def merit(node: str) -> tuple[bool, Cost, tuple[int, ...]]:
            count = min(offers[node], wanted)
            cost = (0, 0)
            if cheaply:
                spread = -(-wanted // count)
                cost = clearing_cost(state, node, self._need, count, self._start, spread)
            # Bookings gather on few nodes and leave the idle ones, which a job that cannot be
            # preempted may have only while nothing at all is booked on them.
            gathering = (
                node not in present,
                node in state.at_risk and state.nodes[node].risk_now(self._draft.now) >= RISKY,
                -count,
                node not in shared,
                node not in state.calendar.on_node,
                free[node].room.devices if node in free else 0,
            )
            return node not in own, cost, gathering

        chosen = {}
        for node in sorted(sorted(offers, reverse=True), key=merit):
            if not wanted:
                break
            chosen[node] = min(offers[node], wanted)
            wanted -= chosen[node]
        return chosen

    def _with_members(self, nodes: Iterable[str]) -> set[str]:
        state, reservation = self._state, self._reservation
        if reservation.spec.name not in state.calendar.open:
            return set()
        return {
            node
            for node in nodes
            if any(is_member(state.jobs[job], reservation) for job in occupants(state, node))
        }


def bind(
    draft: Draft, reservation: str, place: int, pinned: Nodes, *, after_loss: bool = False
) -> bool:
    """Seat a slot and those that it displaces, or leave the draft as it was.

    They are seated in order of start, in which whole nodes can be shared out if they add up at
    every instant. After a loss, one that starts beyond the enforcement window may go without.
    """
    before, first = dict(draft.changed), (reservation, place)
    horizon = draft.now + draft.state.pool.policy.enforcement_window_ms
    waiting = [((0, 0), first)]
    while waiting:
        _, key = heappop(waiting)
        slot = draft[key[0]].slots[key[1]]
        nodes, displaced = Seating.of(draft, *key).choose(
            pinned if key == first else {},
            cheaply=after_loss and slot.start <= horizon,
            displace=True,
        )
        if sum(nodes.values()) == slot.replicas:
            draft.bind(*key, nodes)
            for each in displaced:
                if (entry := (_rank(each.reservation, each.slot), each.key)) not in waiting:
                    heappush(waiting, entry)
        elif key == first or not after_loss or slot.start <= horizon:
            draft.changed = before
            return False
    return True


def _rank(reservation: Reservation, slot: Slot) -> tuple[int, int]:
    """Who chooses nodes first: maintenance, then what recurs, then the rest by start."""
    if reservation.spec.maintenance:
        return 0, 0
    return (1, 0) if reservation.spec.period_ms else (2, slot.start)
