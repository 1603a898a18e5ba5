"""Nodes indexed by their room, so that alike nodes are one question."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator

from msgspec import Struct

from gangline.core.placement.demand import NO_RULES, Need
from gangline.core.placement.room import Catalogue, Hardware, Room, accepts_work
from gangline.core.records import Node
from gangline.model.nodes import Registration
from gangline.model.policy import Policy
from gangline.model.shapes import CPU, DEVICES, MEMORY, Amounts, has_label

Score = tuple[float, int, int]
MOST_RULE_SETS = 256


class Bucket:
    """The nodes that have one room, by name, and what a packer has worked out about it."""

    __slots__ = ("fits", "names", "packer", "room", "waste")

    def __init__(self, room: Room) -> None:
        self.room = room
        self.names: list[str] = []
        self.packer: object = None
        self.fits: dict[bytes, tuple[int, Score]] = {}
        self.waste = 0.0


# A score, its room, the bucket's serial, how many replicas fit on each node, and the nodes.
Ranked = tuple[Score, Room, int, int, list[str]]


class Ranking(Struct):
    """The buckets that fit one need, best first, as of when so many had been made."""

    packer: object
    made: int
    entries: list[Ranked]


class RoomIndex:
    def __init__(self) -> None:
        self.by_name: dict[str, Bucket] = {}
        self.devices = 0
        self._rooms: list[Room] = []
        self._buckets: list[Bucket] = []
        # The buckets that have nodes, oldest first, so that a ranking can take in just the new.
        self.serials: dict[Bucket, int] = {}
        self.made = 0
        self.rankings: dict[bytes, Ranking] = {}

    def with_devices(self, milli: int) -> list[Bucket]:
        """Tightest first."""
        return self._buckets[bisect_left(self._rooms, (milli,)) :]

    def roomiest(self) -> Iterator[str]:
        return (name for bucket in reversed(self._buckets) for name in bucket.names)

    def put(self, name: str, room: Room | None) -> bool:
        """Say whether that changed anything."""
        if bucket := self.by_name.get(name):
            if bucket.room == room:
                return False
            del bucket.names[bisect_left(bucket.names, name)], self.by_name[name]
            if not bucket.names:
                place = bisect_left(self._rooms, bucket.room)
                del self._rooms[place], self._buckets[place], self.serials[bucket]
            self.devices -= bucket.room.devices
        if room:
            place = bisect_left(self._rooms, room)
            if place == len(self._rooms) or self._rooms[place] != room:
                self._rooms.insert(place, room)
                self._buckets.insert(place, Bucket(room))
                self.serials[self._buckets[place]] = self.made = self.made + 1
            self.by_name[name] = self._buckets[place]
            insort(self._buckets[place].names, name)
            self.devices += room.devices
        return bool(bucket or room)


class Capacity:
    """Three views of the nodes: as they are, as they would be if empty, and as they were built.

    The stale ones are indexed again by `refresh`.
    """

    def __init__(self, nodes: dict[str, Node], policy: Policy) -> None:
        self.nodes, self.catalogue = nodes, Catalogue(policy)
        self.free, self.usable, self.installed = RoomIndex(), RoomIndex(), RoomIndex()
        self.hardware: dict[str, Hardware] = {}  # of the nodes that accept work
        self.cards: dict[str, list[int]] = {}
        self.totals: Amounts = {}
        self.stale_use: set[str] = set()
        self.stale_condition: set[str] = set(nodes)
        # Rises whenever a node's offer changes, for those who keep something worked out from them.
        self.generation = 0
        self.changes = 0  # of any free room
        self._offers: dict[str, Registration] = {}
        self._eligible: dict[bytes, set[str]] = {}
        self._domains: dict[str, dict[str, list[str]]] = {}
        self._domain_of: dict[str, dict[str, str]] = {}

    def refresh(self) -> None:
        if not (self.stale_condition or self.stale_use):
            return
        # New sets, since one that was once large stays slow to empty.
        surveyed, stale = self.stale_condition, self.stale_use
        self.stale_condition, self.stale_use = set(), set()
        for name in surveyed:
            self._survey(self.nodes[name])
        for name in stale | surveyed:
            room = None
            if hardware := self.hardware.get(name):
                room, self.cards[name] = hardware.beside(self.nodes[name].replicas.values())
            self.changes += self.free.put(name, room)

    def eligible(self, need: Need) -> set[str] | None:
        """The nodes whose names and labels it allows; None for all."""
        rules = need.rules
        if not (
            need.selectors
            or (rules and (rules.require or rules.forbid or rules.nodes or rules.exclude_nodes))
        ):
            return None
        if need.key not in self._eligible:
            if len(self._eligible) >= MOST_RULE_SETS:
                self._eligible.clear()
            objection = objections(need)
            self._eligible[need.key] = {
                name for name, node in self.nodes.items() if not objection(node)
            }
        return self._eligible[need.key]

    def domains(self, level: str) -> dict[str, list[str]]:
        """The nodes under each value of a label."""
        if level not in self._domains:
            found: dict[str, list[str]] = {}
            for name in sorted(self.nodes):
                if (value := self.nodes[name].registration.labels.get(level)) is not None:
                    found.setdefault(value, []).append(name)
            self._domains[level] = found
        return self._domains[level]

    def domain_of(self, level: str) -> dict[str, str]:
        """The value of a label on each node that has it."""
        if level not in self._domain_of:
            self._domain_of[level] = {
                name: value for value, names in self.domains(level).items() for name in names
            }
        return self._domain_of[level]

    def _survey(self, node: Node) -> None:
        name, offer = node.name, node.registration
        hardware = Hardware(offer, self.catalogue, node if node.faults or node.repair else None)
        room = hardware.beside(())[0]
        if self._offers.get(name) is not offer:
            self._offers[name] = offer
            as_built = Hardware(offer, self.catalogue) if node.faults or node.repair else None
            self._install(name, as_built.beside(())[0] if as_built else room)
        self.hardware.pop(name, None)
        if accepts_work(node):
            self.hardware[name] = hardware
        self.usable.put(name, room if name in self.hardware else None)

    def _install(self, name: str, room: Room) -> None:
        before = self.installed.by_name.get(name)
        for sign, each in [(1, room), *([(-1, before.room)] if before else [])]:
            for resource, amount in amounts_of(each).items():
                self.totals[resource] = self.totals.get(resource, 0) + sign * amount
        self.installed.put(name, room)
        self.generation += 1
        self._eligible.clear()
        self._domains.clear()
        self._domain_of.clear()


def amounts_of(room: Room) -> Amounts:
    return {
        DEVICES: room.devices,
        CPU: room.cpu_milli,
        MEMORY: room.memory_mib,
        **dict(room.resources),
    }


def objections(need: Need) -> Callable[[Node], str | None]:
    """Why a node's name or labels rule it out, if they do."""
    rules = need.rules or NO_RULES
    allowed, denied = set(rules.nodes), set(rules.exclude_nodes)

    def objection(node: Node) -> str | None:
        labels, names = node.registration.labels, (node.name, node.registration.address)
        if (allowed and allowed.isdisjoint(names)) or not denied.isdisjoint(names):
            return "not among the nodes it allows"
        if not all(has_label(labels, *each) for each in rules.require.items()):
            return "lacking a required label"
        if any(has_label(labels, *each) for each in rules.forbid.items()):
            return "carrying a forbidden label"
        if not all(
            has_label(labels, *each) for wanted in need.selectors for each in wanted.items()
        ):
            return "not open to its queue"
        return None

    return objection
