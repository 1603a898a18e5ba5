"""Play a workload: machines, arrivals and happenings. The control plane is someone else's."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from gangline.model import events as e
from gangline.model import requests as r
from gangline.model import workload as w
from gangline.model.commands import Start
from gangline.model.jobs import After, JobSpec, Outcome
from gangline.model.units import MINUTE
from gangline.sim.agenda import AFTERMATH, MACHINES, REPORTS, Agenda
from gangline.sim.bookings import Bookings
from gangline.sim.machine import Machine, Site
from gangline.sim.runs import Run

OPERATOR = "operator"


class Costs:
    """For jobs that do not state their own."""

    def __init__(self, checkpoint_ms: int = 30 * MINUTE, restart_ms: int = 0) -> None:
        self.checkpoint_ms, self.restart_ms = checkpoint_ms, restart_ms

    def fill_in(self, job: w.SimJob) -> w.SimJob:
        spec = job.spec
        checkpoint = self.checkpoint_ms if spec.checkpoint_ms is None else spec.checkpoint_ms
        restart = self.restart_ms if spec.restart_cost_ms is None else spec.restart_cost_ms
        return replace(job, spec=replace(spec, checkpoint_ms=checkpoint, restart_cost_ms=restart))


class Stage:
    def __init__(self, costs: Costs, tag: str = "sim", pool: int = 0) -> None:
        self.agenda = Agenda()
        self.site = Site(self.agenda, self._run_of, tag, pool)
        self.machines: dict[str, Machine] = {}
        self.requests: list[r.JobRequest | r.AdminRequest] = []
        self.runs: dict[str, Run] = {}  # by job id
        self.notes: list[str] = []
        self.bookings = Bookings()
        self._costs = costs
        self._impatient: dict[str, Run] = {}
        self._asked: dict[str, Run] = {}  # by request id
        self._names_asked: Counter[str] = Counter()
        self._latest: dict[str, Run] = {}  # of the active jobs, by name
        self._outcomes: dict[str, tuple[str, Outcome]] = {}  # by name, with the job's id
        self.ended: dict[str, Run] = {}  # in the latest step

    def load(self, workload: w.Workload) -> None:
        for node in workload.nodes:
            self.happen(w.Join(0, node))
        if workload.policy:
            self.happen(w.PolicyChange(0, workload.policy))
        for happening in workload.happenings:
            self.agenda.add(happening.at_ms, _stage_of(happening), self.happen, happening)
        # One at a time, so that the agenda stays as small as what is going on.
        self._arrive(iter(sorted(workload.jobs, key=lambda job: job.at_ms)), None)

    def submit(self, job: w.SimJob) -> Run:
        job, request = self._costs.fill_in(job), self.site.fresh_id()
        run = self._asked[request] = Run(self.agenda, job)
        self._names_asked[job.spec.name] += 1
        self.requests.append(r.SubmitJob(request, job.user, self._with_outcomes(job.spec)))
        if job.cancelled_at_ms is not None:
            self.agenda.add(job.cancelled_at_ms, AFTERMATH, self.cancel, run)
        return run

    def _with_outcomes(self, spec: JobSpec) -> JobSpec:
        """As the API does, since the core forgets jobs that have ended."""
        if not spec.after:
            return spec
        after = list(spec.after)
        for place, each in enumerate(after):
            if each.job in self._outcomes and not (
                each.job in self._latest or self._names_asked[each.job]
            ):
                job_id, outcome = self._outcomes[each.job]
                after[place] = After(job_id, each.when, outcome)
        return replace(spec, after=after)

    def cancel(self, run: Run) -> None:
        if run.id is None:
            run.unwanted = True
        elif run.id in self.runs:
            self.requests.append(r.CancelJob(self.site.fresh_id(), OPERATOR, run.id))

    def run_for(self, request: r.SubmitJob) -> Run:
        return self._asked[request.request]

    def call_off(self) -> None:
        """Cancel every job and reservation that was asked for here, and clear every fault."""
        for name in sorted(self.bookings.held):
            self.happen(w.Unreserve(self.agenda.now, name, OPERATOR, admin=True))
        for run in [*self._asked.values(), *self.runs.values()]:
            run.on_end = None
            self.cancel(run)
        for machine in self.machines.values():
            self.site.faults += machine.recoveries()

    @property
    def busy(self) -> bool:
        """Whether any job that was submitted here has yet to end."""
        return bool(self._asked) or any(run.id for run in self.runs.values())

    def observe(self, events: list[e.Event]) -> None:
        """Must see a step's events before any machine is given that step's commands."""
        self.ended = {}
        bookings = self.bookings.observe(events)
        for event in events:
            if type(event) is e.RequestAnswered:
                if event.request not in bookings:
                    self._answered(event)
            elif type(event) is e.PolicyChanged:
                self.site.tables = event.policy.faults
            elif type(event) is e.GangPlaced:
                self._impatient.pop(event.job, None)
            elif type(event) is e.JobSubmitted and event.membership:
                if (array := self.runs.get(event.membership.array)) and array.id:
                    run = Run(self.agenda, replace(array.job, spec=event.spec))
                    self.runs[event.job] = self._latest[event.spec.name] = run
                    run.id = event.job
            elif type(event) is e.JobEnding and (known := self.runs.get(event.job)):
                self._outcomes[known.job.spec.name] = (event.job, event.outcome)
            elif type(event) is e.JobEnded and event.job in self.runs:
                self._end(event.job, self.runs.pop(event.job))
        while self._impatient:
            self.cancel(self._impatient.popitem()[1])

    def _answered(self, answer: e.RequestAnswered) -> None:
        if answer.job and (run := self._asked.pop(answer.request, None)):
            run.id = answer.job
            self._names_asked[run.job.spec.name] -= 1
            if answer.refusal:
                self._outcomes[run.job.spec.name] = (answer.job, Outcome.REJECTED)
                self._end(answer.job, run)
                return
            self.runs[answer.job] = self._latest[run.job.spec.name] = run
            if run.unwanted:
                self.cancel(run)
            elif run.job.impatient:
                self._impatient[answer.job] = run
        elif (
            answer.refusal
            and answer.request.startswith(self.site.tag)
            and (not answer.job or answer.job in self.runs)
        ):
            self._note(f"a request was refused: {answer.refusal}")

    def _end(self, job_id: str, run: Run) -> None:
        self.ended[job_id] = run
        if self._latest.get(run.job.spec.name) is run:
            del self._latest[run.job.spec.name]
        if run.on_end:
            run.on_end()

    def happen(self, what: w.Happening) -> None:
        ask, request = self.requests.append, self.site.fresh_id()
        match what:
            case w.Join(node=node) if node.name in self.machines:
                self.machines[node.name].equip(node)
            case w.Join(node=node):
                self.machines[node.name] = Machine(self.site, node)
            case w.Fault() | w.Outage() if what.node not in self.machines:
                self._note(f"{what.node} has not joined, so nothing befell it")
            case w.Fault():
                self.machines[what.node].suffer(what)
            case w.Outage():
                self._outage(self.machines[what.node], what)
            case w.Reset():
                ask(r.ResetDevice(request, OPERATOR, what.node, what.device))
            case w.Release():
                ask(r.Release(request, OPERATOR, what.node, what.device))
            case w.ServiceChange():
                ask(
                    r.SetService(
                        request, OPERATOR, what.node, what.service, what.reason, what.deadline_ms
                    )
                )
            case w.PolicyChange():
                self.site.tables = what.policy.faults
                ask(r.ApplyPolicy(request, OPERATOR, what.policy))
            case w.Reserve() | w.Rebook() | w.Unreserve():
                ask(self.bookings.request(request, what))
            case w.Confirmation():
                ask(r.ConfirmOutage(request, OPERATOR))
            case w.Crash() | w.Cancel() | w.Update() | w.Requeue() if what.job not in self._latest:
                self._note(f"no job named {what.job} was active")
            case w.Cancel():
                self.cancel(self._latest[what.job])
            case w.Update():
                changes = (what.time_limit_ms, what.priority, what.queue, what.held)
                ask(r.UpdateJob(request, OPERATOR, self._latest[what.job].id or "", *changes))
            case w.Requeue():
                ask(r.RequeueJob(request, OPERATOR, self._latest[what.job].id or ""))
            case w.Crash():
                if not self._latest[what.job].crash(what.replica, what.exit_code):
                    self._note(
                        f"replica {what.replica} of {what.job} was not running, so did not crash"
                    )

    def _arrive(self, later: Iterator[w.SimJob], job: w.SimJob | None) -> None:
        if job:
            self.submit(job)
        if following := next(later, None):
            self.agenda.add(following.at_ms, REPORTS, self._arrive, later, following)

    def _outage(self, machine: Machine, outage: w.Outage) -> None:
        machine.go_down(reboot=outage.reboot)
        if outage.lasts_ms is not None:
            back = self.agenda.now + outage.lasts_ms
            self.agenda.add(back, MACHINES, lambda: machine.come_back(reboot=outage.reboot))

    def _run_of(self, start: Start) -> Run:
        """On a live cluster someone else's job may land here. It never ends by itself."""
        if start.job not in self.runs:
            self.runs[start.job] = Run(
                self.agenda, w.SimJob(w.gang_spec(start.name, start.replicas))
            )
        return self.runs[start.job]

    def _note(self, what: str) -> None:
        self.notes.append(f"at {self.agenda.now / 1000:.15g} s {what}")


def _stage_of(happening: w.Happening) -> int:
    if isinstance(happening, w.Fault | w.Outage | w.Join):
        return MACHINES
    return AFTERMATH if isinstance(happening, w.JobHappening | w.Reset | w.Release) else REPORTS
