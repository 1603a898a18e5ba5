"""Faults drawn from a seeded model."""

import random

from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.units import DAY

MOST_FAULTS = 2_000_000
# Repair times are log-normal. This spread puts nine in ten below about seven times the median.
REPAIR_SIGMA = 1.5


def draw_faults(workload: w.Workload, model: w.FailureModel, seed: int) -> list[w.Happening]:
    """Each node has its own stream, so that another policy or cluster meets the same faults."""
    horizon = workload.until_ms or _horizon(workload)
    faults: list[w.Happening] = []
    for node in workload.nodes if model.per_node_day else []:
        rng, now, again = random.Random(f"{seed}/{node.name}"), 0, False
        while True:
            now += 1 + round(DAY * (rng.random() if again else rng.expovariate(model.per_node_day)))
            if now > horizon:
                break
            device = rng.randrange(node.devices) if node.devices else None
            code = "device-down" if node.devices else "node-down"
            faults.append(w.Fault(now, node.name, device, code))
            now += round(model.repair_ms * rng.lognormvariate(0, REPAIR_SIGMA))
            faults.append(w.Fault(now, node.name, device, code, clear=True))
            again = rng.random() < model.repeat
            if len(faults) > 2 * MOST_FAULTS:
                raise Refused(
                    f"the failure model draws more than the limit of {MOST_FAULTS:,} faults"
                )
    return faults


def _horizon(workload: w.Workload) -> int:
    """Well past the time by which the work should be done."""
    jobs, tasks = workload.jobs, [t for app in workload.applications for s in app.stages for t in s]
    last_arrival = max(
        [0, *(job.at_ms for job in jobs), *(app.at_ms for app in workload.applications)]
    )
    lengths = [job.runs_for_ms or 0 for job in jobs] + [task.runs_for_ms for task in tasks]
    work = sum((job.runs_for_ms or 0) * job.spec.total_devices for job in jobs)
    devices = sum(node.devices for node in workload.nodes)
    return last_arrival + 4 * max(lengths, default=0) + int(2 * work // max(devices, 1)) + DAY
