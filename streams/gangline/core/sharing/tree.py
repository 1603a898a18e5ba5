"""What a policy's queues come to for one job: inherited settings, and quotas as amounts."""

from typing import Any

from msgspec.structs import replace

from gangline.model import limits
from gangline.model.jobs import JobSpec, Role
from gangline.model.policy import Policy
from gangline.model.queues import Queue, QueueState, lineage
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Amounts, Shape
from gangline.model.units import format_duration

_PLAIN = Queue()


def user_account(queue: str, user: str) -> str:
    return f"{queue}/{user}"


class QueueTree:
    def __init__(self, policy: Policy, totals: Amounts) -> None:
        self.policy, self._totals = policy, totals
        self._quotas: dict[tuple[str, str], Amounts] = {}

    def queue(self, name: str) -> Queue:
        return self.policy.queues.get(name, _PLAIN)

    def quota(self, name: str, kind: str) -> Amounts:
        """`kind` is `guarantee`, `limit` or `user_limit`."""
        if name not in self.policy.queues:
            return {}
        if (name, kind) not in self._quotas:
            quota = getattr(self.queue(name), kind)
            if (percent := quota.percent) is None:
                self._quotas[name, kind] = quota.amounts
            else:
                whole = self._whole(name, kind).items()
                self._quotas[name, kind] = {
                    key: int(amount * percent / 100) for key, amount in whole
                }
        return self._quotas[name, kind]

    def ceilings(self, queue: str, user: str) -> list[tuple[str, Amounts]]:
        """Each account that a job counts in and that has a limit."""
        if not self.policy.queues:
            return []
        return [
            (account, amounts)
            for name in lineage(queue)
            for account, kind in [(name, "limit"), (user_account(name, user), "user_limit")]
            if (amounts := self.quota(name, kind))
        ]

    def is_stopped(self, queue: str) -> bool:
        return bool(self.policy.queues) and any(
            self.queue(name).state is QueueState.STOPPED for name in lineage(queue)
        )

    def _whole(self, name: str, kind: str) -> Amounts:
        queue = self.queue(name)
        if kind == "limit" and queue.limit == queue.guarantee:
            kind = "guarantee"  # a queue that may not borrow
        above = lineage(name) if kind == "user_limit" else lineage(name)[:-1]
        for each in reversed(above):
            if amounts := self.quota(each, "limit" if kind == "user_limit" else kind):
                return amounts
        resources = [DEVICES] if self._totals.get(DEVICES) else [CPU, MEMORY]
        return {resource: self._totals.get(resource, 0) for resource in resources}


def admit(policy: Policy, spec: JobSpec) -> tuple[JobSpec, list[str]]:
    """The spec with its queue's defaults filled in, and what the queue has against it."""
    if (kind := spec.priority_class) is not None:
        if kind not in policy.priority_classes:
            remedy = "an operator adds it under `priority_classes` in the policy"
            return spec, [f"priority_class: none is named {kind[: limits.NAME_LENGTH]!r}; {remedy}"]
        spec = replace(spec, priority=policy.priority_classes[kind])
    if (name := policy.queue_named(spec.queue)) is None:
        code = "InvalidQueue: " if spec.ascend else ""
        return spec, [f"queue: {code}no queue is named {spec.queue[: limits.NAME_LENGTH]!r}"]
    chain = {each: policy.queues[each] for each in lineage(name) if each in policy.queues}
    if not chain:
        return spec, []

    def nearest(key: str) -> Any:
        return next(
            (v for q in reversed(chain.values()) if (v := getattr(q, key)) is not None), None
        )

    longest = min(filter(None, (queue.max_time_limit_ms for queue in chain.values())), default=None)
    default = min(filter(None, [nearest("default_time_limit_ms"), longest]), default=None)
    cpu, memory = nearest("cpu_milli_per_device") or 0, nearest("memory_mib_per_device") or 0
    roles = (
        [_role_with_defaults(role, cpu, memory) for role in spec.roles]
        if cpu or memory
        else spec.roles
    )
    spec = replace(spec, queue=name, roles=roles, time_limit_ms=spec.time_limit_ms or default)
    problems = []
    for each, queue in chain.items():
        if queue.state is not QueueState.OPEN:
            problems.append(f"queue: {each} is {queue.state}, and takes no new jobs")
        if queue.max_priority is not None and spec.priority > queue.max_priority:
            problems.append(f"priority: queue {each} allows at most {queue.max_priority}")
    if longest and (spec.time_limit_ms or 0) > longest:
        problems.append(f"time_limit: queue {name} allows at most {format_duration(longest)}")
    return spec, problems


def _role_with_defaults(role: Role, cpu: int, memory: int) -> Role:
    def sizes(shape: Shape) -> dict[str, int]:
        milli = shape.devices * shape.share
        return {
            "cpu_milli": shape.cpu_milli or cpu * milli // WHOLE,
            "memory_mib": shape.memory_mib or memory * milli // WHOLE,
        }

    alternatives = [replace(shape, **sizes(shape)) for shape in role.alternatives]
    return replace(role, alternatives=alternatives, **sizes(role))
