"""Turn one pool's recorded history into a workload, and sum up what really happened.

The journal does not say how much work a job had. That is worked back from its attempts, with the
simulator's own rules for checkpoints and restarts.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median_low

from msgspec.structs import replace

from gangline.audit.bookings import RecordedBookings
from gangline.audit.happenings import Happenings
from gangline.audit.source import Step
from gangline.core.records import Attempt, Job, Pool
from gangline.core.rows import replica_rows
from gangline.core.state import State
from gangline.model import events as e
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.jobs import Cause, Restart
from gangline.model.jobs import Outcome as JobOutcome
from gangline.model.units import plural
from gangline.sim.accounts import Accounts
from gangline.sim.checker import Checker
from gangline.sim.outcome import Outcome, add_reservations, conclude, is_whole
from gangline.sim.progress import Progress
from gangline.sim.stage import Costs


@dataclass(slots=True)
class _Trouble:
    """How an attempt that did not finish came apart. Times count from the origin."""

    began: int
    # The first exit, if it was what showed the trouble: its rank and code.
    crash: tuple[int, int] | None = None
    # When each node reported the exit of any other replica.
    exits: dict[str, int] = field(default_factory=dict)


class Recorded:
    def __init__(self, steps: Iterable[Step], pool: int, costs: Costs) -> None:
        self._costs, self._state, self._checker = costs, State(Pool(pool)), Checker()
        self._troubles: dict[tuple[str, int], _Trouble] = {}
        self._cancelled: dict[str, int] = {}
        self._useful: dict[str, int] = {}
        # When each job that was kept back at first joined its queue, and who was asked to leave.
        self._let_in: dict[str, int | None] = {}
        self._requeues: list[w.Happening] = []
        started = False
        for step in (each for each in steps if each.pool == pool):
            if not started:
                started, self._origin = True, step.time
                self._accounts = Accounts(self._state, step.time)
                self._happenings = Happenings(step.time)
                self._bookings = RecordedBookings(self._state, step.time)
            self._note_troubles(step)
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

    def _note_troubles(self, step: Step) -> None:
        """Before the step is applied, while each event still belongs to the open attempt."""
        now, jobs, exits = step.time - self._origin, self._state.jobs, {}
        for event in step.events:
            if isinstance(event, e.ReplicaEnded) and event.exit_code is not None:
                job_id, _, rank = event.launch.partition(".")
                if job_id in jobs and self._holds(job_id, event.node, event.launch):
                    if trouble := self._troubles.get((job_id, len(jobs[job_id].attempts) - 1)):
                        trouble.exits[event.node] = now
                    exits[job_id] = (int(rank.rpartition(".")[2]), event.exit_code)
            elif isinstance(event, e.AttemptBlamed):
                if event.cause is Cause.REQUEUED:
                    self._requeues.append(w.Requeue(now, jobs[event.job].spec.name))
                key = (event.job, len(jobs[event.job].attempts) - 1)
                crash = exits.get(event.job) if event.cause is Cause.ERROR else None
                self._troubles.setdefault(key, _Trouble(now, crash))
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

    def _holds(self, job_id: str, node: str, launch: str) -> bool:
        replica = self._state.nodes[node].replicas.get(launch)
        return replica is not None and self._state.gangs[job_id].ranks.get(replica.rank) is replica

    def _workload(self) -> w.Workload:
        recorded = [
            job
            for job in self._accounts.jobs.values()
            if job.outcome is not JobOutcome.REJECTED and self._let_in.get(job.id, 0) is not None
        ]
        for job in recorded:
            self._find_dead_nodes(job)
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

    def _outages_in(self, job: Job, number: int) -> list[int]:
        attempt, outages = job.attempts[number], self._happenings.outages
        if not outages:
            return []
        first = attempt.start - self._origin
        last = self._end if attempt.end is None else attempt.end - self._origin
        nodes = {replica.node: None for replica in replica_rows(job, number)}
        places = [place for node in nodes for place in outages.get(node, ())]
        spans = {place: self._happenings.outage(place) for place in places}
        # One of no length at the very start is what ended the attempt before.
        return [
            place
            for place, outage in spans.items()
            if first + (outage.lasts_ms == 0) <= outage.at_ms <= last
        ]

    def _find_dead_nodes(self, job: Job) -> None:
        """Peers' errors show that a node had died, where its silence alone does not."""
        for number, attempt in enumerate(job.attempts):
            trouble = self._troubles.get((job.id, number))
            if trouble and trouble.crash and attempt.cause is Cause.NODE_LOST:
                for place in self._outages_in(job, number):
                    outage = self._happenings.outage(place)
                    if outage.lasts_ms is None:
                        self._happenings.found[place] = replace(outage, reboot=True)

    def _job(self, job: Job) -> w.SimJob:
        spec = replace(job.spec, held=False, after=[], scaling=None)
        queued = self._let_in.get(job.id) or job.submitted
        played = self._costs.fill_in(w.SimJob(spec, queued - self._origin, user=job.user))
        progress, bugs, stopping = Progress(played.spec), [], []
        work = 0
        for number, attempt in enumerate(job.attempts):
            trouble = self._troubles.get((job.id, number))
            halted = self._halted(job, number, attempt)
            if attempt.running_at is not None:
                began = attempt.running_at - self._origin
                progress.resume(began, number, attempt.size)
                if attempt.warned:
                    progress.save(max(halted, began))
                progress.pause(max(halted, began))
                work = max(work, progress.done)
            # Where peers survive, they are stopped later or not at all.
            if trouble and (job.spec.restart is Restart.GANG or attempt.cause is not Cause.ERROR):
                stopping += self._times_to_stop(trouble, halted)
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

    def _times_to_stop(self, trouble: _Trouble, halted: int) -> list[int]:
        """A node that was cut off reported its exits late, so those say nothing of the job."""

        def delayed(node: str, time: int) -> bool:
            outages = map(self._happenings.outage, self._happenings.outages.get(node, ()))
            return any(
                each.at_ms <= time and halted <= each.at_ms + (each.lasts_ms or 0)
                for each in outages
            )

        times = [time for node, time in trouble.exits.items() if not delayed(node, time)]
        # Errors that followed a node's death were its peers stopping.
        if trouble.crash and trouble.began > halted and not trouble.exits:
            times.append(trouble.began)
        return [time - halted for time in times]

    def _halted(self, job: Job, number: int, attempt: Attempt) -> int:
        """When the attempt stopped making progress."""
        if (trouble := self._troubles.get((job.id, number))) is None:
            return self._end if attempt.end is None else attempt.end - self._origin
        outages = map(self._happenings.outage, self._outages_in(job, number))
        return min([trouble.began, *(each.at_ms for each in outages if each.reboot)])
