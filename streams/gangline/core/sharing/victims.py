"""Which running jobs a waiting one is allowed to preempt, and what each would lose."""

from collections.abc import Iterable
from typing import NamedTuple

from gangline.core.records import Job
from gangline.core.reservations.occupancy import is_sheltered
from gangline.core.sharing.quotas import Accounts, charged, entitlements, held
from gangline.core.sharing.spares import borrowers
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model.queues import lineage
from gangline.model.shapes import CPU, DEVICES, Amounts

# More than ten thousand devices do in a hundred days, so that non-production jobs always go first.
_PRODUCTION = 2**62
# A core counts as a thirty-second of a device.
_CORES_PER_DEVICE = 32


class Victim(NamedTuple):
    cost: int
    newest_first: int
    job: Job
    amounts: Amounts
    reclaimed: bool  # for a guarantee, and not for priority
    protected_until: int
    lent: bool = False  # it runs on what a recovering gang needs

    @property
    def leaving(self) -> bool:
        """It is stopping anyway, and has only to be waited for."""
        return not self.cost

    @property
    def size(self) -> int:
        return _size(self.amounts)


def _size(amounts: Amounts) -> int:
    return _CORES_PER_DEVICE * amounts[DEVICES] + amounts[CPU] + 1


def lost_work(state: State, job: Job) -> int:
    """What stopping it now would waste, as its size times a time. It is never 0."""
    spec, unsaved = job.spec, state.pool.time - job.attempts[-1].start
    if spec.checkpoint_ms is not None:
        resumed = max(unsaved - (spec.restart_cost_ms or 0) * (len(job.attempts) > 1), 0)
        unsaved = resumed % spec.checkpoint_ms if spec.checkpoint_ms else 0
    return _size(state.usage.jobs[job.id]) * (unsaved + (spec.restart_cost_ms or 0) + 1)


def may_preempt(state: State, line: Line) -> bool:
    """A quick test that most lines fail."""
    policy = state.pool.policy
    guaranteed = policy.queues and any(
        state.queues.quota(name, "guarantee") for name in lineage(line.queue)
    )
    outranks = any(priority < line.priority for _, priority in state.usage.preemptible)
    return policy.preemption and bool(guaranteed or outranks or line.recovering)


class Claims:
    """What one line may take from others."""

    def __init__(self, state: State, line: Line, promised: Accounts) -> None:
        self._state, self._line = state, line
        self._lineage = lineage(line.queue)
        self._entitled = entitlements(state, line, promised) if state.pool.policy.queues else []
        recovers = line.recovering and state.jobs[line.first]
        self._borrowers = list(borrowers(state, recovers)) if recovers else []
        self.kinds = {
            (queue, priority): reclaims
            for queue, priority in state.usage.preemptible
            if ((reclaims := self._reclaims(queue)) or priority < line.priority)
            and self._borrows(queue, {}, or_equal=False)
        }

    @property
    def devices(self) -> int:
        """The most that preempting could free."""
        usage = self._state.usage
        lent = sum(usage.jobs[job.id][DEVICES] for job in self._borrowers)
        return lent + sum(usage.preemptible_devices[kind] for kind in self.kinds)

    def __bool__(self) -> bool:
        return bool(self.kinds or self._borrowers)

    def victims(self) -> list[Victim]:
        """Cheapest first."""
        state = self._state
        found = {
            job_id: victim
            for kind, reclaims in self.kinds.items()
            for job_id in state.usage.preemptible[kind]
            if (victim := self._victim(state.jobs[job_id], reclaims))
        }
        for job in self._borrowers:
            if victim := self._victim(job, False):
                found[job.id] = victim._replace(protected_until=0, lent=True)
        return sorted(found.values(), key=lambda victim: victim[:2])

    def allowed(self, victims: Iterable[Victim]) -> list[Victim]:
        """In order, those that can go without robbing a queue of its guarantee.

        Reclaiming stops once a queue no longer borrows. Priority may not take a queue below its
        guarantee at all, or the two could undo each other for ever.
        """
        changes: Accounts = {}
        kept = []
        for victim in victims:
            queue, user = victim.job.spec.queue, victim.job.user
            borrowed = self._borrows(queue, changes, or_equal=False)
            charged(changes, queue, user, victim.amounts, -1)
            if victim.leaving or (
                borrowed and (victim.reclaimed or self._borrows(queue, changes, or_equal=True))
            ):
                kept.append(victim)
            else:
                charged(changes, queue, user, victim.amounts)
        return kept

    def _reclaims(self, queue: str) -> bool:
        theirs = lineage(queue)
        return any(
            entitled and name not in theirs
            for name, entitled in zip(self._lineage, self._entitled, strict=False)
        )

    def _borrows(self, queue: str, changes: Accounts, *, or_equal: bool) -> bool:
        """Whether each of its queues that we are not also in is beyond its guarantee."""
        state = self._state
        return all(
            any(
                held(state, name, key, changes) + or_equal > amount
                for key, amount in guarantee.items()
            )
            for name in lineage(queue)
            if name not in self._lineage and (guarantee := state.queues.quota(name, "guarantee"))
        )

    def _victim(self, job: Job, reclaimed: bool) -> Victim | None:
        state, spec = self._state, job.spec
        if (attempt := job.open_attempt) is None or (spec.reservation and is_sheltered(state, job)):
            return None
        victim = Victim(0, -job.serial, job, state.usage.jobs[job.id], reclaimed, 0)
        if attempt.cause is not None:
            return None if state.gangs[job.id].wanted else victim
        cost = lost_work(state, job) + _PRODUCTION * (spec.priority >= 0)
        return victim._replace(
            cost=cost, protected_until=attempt.start + state.pool.policy.min_run_time_ms
        )
