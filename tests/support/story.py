"""Scenarios through the production core, monitor logic and agent ledger, in virtual time."""

from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.node_rows import node_row
from gangline.core.queue_rows import why
from gangline.core.reservations.rows import reservation_row
from gangline.core.rows import job_rows, replica_rows
from gangline.core.state import Changes
from gangline.core.step import step
from gangline.formats.documents import parse_documents
from gangline.formats.scenario import parse_scenario
from gangline.model.units import parse_duration
from gangline.processors import snapshots
from gangline.sim.checker import Checker
from gangline.sim.stage import Costs, Stage
from gangline.sim.world import World
from gangline.wire.journal import Cursor


def workload_of(text):
    return parse_scenario(parse_documents(text.encode(), "story")[0], "story", [])


class Story:
    """Besides the checker, every step is decided a second time from a stored copy of the state."""

    def __init__(self, scenario):
        self.workload = workload_of(scenario) if isinstance(scenario, str) else scenario
        stage = Stage(Costs())
        stage.load(self.workload)
        self.world, self.checker = World(stage), Checker()
        self.state = self.world.state
        self.state.changes = Changes()
        self.commands, self.events = [], []
        self._stored = snapshots.pack(self.state, Cursor())
        self.world.observers.append(self._observe)

    def _observe(self, inputs, events, commands):
        twin, _ = snapshots.unpack(self._stored)
        again = step(twin, self.world.now, inputs)
        gangs = dict.fromkeys(gangs_to_publish(twin, again), twin.pool.step)
        assert issue_commands(twin, again, gangs) == commands
        assert again == events
        self._stored = snapshots.pack(self.state, Cursor())
        self.checker.observe(self.world.now, events)
        self.commands += [(self.world.now / 1000, command) for command in commands]
        self.events += events

    def run(self, until=None):
        if self.world.run(parse_duration(until) if until else self.workload.until_ms):
            runs = self.world.stage.runs
            self.checker.at_rest(lambda job: runs[job].job.runs_for_ms is None)
        assert self.checker.violations == []
        assert self.world.stage.site.collisions == []
        return self

    def jobs(self, name=None):
        row = job_rows(self.state)
        jobs = [job for job in self.state.changes.jobs.values() if name in (None, job.spec.name)]
        return [row(job) for job in jobs]

    def job(self, name):
        (row,) = self.jobs(name)
        return row

    def reservation(self, name):
        """Its row, or the reason for which it was refused."""
        for answer in self.world.stage.bookings.answers:
            if not isinstance(answer, str) and answer[0].spec.name == name:
                return answer[1]
        return reservation_row(self.state, self.state.calendar.named(name), self.world.now)

    def node(self, name):
        return node_row(self.state, self.state.nodes[name])

    def history(self, name):
        return [(each.start, each.end, each.cause) for each in self.job(name).attempts]

    def causes(self, name):
        return [each.cause for each in self.job(name).attempts]

    def starts(self):
        return {job.name: job.attempts[0].start for job in self.jobs() if job.attempts}

    def record(self, name):
        return next(job for job in self.state.changes.jobs.values() if job.spec.name == name)

    def placement(self, name):
        """Each rank's node and devices, in the latest attempt."""
        job = self.record(name)
        rows = replica_rows(job, len(job.attempts) - 1) if job.attempts else []
        return [(each.node, each.devices) for each in rows]

    def nodes_of(self, name):
        return [node for node, _ in self.placement(name)]

    def why(self, name):
        return why(self.state, self.record(name), self.world.now)

    def stops(self, node):
        return [
            (time, stop.launch, stop.grace_ms)
            for time, command in self.commands
            if command.node == node
            for stop in command.stop
        ]
