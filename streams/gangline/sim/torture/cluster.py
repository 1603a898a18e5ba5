"""A stage, monitors and deciders, joined by partitions."""

from collections import defaultdict
from random import Random
from typing import get_args

from gangline.core.state import State
from gangline.model import requests as r
from gangline.model import workload as w
from gangline.model.faults import FaultEvent
from gangline.model.units import MINUTE
from gangline.sim.machine import HEARTBEAT_MS
from gangline.sim.stage import Costs, Stage
from gangline.sim.torture.agents import Agent
from gangline.sim.torture.deciders import Seat, Step
from gangline.sim.torture.delivery import LONGEST_DELAY_MS, Link, Network, Partition
from gangline.sim.torture.monitors import LULL, Post
from gangline.sim.torture.truth import Truth
from gangline.wire.topics import Topic, node_partition

# Ticks are rarer than a real monitor's, which only makes its reports later.
PULSE_MS = HEARTBEAT_MS // 2
CALM_MS = 2 * HEARTBEAT_MS


class Cluster(Stage):
    def __init__(self, rng: Random) -> None:
        super().__init__(Costs())
        self.network = network = Network(self.agenda, rng)
        self.truth = truth = Truth(self.agenda)
        self.seat = Seat(network, truth.note, self._restored, self._committed)
        reports = self.seat.topics[Topic.NODE_CHANGES]
        self.posts = [
            Post(f"monitor-{number}", network, truth, reports)
            for number in range(rng.choice([1, 1, 2]))
        ]
        self.commands = [Partition(network) for _ in self.posts]
        self.agents: dict[str, Agent] = {}
        self.mishaps = 0  # that are going on
        self._links: dict[object, Link] = defaultdict(lambda: Link(network))
        self._pulses = 0
        self._stirred: int | None = None  # None in a lull

    def happen(self, what: w.Happening) -> None:
        self.truth.note("scenario", what)
        if not isinstance(what, w.Join) or what.node.name in self.agents:
            super().happen(what)
            return
        name, number = what.node.name, self._partition_of(what.node.name)
        topics = (self.posts[number].topics[Topic.HEARTBEATS], self.commands[number])
        agent = Agent(self.site, what.node, self.network, self.truth, *topics, self.stir)
        self.machines[name] = self.agents[name] = agent

    def send_all(self) -> None:
        """What the stage has come to say since this was last called."""
        site = self.site
        if site.changed:
            changed, site.changed = site.changed, {}
            for name in changed:
                self.agents[name].send_heartbeat()
        for fault in site.faults:
            self._send_at_least_once(fault.node, fault)
        for request in self.requests:
            jobs = isinstance(request, get_args(r.JobRequest))
            self._send_at_least_once(Topic.JOBS if jobs else Topic.ADMIN, request)
        site.faults.clear()
        self.requests.clear()

    def stir(self) -> None:
        """Ticks and repeated heartbeats are played only from now until all is calm again."""
        was_calm, self._stirred = self._stirred is None, self.agenda.now
        if was_calm:
            self.truth.lull()
            for post in self.posts:
                post.topics[Topic.HEARTBEATS].append(LULL)
            for agent in self.agents.values():
                agent.repeat_heartbeat()
            self.network.after(self.network.rng.randrange(PULSE_MS), self._pulse)

    def _pulse(self) -> None:
        self._pulses += 1
        calm = not self.mishaps
        if self.mishaps:
            self.truth.distracted()
        for place, agent in enumerate(self.agents.values()):
            if not agent.reachable:
                calm = False
                self.truth.expect_lost(agent.name)
            elif (place + self._pulses) % 2:
                agent.send_heartbeat()
        for post in self.posts:
            calm &= post.owner is not None and post.owner.tenure.caught_up
            for monitor in post.running:
                monitor.tick()
        if not calm or self._stirred is None:
            self._stirred = self.agenda.now
        slack = 4 * LONGEST_DELAY_MS if self.network.roughness else 0
        if self.agenda.now - self._stirred > CALM_MS + slack:
            self._stirred = None
        else:
            self.network.after(PULSE_MS, self._pulse)

    def _send_at_least_once(self, link: str, message: FaultEvent | r.Request) -> None:
        network = self.network
        self._links[link].send(self._arrive_at, link, message)
        if network.chance(network.roughness):
            again = network.rng.choice([0, 1000, 2 * MINUTE])
            network.after(again, self._links[link].send, self._arrive_at, link, message)

    def _arrive_at(self, link: str, message: FaultEvent | r.Request) -> None:
        if isinstance(message, FaultEvent):
            self.stir()
            self.truth.published(message)
            self.posts[self._partition_of(message.node)].topics[Topic.FAULTS].append(message)
        else:
            self.truth.asked.add(message.request)
            self.seat.topics[Topic(link)].append(message)

    def _restored(self, state: State) -> None:
        self.truth.compare(state, "restored")

    def _committed(self, taken: Step, state: State) -> None:
        self.truth.observe(taken)
        if self.network.chance(0.05):
            self.truth.compare(state, "live")
        self.observe(taken.events)
        # A commit shows on each partition whole, and on each in its own time.
        for number in sorted({self._partition_of(each.node) for each in taken.commands}):
            self._links[number].send(self._show, number, taken)

    def _show(self, number: int, taken: Step) -> None:
        for command in taken.commands:
            if self._partition_of(command.node) == number:
                self.commands[number].append(command)
                self.agents[command.node].reader.notify()

    def _partition_of(self, node: str) -> int:
        return node_partition(node, len(self.posts))
