"""What each queue, user and job holds now, and what each queue has held lately."""

from collections.abc import Iterable
from functools import lru_cache

from gangline.core.records import Job, Pool, Recent, Replica
from gangline.core.sharing.tree import user_account
from gangline.model.queues import lineage
from gangline.model.shapes import CPU, DEVICES, MEMORY, Amounts

_LN2 = 0.6931471805599453


def amounts_held(replicas: Iterable[Replica]) -> Amounts:
    devices = cpu = memory = 0
    others: Amounts = {}
    for replica in replicas:
        devices += len(replica.devices) * replica.share
        cpu += replica.cpu_milli
        memory += replica.memory_mib
        if replica.extras:
            add(others, replica.extras[0])
    return {DEVICES: devices, CPU: cpu, MEMORY: memory, **others}


def add(total: Amounts, amounts: Amounts, sign: int = 1) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + sign * amount


@lru_cache(maxsize=4096)
def accounts_of(queue: str, user: str) -> tuple[str, ...]:
    names = lineage(queue)
    return names + tuple(user_account(name, user) for name in names)


class Usage:
    """Always the sum of the replicas that belong to jobs."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.accounts: dict[str, Amounts] = {}
        self.jobs: dict[str, Amounts] = {}
        # By queue and priority, the jobs that hold something and allow preemption.
        self.preemptible: dict[tuple[str, int], set[str]] = {}
        self.preemptible_devices: dict[tuple[str, int], int] = {}

    def change(self, job: Job, amounts: Amounts, sign: int, *, holds_any: bool) -> None:
        for queue in lineage(job.spec.queue):
            if not (before := self._pool.recent.get(queue)) or before.time != self._pool.time:
                self._pool.recent[queue] = Recent(self._pool.time, self.recent(queue))
        self.count(job, amounts, sign, holds_any=holds_any)

    def count(self, job: Job, amounts: Amounts, sign: int, *, holds_any: bool) -> None:
        """As `change`, for a state that is being restored and so already remembers."""
        spec = job.spec
        for account in accounts_of(spec.queue, job.user):
            add(self.accounts.setdefault(account, {}), amounts, sign)
        add(self.jobs.setdefault(job.id, {}), amounts, sign)
        if spec.preemptible:
            kind = (spec.queue, spec.priority)
            self.preemptible.setdefault(kind, set()).add(job.id)
            self.preemptible_devices[kind] = (
                self.preemptible_devices.get(kind, 0) + sign * amounts[DEVICES]
            )
            if not holds_any:
                self.preemptible[kind].remove(job.id)
                if not self.preemptible[kind]:
                    del self.preemptible[kind], self.preemptible_devices[kind]
        if not holds_any:
            del self.jobs[job.id]

    def recent(self, queue: str) -> dict[str, float]:
        """An average of what it has held, in which the past fades by the policy's half-life."""
        pool, held = self._pool, self.accounts.get(queue, {})
        if (before := pool.recent.get(queue)) is None:
            return {}
        half_life = pool.policy.usage_half_life_ms
        x = _LN2 * (pool.time - before.time) / half_life if half_life else 1e9
        # The start of the series of exp, as a library's own may differ between machines.
        kept = 1 / (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))))
        averages = {
            name: held.get(name, 0) + (before.amounts.get(name, 0.0) - held.get(name, 0)) * kept
            for name in sorted(held.keys() | before.amounts.keys())
        }
        return {name: average for name, average in averages.items() if average}
