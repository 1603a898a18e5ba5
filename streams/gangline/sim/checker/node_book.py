"""The checker's own arithmetic for nodes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gangline.model import limits
from gangline.model.jobs import JobSpec
from gangline.model.nodes import Registration
from gangline.model.products import PRODUCT_LABEL
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Rules, Shape, has_label

_NO_RULES = Rules()


class Use(NamedTuple):
    job: str
    rank: int
    node: str
    devices: list[int]
    share: int
    amounts: dict[str, int]
    locks: list[str]

    @classmethod
    def of(
        cls, job: str, rank: int, node: str, shape: Shape, devices: list[int], share: int
    ) -> "Use":
        amounts = {DEVICES: len(devices) * share, CPU: shape.cpu_milli, MEMORY: shape.memory_mib}
        return cls(job, rank, node, devices, share, amounts | shape.resources, shape.rules.locks)


@lru_cache(maxsize=4096)
def queues_above(queue: str) -> tuple[str, ...]:
    return tuple(queue[:end] for end, letter in enumerate(queue + ".") if letter == ".")


class NodeBook:
    def __init__(self, offer: Registration) -> None:
        self.equip(offer)
        self.uses: dict[str, Use] = {}
        self.bad: dict[str, int | None] = {}
        self.closed: set[str] = set()  # the reasons for which it takes no work
        self._amounts: dict[str, int] = defaultdict(int)
        self._shares: dict[int, int] = defaultdict(int)
        self._locks: dict[str, int] = defaultdict(int)

    def equip(self, offer: Registration) -> None:
        self.offer = offer
        basics = {
            DEVICES: WHOLE * len(offer.devices),
            CPU: offer.cpu_milli,
            MEMORY: offer.memory_mib,
        }
        self.offered = basics | offer.resources

    def take(self, launch: str, use: Use) -> list[str]:
        """Returns what is wrong with that."""
        self.uses[launch] = use
        self._count(use, 1)
        offer, installed = self.offered, {device.index for device in self.offer.devices}
        wrong = [
            f"the node is over its {name}"
            for name, amount in use.amounts.items()
            if amount and name != DEVICES and self._amounts[name] > offer.get(name, 0)
        ]
        for device in use.devices:
            if device not in installed:
                wrong.append(f"there is no device {device}")
            if self._shares[device] > WHOLE:
                wrong.append(f"device {device} is also held by another")
            if device in self.bad.values():
                wrong.append(f"device {device} is known to be bad")
        return wrong + [f"{lock} is held twice" for lock in set(use.locks) if self._locks[lock] > 1]

    def release(self, launch: str) -> Use:
        self._count(use := self.uses.pop(launch), -1)
        return use

    def objections(self, name: str, shape: Shape, spec: JobSpec) -> Iterator[str]:
        offer, rules = self.offer, shape.rules
        if self.closed:
            yield f"the node is {' and '.join(sorted(self.closed))}"
        if None in self.bad.values():
            yield "the node is known to be bad"
        models = [model.lower() for model in shape.models]
        if models and any(device.model.lower() not in models for device in offer.devices):
            yield "its devices are of another model"
        if offer.queues and not set(offer.queues) & set(queues_above(spec.queue)):
            yield "the node is not open to its queue"
        if offer.production_only and spec.priority < 0:
            yield "the node is for production only"
        if rules == _NO_RULES and not offer.dedicated:
            return
        if not set(rules.dedicated) <= set(offer.dedicated) <= {*rules.dedicated, *rules.tolerate}:
            yield "the node is dedicated otherwise"
        names = {name, offer.address}
        if names & set(rules.exclude_nodes) or (rules.nodes and not names & set(rules.nodes)):
            yield "the node is not allowed"
        if not all(has_label(offer.labels, *each) for each in rules.require.items()):
            yield "a required label is missing"
        if any(has_label(offer.labels, *each) for each in rules.forbid.items()):
            yield "the node has a forbidden label"

    def room_for(self, devices: int, cpu_milli: int, memory_mib: int) -> int:
        """For replicas of whole devices. A node with rules or rings of its own counts as full."""
        offer = self.offer
        named = PRODUCT_LABEL in offer.labels or any(device.model for device in offer.devices)
        ruled = offer.dedicated or offer.queues or offer.production_only or (named and devices > 1)
        if self.closed or ruled or None in self.bad.values():
            return 0
        idle = [
            each
            for each in offer.devices
            if not self._shares[each.index] and each.index not in self.bad.values()
        ]
        free = [
            (len(idle), devices),
            (offer.cpu_milli - self._amounts[CPU], cpu_milli),
            (offer.memory_mib - self._amounts[MEMORY], memory_mib),
            (limits.REPLICAS_PER_NODE - len(self.uses), 1),
        ]
        return max(0, min(amount // each for amount, each in free if each))

    def _count(self, use: Use, sign: int) -> None:
        for name, amount in use.amounts.items():
            self._amounts[name] += sign * amount
        for device in use.devices:
            self._shares[device] += sign * use.share
        for lock in set(use.locks):
            self._locks[lock] += sign
