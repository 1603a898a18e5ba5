"""What really happened on the nodes, held against what the journal says."""

from collections import Counter, defaultdict
from typing import NamedTuple

from gangline.core.records import ABANDONED, STOPPING, Phase, Pool
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.faults import FaultEvent, FaultKind, fault_key
from gangline.model.jobs import Cause, Restart
from gangline.model.nodes import ReplicaStatus
from gangline.model.requests import ConfirmOutage
from gangline.processors.watch import GAP_MS
from gangline.sim.agenda import Agenda
from gangline.sim.checker import Checker
from gangline.sim.runs import Process
from gangline.sim.torture.deciders import Step
from gangline.sim.torture.delivery import LONGEST_DELAY_MS

# A tick and then a report must each be sent and fetched, and the decision committed.
_NOTICE_MS = 5 * LONGEST_DELAY_MS + 2 * GAP_MS


class Broken(Exception):
    """A guarantee does not hold."""


class Line(NamedTuple):
    time: int
    who: str
    what: object


class Truth:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self.trace: list[Line] = []
        self.checker = Checker()
        self.view = State(Pool(0))  # from events alone
        self.asked: set[str] = set()
        self.answered: set[str] = set()
        self.processes: dict[str, Process] = {}
        self.occurrences: Counter[tuple[str, str]] = Counter()
        self._fault_ids: set[str] = set()
        self._by_job: dict[str, list[Process]] = defaultdict(list)
        self._exits: dict[str, ReplicaStatus] = {}
        self._said_ended: set[str] = set()
        self._boots: dict[str, int] = {}
        # Launches whose error may cost a retry. Where it names a fault: until that is heard of.
        self._errors: dict[str, tuple[str, str] | None] = {}
        self._ended_in_attempt: dict[str, list[str]] = defaultdict(list)
        self._placed: dict[str, int] = {}
        self._heard: dict[str, int] = {}
        self._long_silences: Counter[str] = Counter()
        self._attentive_since = 0

    def note(self, who: str, what: object) -> None:
        self.trace.append(Line(self._agenda.now, who, what))

    def booted(self, node: str, boot_id: str) -> None:
        self.note(node, f"boots as {boot_id}")
        self._boots[boot_id] = len(self._boots)

    def published(self, event: FaultEvent) -> None:
        if event.id not in self._fault_ids and event.kind is not FaultKind.RECOVER:
            self._fault_ids.add(event.id)
            self.occurrences[event.node, fault_key(event.device, event.code)] += 1

    def launched(self, node: str, process: Process) -> None:
        launch, start = process.held.launch, process.held.start
        self.note(node, f"starts {launch.id} on devices {launch.devices}")
        if launch.id in self.processes:
            raise Broken(f"{launch.id} was started twice")
        if launch.id in self._said_ended:
            raise Broken(f"{launch.id} was started after the journal said that it had ended")
        whole = process.run.job.spec.restart is Restart.GANG
        for other in self._by_job[start.job]:
            rival = other.held.launch.rank == launch.rank or (
                whole and other.held.start.attempt != start.attempt
            )
            if other.alive and rival:
                older = min(other.held, process.held, key=lambda held: held.start.attempt)
                if self._phase(older.launch.id) is not ABANDONED:
                    raise Broken(f"{launch.id} and {other.held.launch.id} run at once")
        self.processes[launch.id] = process
        self._by_job[start.job].append(process)

    def stopping(self, node: str, launch: str) -> None:
        if (phase := self._phase(launch)) is not None and phase < STOPPING:
            raise Broken(f"{node} stops {launch}, which nobody asked for")

    def struck(self, node: str, launch: str, reported_fault: str | None) -> None:
        self._errors[launch] = (node, reported_fault) if reported_fault else None

    def exited(self, node: str, status: ReplicaStatus, *, own_error: bool) -> None:
        self.note(node, f"{status.launch} has {status.state} with code {status.exit_code}")
        self._exits[status.launch] = status
        if own_error:
            self._errors[status.launch] = None

    def heard(self, node: str) -> None:
        """One of its heartbeats reached Kafka."""
        if self._is_overdue(node):
            self._long_silences[node] += 1
        self._heard[node] = self._agenda.now

    def pardon(self, ms: int) -> None:
        """Kafka was down for so long, which is no node's silence."""
        for node in self._heard:
            self._heard[node] += ms

    def lull(self) -> None:
        """Every node has been heard from all along, and nothing is on its way."""
        self._heard = dict.fromkeys(self._heard, self._agenda.now)
        self._long_silences.clear()

    def distracted(self) -> None:
        """The control plane has a reason not to notice a silence just now."""
        self._attentive_since = self._agenda.now

    def expect_lost(self, name: str) -> None:
        node, pool = self.view.nodes.get(name), self.view.pool
        if pool.outage_since is not None:
            self.distracted()
        silence = self._agenda.now - max(self._heard.get(name, 0), self._attentive_since)
        overdue = silence > 1.1 * pool.policy.node_timeout_ms + _NOTICE_MS
        if node and overdue and node.presence is not e.Presence.LOST:
            raise Broken(f"{name} has been gone for {silence} ms, and is not yet lost")

    def observe(self, taken: Step) -> None:
        self.note("decider", taken)
        if taken.number != self.view.pool.step + 1 or taken.time < self.view.pool.time:
            raise Broken(f"step {taken.number} does not follow step {self.view.pool.step}")
        confirmed = any(isinstance(each, ConfirmOutage) for each in taken.inputs)
        for event in taken.events:
            self._judge(event, confirmed)
        self.checker.observe(taken.time, taken.events)
        for violation in self.checker.violations:
            raise Broken(violation.what)
        taken.fold_into(self.view)

    def compare(self, state: State, which: str) -> None:
        view, tables = self.view, state.tables()
        differing = [
            name
            for name in tables.__struct_fields__
            if dict(getattr(state, name)) != dict(getattr(view, name))
        ]
        for name in ["pool"] if state.pool != view.pool else differing:
            raise Broken(f"the {which} state and the journal's events disagree on its {name}")

    def _judge(self, event: e.Event, confirmed: bool) -> None:
        match event:
            case e.ReplicaEnded():
                self._judge_ending(event)
            case e.RequestAnswered():
                if event.request in self.answered:
                    raise Broken(f"request {event.request} was acted on twice")
                self.answered.add(event.request)
            case e.GangPlaced():
                self._placed[event.job] = self._agenda.now
            case e.AttemptBlamed(cause=Cause.ERROR, failure=None):
                # A start timed out. The core cannot tell a clock that leaps from time that passes.
                if (
                    self._agenda.now - self._placed[event.job]
                    < self.view.pool.policy.start_timeout_ms
                ):
                    self._errors[event.job] = None
                    self._ended_in_attempt[event.job].append(event.job)
            case e.AttemptEnded():
                ended = self._ended_in_attempt.pop(event.job, [])
                if event.cause is Cause.ERROR and self._errors.keys().isdisjoint(ended):
                    raise Broken(f"job {event.job} was blamed for an error that was not its own")
            case e.PresenceChanged(presence=e.Presence.LOST) if not confirmed:
                if not (self._long_silences[event.node] or self._is_overdue(event.node)):
                    raise Broken(f"{event.node} was given up, though it was not silent so long")
            case e.NodeRegistered() if node := self.view.nodes.get(event.node):
                if self._boots[event.boot_id] < self._boots[node.boot_id]:
                    raise Broken(f"{event.node} is said to be back in an earlier boot")
            case e.FaultForgotten():
                raise Broken(f"{event.node}: fault {event.key} was forgotten")
            case e.FaultChanged():
                self._judge_fault(event)

    def _judge_ending(self, event: e.ReplicaEnded) -> None:
        launch, status = event.launch, self._exits.get(event.launch)
        if (process := self.processes.get(launch)) and process.alive:
            raise Broken(f"{launch} is said to have ended, and still runs")
        if event.exit_code is not None and event.exit_code != (status and status.exit_code):
            raise Broken(f"{launch} did not exit with code {event.exit_code}")
        self._said_ended.add(launch)
        self._ended_in_attempt[launch.partition(".")[0]].append(launch)

    def _judge_fault(self, event: e.FaultChanged) -> None:
        tally, node = event.tally, self.view.nodes.get(event.node)
        known = node.faults[tally.key].tally if node and tally.key in node.faults else None
        if tally.count > self.occurrences[event.node, tally.key]:
            raise Broken(f"{event.node}: {tally.label} was counted twice")
        if known and (tally.count < known.count or tally.cleared < known.cleared):
            raise Broken(f"{event.node}: the count of {tally.label} went back")
        if known is None or tally.count > known.count:
            fault = (event.node, tally.key)
            self._errors = {key: each for key, each in self._errors.items() if each != fault}

    def _is_overdue(self, node: str) -> bool:
        # A step of the broker's clock that is too small to be a gap counts as silence.
        silence = self._agenda.now - self._heard.get(node, self._agenda.now)
        return silence >= self.view.pool.policy.node_timeout_ms - GAP_MS

    def _phase(self, launch: str) -> Phase | None:
        held = (node.replicas.get(launch) for node in self.view.nodes.values())
        return next((replica.phase for replica in held if replica), None)
