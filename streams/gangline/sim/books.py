"""The checker's own arithmetic for nodes and quotas. Like it, this knows nothing of the core."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gangline.model import limits
from gangline.model.jobs import JobSpec
from gangline.model.nodes import Registration
from gangline.model.policy import Policy
from gangline.model.products import PRODUCT_LABEL
from gangline.model.queues import Quota
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Rules, Shape, has_label

_NO_RULES = Rules()


class Use(NamedTuple):
    job: str
    rank: int
    devices: list[int]
    share: int
    amounts: dict[str, int]
    locks: list[str]

    @classmethod
    def of(cls, job: str, rank: int, shape: Shape, devices: list[int], share: int) -> "Use":
        amounts = {DEVICES: len(devices) * share, CPU: shape.cpu_milli, MEMORY: shape.memory_mib}
        return cls(job, rank, devices, share, amounts | shape.resources, shape.rules.locks)


def offered(offer: Registration) -> dict[str, int]:
    basics = {DEVICES: WHOLE * len(offer.devices), CPU: offer.cpu_milli, MEMORY: offer.memory_mib}
    return basics | offer.resources


def queues_above(queue: str) -> list[str]:
    return [queue[:end] for end, letter in enumerate(queue + ".") if letter == "."]


class NodeBook:
    def __init__(self, offer: Registration) -> None:
        self.offer = offer
        self.uses: dict[str, Use] = {}
        self.bad: dict[str, int | None] = {}
        self.closed: set[str] = set()  # the reasons for which it takes no work
        self._amounts: dict[str, int] = defaultdict(int)
        self._shares: dict[int, int] = defaultdict(int)
        self._locks: dict[str, int] = defaultdict(int)

    def take(self, launch: str, use: Use) -> list[str]:
        """Returns what is wrong with that."""
        self.uses[launch] = use
        self._count(use, 1)
        offer, installed = offered(self.offer), {device.index for device in self.offer.devices}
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


def is_plain(spec: JobSpec, policy: Policy) -> bool:
    role = spec.roles[0]
    extras = role.alternatives or role.resources or role.models or role.npu_cores or spec.topology
    bound = any(queue in policy.queues for queue in queues_above(spec.queue))
    return (
        len(spec.roles) == 1
        and role.share == WHOLE
        and role.rules == _NO_RULES
        and not (extras or bound)
    )


def over_limits(
    policy: Policy,
    queue: str,
    user: str,
    resources: set[str],
    used: dict[tuple[str, str | None], Counter[str]],
    offers: Iterable[Registration],
) -> Iterator[str]:
    """A percentage is held only to that part of the whole pool, which it can never exceed."""
    pool: Counter[str] = Counter()
    for name in filter(policy.queues.__contains__, queues_above(queue)):
        quotas: list[tuple[str | None, Quota]] = [
            (None, policy.queues[name].limit),
            (user, policy.queues[name].user_limit),
        ]
        for holder, quota in quotas:
            bounds: dict[str, float] = dict(quota.amounts)
            if quota.percent is not None:
                for offer in offers:
                    pool.update(offered(offer))
                stated = [
                    each.amounts.get(DEVICES, 0)
                    for q in policy.queues.values()
                    for each in (q.limit, q.guarantee)
                ]
                bounds = {DEVICES: max([pool[DEVICES], *stated]) * quota.percent / 100}
            for resource in sorted(resources & bounds.keys()):
                if used[name, holder][resource] > bounds[resource]:
                    yield f"{holder or 'queue ' + name} over its limit of {resource}"
