"""What befalls the control plane, its messages and its clocks."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from gangline.model import workload as w
from gangline.model.units import HOUR, MINUTE, SECOND
from gangline.sim.agenda import MACHINES
from gangline.sim.torture.agents import SEND_TIMEOUT_MS, Agent, Death, Moment
from gangline.sim.torture.cluster import Cluster
from gangline.wire.topics import Topic

LAST_MISHAP_MS = 15 * MINUTE
GROUP_TIMEOUT_MS = 3000
UNFLUSHED_MS = 30_000
_OFFSETS_MS = (-HOUR, -MINUTE, -3000, 0, 3000, MINUTE, 10 * MINUTE)


class Mishaps:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._network, self._rng = cluster, cluster.network, cluster.network.rng
        self._note = cluster.truth.note

    def plan(self) -> None:
        """Only some kinds for each seed, and in bursts, so that those of one kind overlap too."""
        rng, agenda = self._rng, self._cluster.agenda
        kinds = [
            self.decider_dies,
            self.decider_freezes,
            self.decider_clock_steps,
            self.monitor_dies,
            self.monitor_freezes,
            self.broker_restarts,
            self.broker_loses_power,
            self.broker_clock_steps,
            self.agent_dies,
            self.commands_expire,
            self.rack_is_cut_off,
            self.policy_changes,
        ]
        kinds = rng.sample(kinds, rng.choice([2, 3, 5, len(kinds)]))
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(LAST_MISHAP_MS - 2 * MINUTE)
            for _ in range(rng.randint(1, 4)):
                agenda.add(at, MACHINES, rng.choice(kinds))
                at += rng.randrange(rng.choice([5000, 30_000]))
        agenda.add(LAST_MISHAP_MS, MACHINES, self._stop)

    def decider_dies(self) -> None:
        seat = self._cluster.seat
        assign = partial(seat.assign, same_host=self._network.chance(0.8))
        seat.ambush = self._now_or_in_ambush(partial(self._replace, seat.crash, assign))

    def decider_freezes(self) -> None:
        seat = self._cluster.seat
        freeze = partial(seat.freeze, GROUP_TIMEOUT_MS + self._length())
        seat.ambush = self._now_or_in_ambush(partial(self._replace, freeze, seat.assign))

    def decider_clock_steps(self) -> None:
        seat = self._cluster.seat
        seat.clock_offset = self._rng.choice(_OFFSETS_MS)
        self._note("decider", f"its clock is now off by {seat.clock_offset} ms")
        if seat.holder:
            seat.holder.reader.notify()

    def monitor_dies(self) -> None:
        post = self._rng.choice(self._cluster.posts)
        assign = partial(post.assign, same_host=self._network.chance(0.5))
        post.ambush = self._now_or_in_ambush(partial(self._replace, post.crash, assign))

    def monitor_freezes(self) -> None:
        post = self._rng.choice(self._cluster.posts)
        lasts, lingers = GROUP_TIMEOUT_MS + self._length(), self._rng.choice([1, 500, 6000])

        def freeze() -> None:
            self._for(lasts + lingers, lambda: None)
            post.freeze(lasts, lingers)
            if self._network.chance(0.5):  # only a later monitor reads what the zombie wrote
                self._network.after(lasts + lingers + self._length(), self.monitor_dies)

        assign = partial(post.assign, same_host=False)
        post.ambush = self._now_or_in_ambush(partial(self._replace, freeze, assign))

    def broker_restarts(self) -> None:
        cluster, lasts = self._cluster, self._length()
        if not self._network.up:
            return
        self._note("broker", f"is down for {lasts} ms")
        self._for(lasts + SEND_TIMEOUT_MS, lambda: None)
        self._network.go_down()
        cluster.truth.pardon(lasts)
        self._network.after(lasts, self._network.come_back)
        for agent in cluster.agents.values():
            self._cut_off(agent, lasts + self._rng.randrange(SEND_TIMEOUT_MS))

    def broker_loses_power(self) -> None:
        post = self._rng.choice(self._cluster.posts)
        post.ambush = self._now_or_in_ambush(self._cut_power)

    def broker_clock_steps(self) -> None:
        self._for(0, lambda: None)
        self._network.clock_offset = self._rng.choice(_OFFSETS_MS) + HOUR
        self._note("broker", f"its clock is now off by {self._network.clock_offset - HOUR} ms")

    def agent_dies(self) -> None:
        rng = self._rng
        for agent in self._some_agents():
            death = Death(rng.choice(list(Moment)), self._length(), rng.random() < 0.3)
            if rng.random() < 0.7:
                agent.death = death
            else:
                agent.die(death.lasts_ms, death.loses_ledger)

    def commands_expire(self) -> None:
        """While some nodes are away, as if that had been for days."""
        lasts = self._length()
        self._network.after(lasts, self._expire)
        for agent in self._some_agents():
            self._cut_off(agent, lasts + 1)

    def rack_is_cut_off(self) -> None:
        lasts = self._length()
        for agent in self._some_agents():
            self._cut_off(agent, lasts + self._rng.randrange(3000))
        if self._network.chance(0.3):
            self._network.after(lasts // 2, self._cluster.happen, w.Confirmation(0))

    def policy_changes(self) -> None:
        policy, rng = self._cluster.truth.view.pool.policy, self._rng
        if self._cluster.truth.answered:
            policy = replace(policy, keep_nodes=rng.random() < 0.5, preemption=rng.random() < 0.8)
            self._cluster.happen(w.PolicyChange(0, policy))

    def _cut_power(self) -> None:
        """Of the whole control host. Only `heartbeats` is not flushed."""
        cluster = self._cluster
        self.broker_restarts()
        self._replace(cluster.seat.crash, cluster.seat.assign)
        for post in cluster.posts:
            self._replace(post.crash, partial(post.assign, same_host=True))
            for zombie in list(post.running):
                zombie.stop()
            records = post.topics[Topic.HEARTBEATS].records
            since = self._network.broker_time - self._rng.randrange(UNFLUSHED_MS)
            while records and since <= records[-1].time <= self._network.broker_time:
                records.pop()
            self._note("broker", f"lost the heartbeats of {post.name} from offset {len(records)}")

    def _expire(self) -> None:
        self._note("broker", "every command so far expires")
        for partition in self._cluster.commands:
            partition.first = partition.end

    def _stop(self) -> None:
        cluster = self._cluster
        self._note("scenario", "no more mishaps begin")
        self._network.roughness = 0
        cluster.seat.ambush = None
        for post in cluster.posts:
            post.ambush = None
        for agent in cluster.agents.values():
            agent.death = None

    def _now_or_in_ambush(self, mishap: Callable[[], None]) -> Callable[[], None] | None:
        """A moment chosen blindly would seldom catch a process in the middle of something."""
        if self._cluster.agenda.now < LAST_MISHAP_MS and self._network.chance(0.6):
            return mishap
        mishap()
        return None

    def _replace(self, fail: Callable[[], None], assign: Callable[[], None]) -> None:
        lasts = self._rng.choice([0, GROUP_TIMEOUT_MS, GROUP_TIMEOUT_MS, self._length()])
        self._for(lasts, assign)
        fail()

    def _for(self, lasts_ms: int, end: Callable[[], None]) -> None:
        """The control plane is not itself for so long, and until Kafka is there."""
        cluster = self._cluster

        def finish() -> None:
            cluster.mishaps -= 1
            cluster.truth.distracted()
            cluster.stir()
            end()

        cluster.stir()
        cluster.mishaps += 1
        self._network.after(lasts_ms, self._network.when_up, finish)

    def _cut_off(self, agent: Agent, lasts_ms: int) -> None:
        self._note(agent.name, f"is cut off for {lasts_ms} ms")
        agent.go_down(reboot=False)
        self._network.after(lasts_ms, partial(agent.come_back, reboot=False))

    def _some_agents(self) -> list[Agent]:
        agents = list(self._cluster.agents.values())
        return self._rng.sample(agents, self._rng.choice([1, 2, len(agents) // 2, len(agents)]))

    def _length(self) -> int:
        return self._rng.randrange(SECOND * self._rng.choice([2, 10, 10, 45, 45, 120]))
