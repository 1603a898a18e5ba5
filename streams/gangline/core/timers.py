"""When the core must next run though no input arrives."""

from collections.abc import Iterator

from sortedcontainers import SortedList

from gangline.core.jobs.gang import Gang
from gangline.core.records import STARTING, Job, Node, Pool

JOB, NODE = "job", "node"


def survivors_deadline(job: Job, gang: Gang) -> int | None:
    """Replicas that run on between attempts are still under the time limit of the last."""
    limit = job.spec.time_limit_ms
    return job.attempts[-1].start + limit if gang.wanted and limit is not None else None


def replacement_deadline(job: Job, gang: Gang, pool: Pool) -> int | None:
    """When survivors stop waiting for a replacement, and the whole gang moves."""
    waits = (job.queued or job.gated) and gang.wanted
    return (job.attempts[-1].end or 0) + pool.policy.replace_timeout_ms + 1 if waits else None


def final_deadline(job: Job) -> int | None:
    span = job.spec.deadline_ms
    return job.attempts[0].start + span if span and job.attempts and not job.outcome else None


def job_deadline(job: Job, gang: Gang, pool: Pool) -> int | None:
    soonest = _attempt_deadline(job, gang, pool)
    if job.spec.deadline_ms is None or (final := final_deadline(job)) is None:
        return soonest
    return final if soonest is None else min(final, soonest)


def _attempt_deadline(job: Job, gang: Gang, pool: Pool) -> int | None:
    attempt = job.open_attempt
    if attempt is None:
        times = [
            job.not_before,
            survivors_deadline(job, gang),
            replacement_deadline(job, gang, pool),
        ]
        return min(filter(None, times), default=None)
    if attempt.cause is not None:
        if gang.stopping:
            return None
        return attempt.pause[1] if attempt.pause else attempt.blame_until
    limit = job.spec.time_limit_ms and job.spec.time_limit_ms - job.spec.lead_ms
    if gang.count[STARTING]:
        timeout = pool.policy.start_timeout_ms
        limit = timeout if limit is None else min(limit, timeout)
    return None if limit is None else attempt.start + limit


class Timers:
    """Deadlines in order. Those of stale records are worked out again when next asked for."""

    def __init__(
        self, pool: Pool, jobs: dict[str, Job], gangs: dict[str, Gang], nodes: dict[str, Node]
    ) -> None:
        self._pool, self._jobs, self._gangs, self._nodes = pool, jobs, gangs, nodes
        self._order: SortedList[tuple[int, str, str]] = SortedList()
        self._deadlines: dict[tuple[str, str], int] = {}
        self.stale_jobs: set[str] = set()
        self.stale_nodes: set[str] = set()

    def next(self) -> int | None:
        self.refresh()
        first, wake = self._order[0][0] if self._order else None, self._pool.wake_at
        if (review := self._pool.review_at) is not None and (wake is None or review < wake):
            wake = review
        return first if wake is None or (first is not None and first < wake) else wake

    def soonest_jobs(self) -> Iterator[str]:
        self.refresh()
        return (name for _, kind, name in self._order if kind == JOB)

    def due(self, now: int) -> list[tuple[int, str, str]]:
        if (first := self.next()) is None or first > now:
            return []
        return list(self._order.irange(maximum=(now + 1, "", "")))

    def refresh(self) -> None:
        # New sets, since one that was once large stays slow to empty.
        if self.stale_jobs:
            stale, self.stale_jobs = self.stale_jobs, set()
            for job_id in stale:
                job = self._jobs.get(job_id)
                self._set(
                    (JOB, job_id),
                    job_deadline(job, self._gangs[job_id], self._pool) if job else None,
                )
        if self.stale_nodes:
            stale, self.stale_nodes = self.stale_nodes, set()
            for name in stale:
                self._set((NODE, name), self._nodes[name].deadline)

    def _set(self, key: tuple[str, str], deadline: int | None) -> None:
        if (before := self._deadlines.get(key)) == deadline:
            return
        if before is not None:
            del self._deadlines[key]
            self._order.remove((before, *key))
        if deadline is not None:
            self._deadlines[key] = deadline
            self._order.add((deadline, *key))
