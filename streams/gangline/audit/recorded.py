"""Turn one pool's recorded history into a workload, and sum up what really happened.

The journal does not say how much work a job had. That is worked back from its attempts, with the
simulator's own rules for checkpoints and restarts.
"""

from collections.abc import Iterable
from statistics import median_low

from msgspec.structs import replace

from gangline.audit.bookings import RecordedBookings
from gangline.audit.happenings import Happenings
from gangline.audit.source import Step
from gangline.audit.troubles import Troubles
from gangline.core.records import Job, Pool
from gangline.core.state import State
from gangline.model import events as e
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.jobs import Cause
from gangline.model.jobs import Outcome as JobOutcome
from gangline.model.units import plural
from gangline.sim.accounts import Accounts
from gangline.sim.checker import Checker
from gangline.sim.outcome import Outcome, add_reservations, conclude, is_whole
from gangline.sim.progress import Progress
from gangline.sim.stage import Costs


class Recorded:
    def __init__(self, steps: Iterable[Step], pool: int, costs: Costs) -> None:
        self._costs, self._state, self._checker = costs, State(Pool(pool)), Checker()
        self._cancelled: dict[str, int] = {}
        self._useful: dict[str, int] = {}
        # When each job that was kept back at first joined its queue.
        self._let_in: dict[str, int | None] = {}
        self._requeues: list[w.Happening] = []
        started = False
        for step in (each for each in steps if each.pool == pool):
            if not started:
                started, self._origin = True, step.time
                self._accounts = Accounts(self._state, step.time)
                self._happenings = Happenings(step.time)
                self._bookings = RecordedBookings(self._state, step.time)
                self._troubles = Troubles(self._state, step.time, self._happenings)
            self._troubles.take(step)
            self._note_orders(step)
            step.apply(self._state)
            self._note_gates(step)
            self._checker.observe(step.time, step.events)
            self._accounts.observe(step.events)
            self._happenings.take(step)
            self._bookings.take(step)
        if not started:
            raise Refused(f"the journal has no step of pool {pool}")
        self._end = self._state.pool.time - self._origin
        self.workload = self._workload()
        end = self._state.pool.time if self._state.jobs or not self._accounts.jobs else None
        self.outcome: Outcome = conclude(
            "recorded", self._accounts, self._useful, end, self._checker.violations
        )
        add_reservations(
            self.outcome, self._accounts, self._bookings.answered, self._checker.plan.ready
        )

    def _note_orders(self, step: Step) -> None:
        """Before the step is applied, which may end the job."""
        now = step.time - self._origin
        for event in step.events:
            if isinstance(event, e.AttemptBlamed) and event.cause is Cause.REQUEUED:
                self._requeues.append(w.Requeue(now, self._state.jobs[event.job].spec.name))
            elif isinstance(event, e.JobEnding) and event.outcome is JobOutcome.CANCELLED:
                self._cancelled[event.job] = now

    def _note_gates(self, step: Step) -> None:
        for event in step.events:
            if isinstance(event, e.JobSubmitted):
                spec = event.spec
                if spec.held or spec.after or spec.scaling or spec.array or event.membership:
                    self._let_in[event.job] = None
            if isinstance(event, e.JobEvent) and self._let_in.get(event.job, 0) is None:
                job = self._state.jobs.get(event.job)
                if job and not job.gated:
                    self._let_in[event.job] = step.time

    def _workload(self) -> w.Workload:
        recorded = [
            job
            for job in self._accounts.jobs.values()
            if job.outcome is not JobOutcome.REJECTED and self._let_in.get(job.id, 0) is not None
        ]
        for job in recorded:
            self._troubles.find_dead_nodes(job)
        workload = w.Workload(jobs=[self._job(job) for job in recorded])
        workload.happenings = sorted(
            [*self._happenings.found, *self._bookings.found, *self._requeues],
            key=lambda each: each.at_ms,
        )
        if self._let_in:
            workload.notes.append(
                "jobs that were held, waited for others or belong to arrays are played as plain"
                " jobs, from when they joined their queues"
            )
        if (
            self._state.jobs
            or any(
                not isinstance(each, w.Unreserve) and each.spec.period_ms
                for each in self._bookings.found
            )
            or self._state.calendar.open
        ):
            workload.until_ms = self._end
        if self._state.jobs:
            unfinished = plural(len(self._state.jobs), "job")
            workload.notes.append(
                f"{unfinished} had not ended, so both sides stop where the journal does"
            )
        return workload

    def _job(self, job: Job) -> w.SimJob:
        spec = replace(job.spec, held=False, after=[], scaling=None)
        queued = self._let_in.get(job.id) or job.submitted
        played = self._costs.fill_in(w.SimJob(spec, queued - self._origin, user=job.user))
        progress, bugs, stopping = Progress(played.spec), [], []
        work = 0
        for number, attempt in enumerate(job.attempts):
            trouble = self._troubles.of(job, number)
            halted = self._troubles.halted(job, number)
            if attempt.running_at is not None:
                began = attempt.running_at - self._origin
                progress.resume(began, number, attempt.size)
                if attempt.warned:
                    progress.save(max(halted, began))
                progress.pause(max(halted, began))
                work = max(work, progress.done)
            stopping += self._troubles.times_to_stop(job, number, halted)
            if trouble and attempt.cause is Cause.ERROR:
                bugs.append(w.Bug(progress.ran, *(trouble.crash or (0, 1))))
        succeeded = job.outcome is JobOutcome.SUCCEEDED
        self._useful[job.id] = progress.kept(0, whole=is_whole(job))
        return replace(
            played,
            runs_for_ms=(progress.done or work) if succeeded else None,
            stops_in_ms=median_low(stopping or [0]),
            fails_to_start=bool(bugs) and all(each.running_at is None for each in job.attempts),
            bugs=tuple(bugs),
            cancelled_at_ms=self._cancelled.get(job.id),
        )
