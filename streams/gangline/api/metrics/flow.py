"""What happens in a pool, counted from its journal as the API folds it."""

from collections.abc import Callable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram

from gangline.core.records import Job
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.jobs import Cause, Outcome
from gangline.model.journal import JournalRecord

_STEP_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_RESTART_S = (0.1, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_WAIT_S = (0.1, 1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86_400, 3 * 86_400, 7 * 86_400)
_MISHAPS = (Cause.FAULT, Cause.NODE_LOST)


class FlowMetrics:
    """Shared by all pools."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"gangline_{name}", about, ["pool", *labels], registry=registry)

        def spread(name: str, about: str, bounds: tuple[float, ...], *labels: str) -> Histogram:
            name = f"gangline_{name}_seconds"
            return Histogram(name, about, ["pool", *labels], registry=registry, buckets=bounds)

        self.step = spread("step", "From a step's start until Kafka has its record.", _STEP_S)
        self.wait = spread("queue_wait", "From joining a queue to starting.", _WAIT_S, "queue")
        self.restart = spread(
            "fault_to_restart",
            "From a fault or a lost node until the job is placed, or running, again.",
            _RESTART_S,
            "cause",
            "until",
        )
        self.events = counter("events", "Events in the journal.")
        self.attempts = counter("attempts_ended", "Attempts that ended.", "cause")
        self.jobs = counter("jobs_ended", "Jobs that ended.", "outcome")
        self.repairs = counter("repairs", "Resets and reboots that ended.", "result")
        self.gaps = counter("gaps", "Times that a part was away or changed hands.", "part")


class Flow:
    def __init__(self, metrics: FlowMetrics, pool: int) -> None:
        """Every series is there from the start, so that its first count shows as an increase."""
        self._metrics, self._pool = metrics, pool
        self._step, self._events = metrics.step.labels(pool), metrics.events.labels(pool)
        self._attempts = {each: metrics.attempts.labels(pool, each.label) for each in Cause}
        self._jobs = {each: metrics.jobs.labels(pool, each.value) for each in Outcome}
        self._repairs = {each: metrics.repairs.labels(pool, each) for each in ("done", "failed")}
        self._gaps = {each: metrics.gaps.labels(pool, each) for each in ("monitor", "decider")}
        self._restarts = {
            (cause, until): metrics.restart.labels(pool, cause.label, until)
            for cause in _MISHAPS
            for until in ("placed", "running")
        }
        self._waits: dict[str, Histogram] = {}
        # Each of these forgets a job when it ends.
        self._held: set[str] = set()
        self._let_in: dict[str, int] = {}
        self._down_since: dict[str, int] = {}
        self._restarting: dict[str, Cause] = {}
        self._handlers: dict[type, Callable[[State, Any], None]] = {
            e.JobSubmitted: self._submitted,
            e.JobUpdated: self._updated,
            e.DependencyMet: self._admitted,
            e.TurnCame: self._admitted,
            e.AttemptBlamed: self._blamed,
            e.GangPlaced: self._placed,
            e.JobEnded: self._ended,
            e.JobRejected: lambda *_: self._jobs[Outcome.REJECTED].inc(),
            e.AttemptEnded: lambda _, event: self._attempts[event.cause].inc(),
            e.GapNoticed: lambda _, event: self._gaps[event.part].inc(),
            e.RepairEnded: lambda _, end: self._repairs["failed" if end.error else "done"].inc(),
        }

    def observe(self, state: State, record: JournalRecord, written: int) -> None:
        """The record has been folded into the state. `written` is the broker's time."""
        self._events.inc(len(record.events))
        for event in record.events:
            if handle := self._handlers.get(type(event)):
                handle(state, event)
        if record.last:
            self._step.observe(max(written - record.time, 0) / 1000)
            for job in list(self._restarting):
                self._see_if_running(state.jobs[job])

    def waits_of(self, queue: str) -> Histogram:
        if queue not in self._waits:
            self._waits[queue] = self._metrics.wait.labels(self._pool, queue)
        return self._waits[queue]

    def queued_since(self, job: Job) -> int:
        """Time spent held, or waiting for other jobs, is no wait in a queue."""
        ended = job.attempts[-1].end if job.attempts else None
        return max(self._let_in.get(job.id, job.submitted), ended or 0)

    def _submitted(self, state: State, event: e.JobSubmitted) -> None:
        if event.spec.held:
            self._held.add(event.job)

    def _updated(self, state: State, event: e.JobUpdated) -> None:
        if event.held:
            self._held.add(event.job)
        elif event.job in self._held:
            self._held.remove(event.job)
            self._admitted(state, event)

    def _admitted(self, state: State, event: e.JobEvent) -> None:
        self._let_in[event.job] = state.pool.time

    def _blamed(self, state: State, event: e.AttemptBlamed) -> None:
        """Whatever the cause, since an error may turn out to have been a fault."""
        self._down_since.setdefault(event.job, state.pool.time)

    def _placed(self, state: State, event: e.GangPlaced) -> None:
        if (job := state.jobs.get(event.job)) is None:
            return
        now = state.pool.time
        if len(job.attempts) == 1:
            self.waits_of(job.spec.queue).observe((now - self.queued_since(job)) / 1000)
        elif job.id in self._down_since and job.id not in self._restarting:
            if (cause := job.attempts[-2].cause) in _MISHAPS:
                self._restarts[cause, "placed"].observe((now - self._down_since[job.id]) / 1000)
                self._restarting[job.id] = cause
            else:
                del self._down_since[job.id]

    def _see_if_running(self, job: Job) -> None:
        if (running_at := job.attempts[-1].running_at) is not None:
            cause, since = self._restarting.pop(job.id), self._down_since.pop(job.id)
            self._restarts[cause, "running"].observe((running_at - since) / 1000)

    def _ended(self, state: State, event: e.JobEnded) -> None:
        if ending := state.endings.get(event.job):
            self._jobs[ending.outcome].inc()
        self._held.discard(event.job)
        for table in (self._let_in, self._down_since, self._restarting):
            table.pop(event.job, None)
