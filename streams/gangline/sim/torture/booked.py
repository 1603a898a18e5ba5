"""Seeded workloads with reservations on top."""

from random import Random

from msgspec.structs import replace

from gangline.model import workload as w
from gangline.model.policy import Policy
from gangline.model.reservations import Interpreter, ReservationSpec, Stage, Terms
from gangline.sim.torture.workloads import UNBOOKED


def random_booked_workload(seed: int) -> w.Workload:
    """Any of those, with reservations that some of the jobs join."""
    rng = Random(f"booked {seed}")
    workload = rng.choice(UNBOOKED)(seed)
    policy = workload.policy or Policy()
    terms = Terms(lend_after_ms=rng.choice([0, 60_000]))
    queues = {name: replace(queue, reservations=terms) for name, queue in policy.queues.items()}
    window = rng.choice([60_000, 3_600_000])
    workload.policy = replace(policy, queues=queues, enforcement_window_ms=window)
    names = [f"r{n}" for n in range(rng.randint(1, 8))]
    for name in names:
        at = rng.choice([0, 1000 * rng.randrange(400)])
        workload.happenings.append(
            w.Reserve(at, spec := _booking(rng, name, at, workload, policy), admin=True)
        )
        if rng.random() < 0.3:
            at += 1000 * rng.randrange(1, 600)
            spec = _booking(rng, name, at, workload, policy) if rng.random() < 0.5 else spec
            workload.happenings.append(w.Rebook(at, spec, admin=True))
        # Whatever recurs must be deleted, for the story to end.
        workload.happenings.append(
            w.Unreserve(at + 1000 * rng.choice([300, 2500, 2500]), name, admin=True)
        )

    def joined(job: w.SimJob) -> w.SimJob:
        name = rng.choice([None, None, rng.choice(names)])
        preemptible = job.spec.preemptible and rng.random() < 0.8
        return replace(job, spec=replace(job.spec, reservation=name, preemptible=preemptible))

    workload.jobs = [joined(job) for job in workload.jobs]
    return workload


def _booking(
    rng: Random, name: str, at: int, workload: w.Workload, policy: Policy
) -> ReservationSpec:
    stages = [
        Stage(
            1000 * rng.randint(20, 300),
            rng.randint(1, 4),
            rng.choice([None, 1]),
            devices=rng.choice([1, 2, 4]),
            cpu_milli=rng.choice([0, 0, 16_000]),
        )
        for _ in range(rng.choice([1, 1, 2]))
    ]
    nodes = [node.name for node in rng.sample(workload.nodes, 2)] if rng.random() < 0.15 else []
    stages = [Stage(stages[0].duration_ms)] if nodes else stages
    arrival = at + 1000 * rng.choice([0, 40, rng.randrange(600)])
    window = sum(stage.duration_ms for stage in stages) + rng.choice([0, 0, 300_000])
    return ReservationSpec(
        name,
        stages,
        arrival,
        arrival + window,
        rng.choice(["b", "a.x"]) if policy.queues else "default",
        rng.choice(list(Interpreter)),
        period_ms=rng.choice([0, 0, 0, 900_000]),
        priority=rng.randint(0, 1),
        late=rng.random() < 0.3,
        users=["*"],
        maintenance=nodes,
    )
