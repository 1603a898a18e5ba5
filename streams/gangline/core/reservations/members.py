"""Start the jobs that name a reservation on its nodes, taking back what was lent."""

from collections.abc import Iterator
from itertools import chain

from gangline.core.jobs.recovery import best_plan
from gangline.core.placement.allot import allot
from gangline.core.placement.demand import Need
from gangline.core.placement.index import Bucket, RoomIndex
from gangline.core.placement.plan import Plan, plan_gang, remaining
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Supply
from gangline.core.records import Job, Replica
from gangline.core.reservations.calendar import FOREVER, Reservation
from gangline.core.reservations.eviction import clearing_cost, make_way, victims
from gangline.core.reservations.loads import clipped
from gangline.core.reservations.occupancy import (
    MARGIN_MS,
    gives_way,
    is_leaving,
    is_member,
    is_sheltered,
    latest_end,
    occupants,
    reservation_of,
    room_beside,
)
from gangline.core.sharing.usage import add, amounts_held
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model.events import NodesClaimed
from gangline.model.shapes import DEVICES, Amounts


def serve_members(turn: Turn) -> set[str]:
    """Returns the ids of the reservations whose jobs wait for borrowers to stop."""
    state, wanted = turn.state, set()
    for job in sorted(map(state.jobs.__getitem__, state.waiting.claimants), key=lambda j: j.serial):
        if reservation_of(state, job):
            turn.emit(NodesClaimed(job.id, [], []))
    active = {
        each.reservation.id: each.reservation
        for each in state.calendar.between(turn.now, turn.now + 1)
    }
    for reservation in active.values():
        lines = [
            line
            for line in state.waiting.by_reservation.get(reservation.spec.name, {}).values()
            if reservation.admits(line.user) and not state.queues.is_stopped(line.queue)
        ]
        if lines and _serve(turn, reservation, lines):
            wanted.add(reservation.id)
    return wanted


class Share:
    """What a reservation has now beyond what its jobs hold."""

    def __init__(self, state: State, reservation: Reservation) -> None:
        self._state, self._reservation, now = state, reservation, state.pool.time
        self._left: dict[str, Amounts] = {}
        self._ends: dict[str, int] = {}
        for each in reservation.bookings(now, now + 1):
            for node, count in each.slot.nodes.items():
                if node in state.capacity.hardware:
                    add(self._left.setdefault(node, {}), each.slot.each, count)
                    self._ends[node] = min(each.end, self._ends.get(node, each.end))
        self._booked = {node: dict(amounts) for node, amounts in self._left.items()}
        for node in self._left:
            for job, replicas in occupants(state, node).items():
                if is_member(state.jobs[job], reservation):
                    self._charge(node, amounts_held(replicas))

    @property
    def devices(self) -> int:
        """No more are left than this."""
        return sum(max(left.get(DEVICES, FOREVER), 0) for left in self._left.values())

    def charge(self, plan: Plan) -> None:
        for spot in plan:
            self._charge(spot.node, spot.need.amounts(spot.replicas))

    def free(self, job: Job) -> Supply:
        by_name = self._state.capacity.free.by_name
        return self._supply({node: by_name[node].room for node in self._open_to(job)}, self._left)

    def with_loans_returned(self, job: Job) -> Supply:
        state, rooms = self._state, {}
        for node in self._open_to(job):
            rooms[node] = room_beside(state, node, _sorted_out(state, node)[1])
        return self._supply(rooms, self._left)

    def whole(self) -> Supply:
        """As if none of its jobs ran."""
        by_name = self._state.capacity.usable.by_name
        return self._supply({node: by_name[node].room for node in self._booked}, self._booked)

    def _charge(self, node: str, amounts: Amounts) -> None:
        add(left := self._left[node], {name: amounts.get(name, 0) for name in left}, -1)

    def _open_to(self, job: Job) -> Iterator[str]:
        """Not where its time is so nearly over that the job could not stop before another's."""
        state, now = self._state, self._state.pool.time
        stopped = min(now + job.spec.stop_ms + MARGIN_MS, latest_end(job.spec, now) - 1)
        taken = {
            node
            for each in state.calendar.overlapping(now, stopped + 1)
            if each.start > now and each.reservation.id != self._reservation.id
            for node in each.slot.nodes
        }
        return (node for node, end in self._ends.items() if end > stopped or node not in taken)

    def _supply(self, rooms: dict[str, Room], most: dict[str, Amounts]) -> Supply:
        index = RoomIndex()
        for node, room in rooms.items():
            index.put(node, clipped(room, most[node]))
        return self._state.supply(index)


def _serve(turn: Turn, reservation: Reservation, lines: list[Line]) -> bool:
    """Start jobs in order until one needs what is lent; then recall it for all that will fit."""
    state, policy, share = turn.state, turn.state.pool.policy, Share(turn.state, reservation)

    def order(line: Line) -> tuple[bool, int, int]:
        return not line.recovering, -line.priority, line.jobs[0][0]

    def hopeful() -> list[Line]:
        left = share.devices
        return sorted((line for line in lines if line.jobs and line.size[0] <= left), key=order)

    while lines := hopeful():
        job, demand = state.jobs[lines[0].first], lines[0].demand
        plan = plan_gang(demand, free := share.free(job), policy)
        if not plan or job.spec.min_replicas:
            larger = plan_gang(demand, share.with_loans_returned(job), policy)
            if _size(larger) > _size(plan):
                _recall(turn, reservation, share, lines)
                return True
        if plan:
            share.charge(plan := best_plan(state, job, demand, free, plan))
            turn.emit(allot(state, job, plan))
            state.capacity.refresh()
        else:
            del lines[0]
    return False


def _recall(turn: Turn, reservation: Reservation, share: Share, lines: list[Line]) -> None:
    state = turn.state
    supply, plans = share.with_loans_returned(state.jobs[lines[0].first]), list[Plan]()
    prices: dict[tuple[bytes, str, int], float] = {}

    def price(need: Need, node: str, count: int) -> float:
        if (key := (need.key, node, count)) not in prices:
            prices[key] = clearing_cost(state, node, need, count, turn.now, need.replicas)[1]
        return prices[key]

    for line in lines:
        for _ in line.jobs:
            plan = plan_gang(line.demand, supply, state.pool.policy, price)
            if not (plan := plan or plan_gang(line.demand, supply, state.pool.policy)):
                break
            plans.append(plan)
            supply = remaining(supply, plan)
    by_node: dict[str, Plan] = {}
    for spot in chain(*plans):
        by_node.setdefault(spot.node, []).append(spot)
    for node, spots in by_node.items():
        for job in _in_the_way(state, node, spots):
            make_way(turn, job, reservation)


def _in_the_way(state: State, node: str, spots: Plan) -> list[Job]:
    def lack(staying: list[Replica]) -> int:
        room, missing = room_beside(state, node, staying), 0
        for spot in spots:
            count = min(state.packer.fit(spot.need, Bucket(room))[0], spot.replicas)
            room, missing = (
                state.packer.after(spot.need, room, count),
                missing + spot.replicas - count,
            )
        return missing

    return victims(state, *_sorted_out(state, node), lack)


def _sorted_out(state: State, node: str) -> tuple[dict[str, list[Replica]], list[Replica]]:
    """The node's borrowers by job, and the replicas that have a right to stay."""
    borrowers, staying = {}, []
    for job_id, replicas in occupants(state, node).items():
        job = state.jobs[job_id]
        if is_sheltered(state, job):
            staying += replicas
        elif not is_leaving(state, job):
            if gives_way(job.spec, state.pool.policy):
                borrowers[job_id] = replicas
            else:
                staying += replicas
    return borrowers, staying


def _size(plan: Plan | None) -> int:
    return sum(spot.replicas for spot in plan or [])
