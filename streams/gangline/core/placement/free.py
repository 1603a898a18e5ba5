"""Nodes indexed by what they have free, so that alike nodes are one question."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import NamedTuple

from gangline.core.records import Node
from gangline.model import limits
from gangline.model.events import Presence
from gangline.model.nodes import Registration
from gangline.model.requests import Service


class Room(NamedTuple):
    """Free capacity. Rooms sort tightest first."""

    devices: int
    cpu_milli: int
    memory_mib: int
    replicas: int


def accepts_work(node: Node) -> bool:
    return (
        node.presence is Presence.ALIVE
        and node.service is Service.OPEN
        and node.unhealthy is None
        and node.refusal is None
        and not (node.faults and None in faulty_devices(node))
    )


def faulty_devices(node: Node) -> set[int | None]:
    """None stands for the whole node."""
    return {fault.tally.device for fault in node.faults.values() if fault.blocks}


def vacancy(node: Node) -> tuple[Room, list[int]] | None:
    """What a new job could be given now, and which devices those are."""
    if not accepts_work(node):
        return None
    offer = node.registration
    taken = faulty_devices(node) if node.faults else set()
    cpu, memory = offer.cpu_milli, offer.memory_mib
    for replica in node.replicas.values():
        taken.update(replica.devices)
        cpu -= replica.cpu_milli
        memory -= replica.memory_mib
    devices = [device.index for device in offer.devices if device.index not in taken]
    replicas = limits.REPLICAS_PER_NODE - len(node.replicas)
    return Room(len(devices), max(cpu, 0), max(memory, 0), max(replicas, 0)), devices


def installed_room(offer: Registration) -> Room:
    return Room(len(offer.devices), offer.cpu_milli, offer.memory_mib, limits.REPLICAS_PER_NODE)


class RoomIndex:
    """Node names by room."""

    def __init__(self) -> None:
        self._order: list[Room] = []
        self._names: dict[Room, list[str]] = {}
        self._rooms: dict[str, Room] = {}
        self.devices = 0

    def with_devices(self, devices: int) -> Iterator[tuple[Room, list[str]]]:
        """Each room with at least that many devices, tightest first, and its nodes by name."""
        for position in range(bisect_left(self._order, (devices,)), len(self._order)):
            room = self._order[position]
            yield room, self._names[room]

    def put(self, name: str, room: Room | None) -> bool:
        """Say whether that changed anything."""
        if (before := self._rooms.get(name)) == room:
            return False
        if before:
            names = self._names[before]
            del names[bisect_left(names, name)], self._rooms[name]
            if not names:
                del self._names[before], self._order[bisect_left(self._order, before)]
            self.devices -= before.devices
        if room:
            if room not in self._names:
                self._names[room] = []
                insort(self._order, room)
            insort(self._names[room], name)
            self._rooms[name] = room
            self.devices += room.devices
        return True


class FreeIndex(RoomIndex):
    """What each node has free. Stale nodes are indexed again by `refresh`."""

    def __init__(self, nodes: dict[str, Node]) -> None:
        super().__init__()
        self._nodes = nodes
        self.free_devices: dict[str, list[int]] = {}
        self.stale: set[str] = set(nodes)

    def refresh(self) -> bool:
        """Say whether any room changed."""
        changed = False
        while self.stale:
            name = self.stale.pop()
            room, self.free_devices[name] = vacancy(self._nodes[name]) or (None, [])
            changed |= self.put(name, room)
        return changed
