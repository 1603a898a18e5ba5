"""Seeded workloads in which everything goes wrong, and in the end is put right."""

from random import Random
from typing import Any

from msgspec.structs import replace

from gangline.model import workload as w
from gangline.model.jobs import (
    After,
    Array,
    Indexes,
    JobSpec,
    OnTimeLimit,
    OnWarning,
    Restart,
    Role,
    Scaling,
    When,
)
from gangline.model.levels import FaultTables, Level
from gangline.model.policy import Order, Policy, RingStrategy
from gangline.model.queues import Queue, Quota
from gangline.model.requests import Service
from gangline.model.shapes import Rules, Shape, Topology


def random_workload(seed: int) -> w.Workload:
    rng = Random(seed)
    nodes = [
        w.SimNode(f"n{n}", rng.choice([4, 8]), cpu_milli=32_000) for n in range(rng.randint(3, 14))
    ]
    jobs = [_job(rng, f"j{n}") for n in range(rng.randint(3, 20))]
    happenings = [each for _ in range(rng.randint(0, 20)) for each in _trouble(rng, nodes, jobs)]
    policy = Policy(order=rng.choice([Order.BALANCED, *Order]), outage_nodes=rng.choice([3, 10]))
    return w.Workload(nodes, jobs, [], happenings, policy)


def _job(rng: Random, name: str) -> w.SimJob:
    replicas = rng.choice([1, 1, 2, 3, 5])
    spec = w.gang_spec(name, replicas, rng.choice([0, 1, 2, 4]), rng.choice([0, 4000, 16_000]))
    spec = replace(
        spec,
        priority=rng.randint(0, 2),
        retries=rng.randint(0, 2),
        restart=rng.choice([Restart.GANG, Restart.GANG, Restart.REPLICA]),
        time_limit_ms=rng.choice([None, None, 400_000]),
        cut_off_ms=rng.choice([None, None, None, 20_000]),
        checkpoint_ms=rng.choice([0, 60_000, None]),
        restart_cost_ms=rng.choice([0, 15_000]),
    )
    if (kind := rng.random()) < 0.15:
        spec = replace(spec, roles=[Role("master", w.SIMULATED, cpu_milli=1000), *spec.roles])
    elif kind < 0.3:
        spec = replace(spec, min_replicas=rng.randint(1, replicas))
    stops_in, at = rng.choice([0, 0, 3000, 45_000]), 1000 * rng.randrange(600)
    return w.SimJob(spec, at, 1000 * rng.randint(1, 600), stops_in, rng.random() < 0.05)


def _trouble(rng: Random, nodes: list[w.SimNode], jobs: list[w.SimJob]) -> list[w.Happening]:
    at, lasts = 1000 * rng.randrange(1, 900), 1000 * rng.choice([0, 3, 20, 40, 200])
    node, job = rng.choice(nodes), rng.choice(jobs).spec
    device = rng.choice([None, *range(node.devices)])
    service = rng.choice([Service.CORDONED, Service.DRAINING])
    return rng.choice(
        [
            [
                w.Fault(at, node.name, device, "xid-79"),
                w.Fault(at + lasts, node.name, device, "xid-79", True),
            ],
            [w.Outage(at, node.name, lasts, reboot=True)],
            [w.Outage(at, node.name, lasts)],
            [
                w.ServiceChange(at, node.name, service),
                w.ServiceChange(at + lasts, node.name, Service.OPEN),
            ],
            [w.Join(at, replace(node, devices=2)), w.Join(at + lasts, node)],
            [w.Crash(at, job.name, rng.randrange(job.replicas))],
            [w.Cancel(at, job.name)],
        ]
    )


def random_shared_workload(seed: int) -> w.Workload:
    """The same troubles, among queues, rules, rings and shares of a device."""
    rng, workload = Random(-seed), random_workload(seed)
    workload.nodes = [
        replace(
            node,
            model=rng.choice(["a100", "a100", "module"]),
            labels={"rack": f"r{n % 3}"},
            resources={"fpga": rng.choice([0, 2])},
            dedicated=rng.choice([[], [], [], [], ["x"]]),
        )
        for n, node in enumerate(workload.nodes)
    ]
    nodes = {node.name: node for node in workload.nodes}
    workload.happenings = [
        replace(each, node=replace(nodes[each.node.name], devices=each.node.devices))
        if isinstance(each, w.Join)
        else each
        for each in workload.happenings
    ]
    workload.jobs += [_job(rng, f"k{n}") for n in range(20)]
    workload.jobs = [_with_rules(rng, job) for job in workload.jobs]

    def quota() -> Quota:
        return rng.choice(
            [Quota(), Quota({"devices": 1000 * rng.randint(4, 24)}), Quota(percent=40)]
        )

    queues = {
        name: Queue(0, quota(), quota(), quota(), rng.choice([1, 3]))
        for name in ("a", "a.x", "a.y", "b")
    }
    workload.policy = replace(
        workload.policy or Policy(), queues=queues, min_run_time_ms=rng.choice([0, 60_000])
    )
    return workload


def _with_rules(rng: Random, job: w.SimJob) -> w.SimJob:
    rules = rng.choice(
        [
            *[Rules()] * 4,
            Rules(require={"rack": ["r0", "r1"]}, prefer={"rack": ["r1"]}),
            Rules(ports=[80]),
            Rules(tolerate=["x"], max_per={"rack": 2}),
        ]
    )
    more: dict[str, Any] = rng.choice(
        [
            *[{}] * 4,
            {"devices": 1, "share": rng.choice([250, 600])},
            {"resources": {"fpga": 1}},
            {"models": ["a100"], "alternatives": [Shape(devices=2, models=["module"])]},
        ]
    )
    spec = replace(
        job.spec,
        roles=[replace(role, rules=rules, **more) for role in job.spec.roles],
        queue=rng.choice(["a.x", "a.y", "b", "default"]),
        preemptible=rng.random() < 0.8,
        topology=rng.choice([None, None, None, Topology("rack"), Topology("rack", False)]),
    )
    return replace(job, spec=spec, user=rng.choice(["ada", "bo"]))


def random_ailing_workload(seed: int) -> w.Workload:
    """Faults of every level on top, which in the end are all cleared and released."""
    rng = Random(f"ailing {seed}")
    workload = rng.choice([random_workload, random_shared_workload])(seed)
    workload.nodes = [replace(node, can_reboot=rng.random() < 0.5) for node in workload.nodes]
    levels: dict[str, Level] = {
        level.lower(): level for level in Level if level is not Level.MANUALLY_SEPARATE
    }
    for _ in range(rng.randint(1, 15)):
        node, at = rng.choice(workload.nodes), 1000 * rng.randrange(1, 900)
        device = rng.choice([None, *range(node.devices)])
        fault = w.Fault(at, node.name, device, rng.choice(sorted(levels)))
        kind: dict[str, Any] = rng.choice(
            [{}, {"heals": True}, {"heals": True}, {"once": True}, {"silent": True}]
        )
        over = replace(fault, at_ms=at + 1000 * rng.choice([1, 30, 900]), clear=True)
        workload.happenings += [replace(fault, **kind), over]
    workload.happenings += [w.Release(10_000_000, node.name) for node in workload.nodes]

    def wary(spec: JobSpec) -> JobSpec:
        return replace(
            spec, on_warning=rng.choice(list(OnWarning)), spares=rng.choice([0, 0, 0, 1])
        )

    workload.jobs = [replace(job, spec=wary(job.spec)) for job in workload.jobs]
    workload.policy = replace(
        workload.policy or Policy(),
        faults=FaultTables(levels, levels),
        ring_strategy=rng.choice(list(RingStrategy)),
        repair_percent=rng.choice([10, 100]),
        lend_spares_from=rng.choice([2, 16]),
        grow_after_ms=rng.choice([10_000, 600_000]),
        idle_timeout_ms=rng.choice([60_000, 3_600_000]),
    )
    return workload


def random_related_workload(seed: int) -> w.Workload:
    """The same troubles, among arrays, dependencies, warnings and people who change their minds."""
    rng, workload = Random(seed + 10**6), random_shared_workload(seed)
    workload.jobs.sort(key=lambda job: job.at_ms)
    names = [job.spec.name for job in workload.jobs]
    for place, job in enumerate(workload.jobs):
        spec = job.spec
        earlier = rng.sample(names[:place], min(place, rng.choice([0, 0, 1, 2])))
        array = Array([Indexes(0, rng.choice([0, 2, 6]), 2)], rng.choice([None, 1, 2]))
        scaling = Scaling("f", rng.choice("pd"), [{"p": 1, "d": 1}, {"p": 3, "d": 2}])
        spec = replace(
            spec,
            after=[After(name, rng.choice([*When, When.ANY])) for name in earlier],
            array=rng.choice([None, None, array]),
            scaling=rng.choice([None] * 5 + [scaling]),
            held=rng.random() < 0.1,
            warning_ms=rng.choice([0, 20_000]),
            on_time_limit=rng.choice(list(OnTimeLimit)),
            deadline_ms=rng.choice([None, None, 500_000]),
            max_restarts=rng.choice([2, 20]),
            succeeds_with=rng.choice([None, spec.roles[0].name]),
            framework=rng.choice([None, "tensorflow"]),
            roles=[replace(role, retry_on=rng.choice([None, [1], []])) for role in spec.roles],
        )
        workload.jobs[place] = replace(job, spec=spec)
    for _ in range(rng.randint(0, 12)):
        at, name = 1000 * rng.randrange(900), rng.choice(names) + rng.choice(["", "", "_0"])
        workload.happenings += rng.choice(
            [
                [w.Update(at, name, held=True), w.Update(at + 60_000, name, held=False)],
                [w.Update(at, name, priority=rng.randint(0, 2))],
                [w.Update(at, name, time_limit_ms=rng.choice([90_000, 900_000]))],
                [w.Update(at, name, queue=rng.choice(workload.jobs).spec.queue)],
                [w.Requeue(at, name)],
                [w.Crash(at, name, 0, rng.choice([0, 1, 2]))],
            ]
        )
    return workload


UNBOOKED = (
    random_workload,
    random_shared_workload,
    random_ailing_workload,
    random_related_workload,
)
