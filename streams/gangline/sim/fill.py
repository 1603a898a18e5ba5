"""The packing protocol of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023).

Jobs are offered one at a time until they ask for so much of the cluster. None ends, waits or is
preempted, and one that does not fit at once is dropped.
"""

import random

from msgspec.structs import replace

from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.shapes import WHOLE

MOST_JOBS = 2_000_000


def fill(workload: w.Workload, level: float, seed: int) -> w.Workload:
    listed = sorted(workload.jobs, key=lambda job: job.spec.name)
    target = level * WHOLE * sum(node.devices for node in workload.nodes)
    demand = sum(map(_demand, listed))
    if not target or not demand:
        raise Refused("--fill needs nodes that have devices and jobs that ask for them")
    if len(listed) * target / demand > MOST_JOBS:
        raise Refused(f"--fill would offer more than the limit of {MOST_JOBS:,} jobs")
    rng = random.Random(seed)
    jobs = rng.sample(listed, len(listed))
    if demand > target:
        while demand > target:
            demand -= _demand(jobs.pop())
    else:
        # As published, a draw is refused only if one device of it would pass the target.
        while demand + min(_demand(job := rng.choice(listed)), WHOLE) <= target:
            jobs.append(job)
            demand += _demand(job)
    offered = [
        w.SimJob(replace(job.spec, preemptible=False, time_limit_ms=None), at_ms, impatient=True)
        for at_ms, job in enumerate(jobs, start=1)
    ]
    return w.Workload(workload.nodes, offered, policy=workload.policy)


def _demand(job: w.SimJob) -> int:
    return round(WHOLE * job.spec.total_devices)
