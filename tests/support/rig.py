"""The core, fed by hand, for orders of events that no well-behaved node would produce."""

from itertools import count

from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.node_rows import node_row
from gangline.core.records import Pool
from gangline.core.rows import job_rows
from gangline.core.state import Changes, State
from gangline.core.step import step
from gangline.model.faults import FaultTally
from gangline.model.jobs import JobSpec, Role
from gangline.model.nodes import (
    Device,
    Heartbeat,
    NodeReport,
    Registration,
    ReplicaState,
    ReplicaStatus,
)
from gangline.model.programs import Program
from gangline.model.requests import CancelJob, SubmitJob
from gangline.sim.checker import Checker

OFFER = Registration("host", 96_000, 1 << 20, [Device(index) for index in range(8)])


def spec(name="a", replicas=1, devices=8, **more):
    return JobSpec(name, [Role("main", Program(["train"]), replicas, devices=devices)], **more)


def beat(node, *replicas, boot="boot", session="s1", counter=1, offer=OFFER, **more):
    return Heartbeat(node, boot, session, counter, offer, replicas=list(replicas), **more)


def running(launch, devices=()):
    return ReplicaStatus(launch, ReplicaState.RUNNING, list(devices))


def exited(launch, code):
    return ReplicaStatus(launch, ReplicaState.EXITED, [], code)


def tally(device, code="xid-79", count=1, cleared=0):
    return FaultTally(device, code, count, cleared, count > cleared, 0, 0)


class Rig:
    def __init__(self, nodes=0):
        self.state, self.checker = State(Pool(0)), Checker()
        self.state.changes = Changes()
        self.now, self.events, self.gangs = 0, [], {}
        self._serial = count(1)
        self.step(*(self.report(beat(f"n{index}")) for index in range(nodes)))

    def step(self, *inputs, at=None):
        """Returns the commands by node. `at` is in seconds."""
        self.now = self.now if at is None else int(1000 * at)
        self.events = step(self.state, self.now, inputs)
        self.gangs = gangs_to_publish(self.state, self.events)
        commands = issue_commands(self.state, self.events, dict.fromkeys(self.gangs, 77))
        self.checker.observe(self.now, self.events)
        assert self.checker.violations == []
        assert len({command.node for command in commands}) == len(commands)
        return {command.node: command for command in commands}

    def report(self, heartbeat, epoch=1, as_of=0, **more):
        return NodeReport(epoch, next(self._serial), as_of, heartbeat, **more)

    def says(self, node, *replicas, faults=(), **more):
        """A report from a node that has applied every command so far."""
        more.setdefault("last_command", self.state.nodes[node].sequence)
        return self.report(beat(node, *replicas, **more), faults=list(faults))

    def submit(self, job):
        return SubmitJob(f"r{next(self._serial)}", "ada", job)

    def cancel(self, job):
        return CancelJob(f"r{next(self._serial)}", "ada", job)

    def job(self, job):
        return job_rows(self.state)(self.state.changes.jobs[job])

    def node(self, name):
        return node_row(self.state, self.state.nodes[name])
