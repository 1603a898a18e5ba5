"""All-or-nothing placement of one gang, tightest nodes first."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from gangline.core.placement.free import Room
from gangline.core.placement.waiting import Demand, Need

Rooms = Callable[[int], Iterable[tuple[Room, Sequence[str]]]]
Plan = list[list[tuple[str, int]]]


def copies(need: Need, room: Room) -> int:
    """How many replicas of this size fit in the room."""
    devices, cpu, memory, most = room
    if need.devices:
        most = min(most, devices // need.devices)
    if need.cpu_milli:
        most = min(most, cpu // need.cpu_milli)
    if need.memory_mib:
        most = min(most, memory // need.memory_mib)
    return most


def plan_gang(demand: Demand, rooms: Rooms) -> Plan | None:
    """For each need, its nodes and how many replicas each takes; None if the gang cannot start."""
    plan: Plan = [[] for _ in demand]
    shared: dict[str, Room] = {}
    # The largest replicas have the fewest places to go, so they choose first.
    for index in sorted(range(len(demand)), key=demand.__getitem__, reverse=True):
        need = demand[index]
        chosen = _choose(need, rooms, shared)
        if chosen is None:
            return None
        plan[index] = [(name, count) for name, count, _ in chosen]
        if len(demand) > 1:
            shared |= {name: _after(room, need, count) for name, count, room in chosen}
    return plan


def _choose(
    need: Need, rooms: Rooms, shared: dict[str, Room]
) -> list[tuple[str, int, Room]] | None:
    """`shared` has what the gang's other roles left of their nodes, and is tried first."""
    offers: list[tuple[Room, int, Iterable[str]]] = []
    available = 0
    untouched = (
        (room, [name for name in names if name not in shared] if shared else names)
        for room, names in rooms(need.devices)
    )
    for room, names in chain(((room, [name]) for name, room in shared.items()), untouched):
        if each := copies(need, room):
            offers.append((room, each, names))
            available += each * len(names)
            if available >= need.replicas:
                break
    if available < need.least:
        return None
    chosen = []
    left = need.replicas
    for room, each, nodes in offers:
        for name in nodes:
            if not left:
                break
            chosen.append((name, min(each, left), room))
            left -= min(each, left)
    return chosen


def _after(room: Room, need: Need, count: int) -> Room:
    return Room(
        room.devices - count * need.devices,
        room.cpu_milli - count * need.cpu_milli,
        room.memory_mib - count * need.memory_mib,
        room.replicas - count,
    )
