"""One seed, from its first heartbeat to the checks on what is left at the end."""

from random import Random
from traceback import format_exc

from msgspec.structs import replace

from gangline.model import events as e
from gangline.model.requests import ApplyPolicy
from gangline.model.units import HOUR
from gangline.model.workload import Workload
from gangline.sim.torture.booked import random_booked_workload
from gangline.sim.torture.cluster import Cluster
from gangline.sim.torture.mishaps import Mishaps
from gangline.sim.torture.truth import Broken
from gangline.sim.torture.workloads import UNBOOKED
from gangline.sim.world import decide

# Far more than any seed needs that comes to rest.
MOST_MOMENTS = 300_000


def workload_for(seed: int) -> Workload:
    """Most get only some of their jobs, since a long queue costs far more than it adds."""
    rng = Random(f"kind {seed}")
    workload = rng.choice([*UNBOOKED, random_booked_workload])(seed)
    most = rng.choice([8, 8, 12, 12, 12, 16, 16, len(workload.jobs)])
    jobs = rng.sample(workload.jobs, min(most, len(workload.jobs)))
    names = {job.spec.name for job in jobs}
    workload.jobs = [
        replace(job, spec=replace(job.spec, after=[a for a in job.spec.after if a.job in names]))
        for job in jobs
    ]
    return workload


class Trial:
    def __init__(self, seed: int) -> None:
        self.seed, self.workload = seed, workload_for(seed)
        self.cluster = Cluster(Random(f"torture {seed}"))
        self.violation: str | None = None

    def run(self) -> "Trial":
        try:
            self._play()
            self._judge_the_end()
        except Broken as broken:
            self.violation = str(broken)
        except Exception:
            self.violation = f"it raised an exception:\n{format_exc()}"
        return self

    def _play(self) -> None:
        cluster, agenda = self.cluster, self.cluster.agenda
        cluster.network.clock_offset = HOUR  # so that it can step back
        cluster.load(self.workload)
        cluster.stir()
        cluster.seat.assign()
        for post in cluster.posts:
            post.assign(same_host=False)
        Mishaps(cluster).plan()
        for _ in range(MOST_MOMENTS):
            cluster.send_all()
            for _, collision in cluster.site.collisions:
                raise Broken(collision)
            if agenda.next_time() is None:
                return
            agenda.run_stage()
        raise Broken("the cluster never comes to rest")

    def _judge_the_end(self) -> None:
        cluster, truth, view = self.cluster, self.cluster.truth, self.cluster.truth.view
        for request in sorted(truth.asked - truth.answered):
            raise Broken(f"request {request} was never answered")
        if view.pool.outage_since is not None:
            raise Broken("an outage is still suspected")
        for name, agent in cluster.agents.items():
            node, beat = view.nodes.get(name), agent.heartbeat()
            if node is None or node.presence is not e.Presence.ALIVE:
                raise Broken(f"{name} sends heartbeats, and is not known to be alive")
            if (node.boot_id, node.registration) != (beat.boot_id, beat.registration):
                raise Broken(f"{name} is not as the journal has it")
            if beat.wants_resync or beat.last_command != node.sequence:
                raise Broken(f"{name} never caught up with its commands")
            for launch in [*node.replicas, *agent.ledger.held]:
                raise Broken(f"{name} still holds {launch}")
        for (name, key), count in truth.occurrences.items():
            fault = view.nodes[name].faults.get(key)
            if fault is None or fault.tally.count != count:
                raise Broken(f"{name}: an occurrence of fault {key} was lost")
        truth.checker.at_rest(never_ends=lambda _: False)
        for violation in truth.checker.violations:
            raise Broken(violation.what)
        self._look_again()

    def _look_again(self) -> None:
        """A policy makes the core look at every waiting job, of which none may then start."""
        view = self.cluster.truth.view
        events, _ = decide(view, view.pool.time, [ApplyPolicy("again", "judge", view.pool.policy)])
        for event in events:
            if isinstance(event, e.GangPlaced):
                raise Broken(f"job {event.job} was left waiting, though it could start")
