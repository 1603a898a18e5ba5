"""What a node has to give, as a value that alike nodes share."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from gangline.core.records import Node, Replica
from gangline.model import limits
from gangline.model.events import Presence
from gangline.model.levels import Level
from gangline.model.nodes import Registration
from gangline.model.policy import Policy
from gangline.model.products import BUILT_IN, PRODUCT_LABEL
from gangline.model.requests import Service
from gangline.model.shapes import WHOLE


class Kind(NamedTuple):
    """What does not change as work comes and goes."""

    models: tuple[str, ...]
    product: str
    cores: int
    healthy: int
    dedicated: tuple[str, ...]
    queues: tuple[str, ...]
    production_only: bool
    ailing: bool
    unlinked: tuple[int, ...]  # devices that cannot reach other nodes


class Room(NamedTuple):
    """Free capacity. Rooms sort tightest first."""

    devices: int  # in thousandths
    cpu_milli: int
    memory_mib: int
    replicas: int
    # Thousandths free on each device: by index where rings matter, else fullest first.
    cards: tuple[int, ...]
    resources: tuple[tuple[str, int], ...]
    locks: tuple[str, ...]
    kind: Kind

    @property
    def size(self) -> tuple[int, int, int]:
        return self.devices, self.cpu_milli, self.memory_mib


def accepts_work(node: Node) -> bool:
    return (
        node.presence is Presence.ALIVE
        and node.service is Service.OPEN
        and node.unhealthy is None
        and node.refusal is None
        and node.isolation is None
        and not ((node.faults or node.repair) and None in faulty_devices(node))
    )


def faulty_devices(node: Node) -> set[int | None]:
    """None stands for the whole node."""
    faulty = {fault.tally.device for fault in node.faults.values() if fault.blocks}
    if node.repair:
        faulty.update([None] if node.repair.order.reboot else node.repair.order.devices)
    return faulty


def tidy(cards: list[int], kind: Kind) -> tuple[int, ...]:
    return (
        tuple(cards)
        if kind.product or kind.unlinked
        else tuple(sorted(filter(None, cards), reverse=True))
    )


class Catalogue:
    """The products that a policy knows."""

    def __init__(self, policy: Policy) -> None:
        self.products = BUILT_IN | policy.products
        self._found: dict[str, str] = {}

    def product_of(self, offer: Registration) -> str:
        name = offer.labels.get(PRODUCT_LABEL) or (offer.devices[0].model if offer.devices else "")
        if name not in self._found:
            exact = [key for key in self.products if key.lower() == name.lower()]
            # The policy's own come last, and win.
            aliased = [
                key
                for key, product in self.products.items()
                if any(fnmatchcase(name.lower(), alias.lower()) for alias in product.aliases)
            ]
            self._found[name] = (exact or aliased or [""])[-1]
        return self._found[name]


class Hardware:
    """One node when it is empty. With a `node`, its faults are taken into account."""

    __slots__ = ("_cards", "_offer", "kind")

    def __init__(self, offer: Registration, catalogue: Catalogue, node: Node | None = None) -> None:
        faults, faulty = (node.faults.values(), faulty_devices(node)) if node else ((), set())
        self._offer = offer
        self._cards = [0] * (1 + max((device.index for device in offer.devices), default=-1))
        for device in offer.devices:
            self._cards[device.index] = 0 if device.index in faulty else WHOLE
        product = catalogue.product_of(offer)
        cores = offer.devices[0].cores if offer.devices else 0
        self.kind = Kind(
            tuple(sorted({device.model.lower() for device in offer.devices})),
            product,
            cores or (catalogue.products[product].cores if product else 0),
            self._cards.count(WHOLE) if product else 0,
            tuple(sorted(offer.dedicated)),
            tuple(sorted(offer.queues)),
            offer.production_only,
            any(Level.SUB_HEALTH in fault.verdict.levels for fault in faults),
            tuple(sorted({fault.tally.device or 0 for fault in faults if fault.unlinks})),
        )

    def beside(self, replicas: Iterable[Replica]) -> tuple[Room, list[int]]:
        """The room that these replicas leave, and what is free on each device by index."""
        offer, cards = self._offer, self._cards.copy()
        cpu, memory, slots, size = (
            offer.cpu_milli,
            offer.memory_mib,
            limits.REPLICAS_PER_NODE,
            len(cards),
        )
        resources, locks = offer.resources, []
        for replica in replicas:
            cpu -= replica.cpu_milli
            memory -= replica.memory_mib
            slots -= 1
            for device in replica.devices:
                if device < size:
                    left = cards[device] - replica.share
                    cards[device] = left if left > 0 else 0
            if replica.extras:
                used, held = replica.extras
                resources = {
                    name: max(free - used.get(name, 0), 0) for name, free in resources.items()
                }
                locks += held
        room = Room(
            sum(cards),
            max(cpu, 0),
            max(memory, 0),
            max(slots, 0),
            tidy(cards, self.kind),
            tuple(sorted(resources.items())) if resources else (),
            tuple(sorted(locks)) if locks else (),
            self.kind,
        )
        return room, cards
