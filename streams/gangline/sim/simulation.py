"""One run of a workload, watched by the checker and summed up."""

import gc
from collections.abc import Callable

from gangline.core.state import State
from gangline.model import workload as w
from gangline.model.commands import Command
from gangline.model.events import Event
from gangline.model.journal import Input
from gangline.sim.accounts import Accounts
from gangline.sim.applications import Applications
from gangline.sim.checker import Checker, Violation
from gangline.sim.outcome import Outcome, add_reservations, conclude, is_whole
from gangline.sim.stage import Costs, Stage
from gangline.sim.world import World


def spare_the_collector() -> None:
    """A long run keeps millions of objects, and a full collection would walk them all."""
    gc.set_threshold(100_000, 50, 1_000_000)


class Witness:
    """Keeps the accounts of a stage, whichever control plane it is played against."""

    def __init__(
        self, stage: Stage, workload: w.Workload, state: State, checker: Checker, origin: int = 0
    ) -> None:
        self.stage, self.checker = stage, checker
        self.accounts = Accounts(state, origin)
        self.speed = 1.0
        self._useful: dict[str, int] = {}
        stage.notes += workload.notes
        stage.load(workload)
        self.applications = Applications(stage, workload)

    def observe(self, events: list[Event]) -> None:
        self.checker.observe(self.accounts.state.pool.time, events)
        for job in self.accounts.observe(events):
            if run := self.stage.ended.get(job.id):
                kept = run.progress.kept(self.stage.agenda.now, whole=is_whole(job))
                self._useful[job.id] = round(kept / self.speed)

    def outcome(self, label: str, end: int | None) -> Outcome:
        stage, state = self.stage, self.accounts.state
        for job_id, run in stage.runs.items():
            if job := state.jobs.get(job_id):
                kept = run.progress.kept(stage.agenda.now, whole=is_whole(job))
                self._useful[job_id] = round(kept / self.speed)
        violations = self.checker.violations + [Violation(*each) for each in stage.site.collisions]
        outcome = conclude(label, self.accounts, self._useful, end, violations)
        add_reservations(outcome, self.accounts, stage.bookings, self.checker.plan.ready)
        outcome.applications, outcome.notes = self.applications.rows, stage.notes
        return outcome


class Simulation:
    def __init__(self, workload: w.Workload, costs: Costs) -> None:
        self._until = workload.until_ms
        # When a cluster is being filled, what counts is how full it ends up.
        self._fills = bool(workload.jobs) and all(job.impatient for job in workload.jobs)
        self.world = World(Stage(costs))
        self.witness = Witness(self.world.stage, workload, self.world.state, Checker())
        self.world.observers.append(self._observe)

    def _observe(self, inputs: list[Input], events: list[Event], commands: list[Command]) -> None:
        self.witness.observe(events)

    def run(self, label: str = "", progress: Callable[[], None] | None = None) -> Outcome:
        world, runs = self.world, self.world.stage.runs
        if world.run(self._until, progress):
            self.witness.checker.at_rest(lambda job: runs[job].job.runs_for_ms is None)
        still_going = self._until is not None or world.state.jobs or not self.witness.accounts.jobs
        outcome = self.witness.outcome(label, world.now if still_going else None)
        if self._fills:
            held, installed = self.witness.accounts.held, self.witness.accounts.installed
            outcome.summary["allocation"] = round(held.devices / max(installed.devices, 1), 6)
        outcome.summary["steps"], outcome.deciding_s = world.steps, world.deciding_s
        return outcome
