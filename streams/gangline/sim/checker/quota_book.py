"""What queues and users hold, against their limits."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from gangline.model.jobs import JobSpec
from gangline.model.policy import Policy
from gangline.model.shapes import DEVICES
from gangline.sim.checker.node_book import Use, queues_above


class QuotaBook:
    def __init__(self) -> None:
        self.installed = 0  # thousandths of a device, in the whole pool
        # By queue, and by queue and user: what their live replicas use.
        self._used: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self.follow(Policy())

    def follow(self, policy: Policy) -> None:
        self._queues = policy.queues
        quotas = (each for q in policy.queues.values() for each in (q.limit, q.guarantee))
        self._most_stated = max((each.amounts.get(DEVICES, 0) for each in quotas), default=0)

    def charge(self, spec: JobSpec, user: str, use: Use, sign: int) -> None:
        for queue in queues_above(spec.queue):
            for holder in (None, user):
                used = self._used[queue, holder]
                for name, amount in use.amounts.items():
                    used[name] += sign * amount

    def over_limits(self, spec: JobSpec, user: str, resources: set[str]) -> Iterator[str]:
        """A percentage is held only to that part of the whole pool, which it can never exceed."""
        for name in filter(self._queues.__contains__, queues_above(spec.queue)):
            queue = self._queues[name]
            for holder, quota in ((None, queue.limit), (user, queue.user_limit)):
                bounds: dict[str, float] = dict(quota.amounts)
                if quota.percent is not None:
                    bounds = {DEVICES: max(self.installed, self._most_stated) * quota.percent / 100}
                for resource in sorted(resources & bounds.keys()):
                    if self._used[name, holder][resource] > bounds[resource]:
                        yield f"{holder or 'queue ' + name} over its limit of {resource}"
