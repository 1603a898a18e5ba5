"""One large gang among small jobs, through a year of real faults, under several policies.

    python -m tools.recovery [--mappings 10] [--policies default plain]

Each mapping deals the trace's nodes to the cluster's differently, and draws other small jobs.
"""

import argparse
import json
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from gangline.model import workload as w
from gangline.model.policy import Packing, Policy
from gangline.model.units import DAY, HOUR, MINUTE, SECOND
from gangline.sim.inputs import Sources, assemble
from gangline.sim.simulation import Simulation, spare_the_collector
from gangline.sim.stage import Costs
from tools.scheduling import DEFAULT_DATA

NODES, GANG, LOAD = 400, 128, 0.88
SMALL_DEVICES, SMALL_MEAN_MS = (2, 4, 8, 8, 8), 4 * DAY
GRACE_MS = 30 * SECOND

_PLAIN = Policy(
    packing=Packing.FIRST_FIT, keep_nodes=False, risk=False, lend_spares_from=0, most_incidents=1000
)
_KEEPING = replace(_PLAIN, packing=Policy().packing, keep_nodes=True)
# Each adds to the one before.
POLICIES = {
    "plain": _PLAIN,
    "keep-nodes": _KEEPING,
    "risk": replace(_KEEPING, risk=True),
    "default": Policy(),
}


def small_jobs(rng, until):
    """Poisson arrivals, from a cluster that is already at its load."""
    running = (LOAD * NODES - GANG) * 8 / statistics.mean(SMALL_DEVICES)
    times, now = [1] * round(running), 1
    while (now := now + round(rng.expovariate(running / SMALL_MEAN_MS))) < until:
        times.append(now)
    specs = [replace(w.gang_spec("small", 1, n), grace_ms=GRACE_MS) for n in SMALL_DEVICES]
    lengths = (1 + round(rng.expovariate(1 / SMALL_MEAN_MS)) for _ in times)
    # They take their whole grace period to stop.
    return [
        w.SimJob(rng.choice(specs), at, length, GRACE_MS)
        for at, length in zip(times, lengths, strict=True)
    ]


def play(trace, policy, mapping):
    spare_the_collector()
    workload = assemble(Sources(None, f"{NODES}x8", faults=trace, seed=mapping))
    until = workload.until_ms = max(each.at_ms for each in workload.happenings)
    workload.jobs = [w.SimJob(w.gang_spec("large", GANG, 8))]
    workload.jobs += small_jobs(random.Random(mapping), until)
    workload.policy = POLICIES[policy]
    simulation = Simulation(workload, Costs(30 * MINUTE, 5 * MINUTE))
    outcome = simulation.run()
    if outcome.violations:
        raise RuntimeError(outcome.violations[0])
    attempts = simulation.world.state.jobs["1"].attempts
    ends = [each.end for each in attempts if each.end is not None]
    starts = [*(each.start for each in attempts[1:]), until]
    return {
        "waits": [start - end for end, start in zip(ends, starts, strict=False)],
        "lost_ms": until - simulation.world.stage.runs["1"].progress.done,
        "allocation": outcome.summary["allocation"],
    }


def summarise(policy, runs):
    waits = [wait for run in runs for wait in run["waits"]]
    return {
        "policy": policy,
        "interruptions": round(len(waits) / len(runs), 1),
        "within_grace_percent": round(100 * sum(w <= GRACE_MS for w in waits) / len(waits), 2),
        "lost_hours": round(statistics.mean(run["lost_ms"] for run in runs) / HOUR, 1),
        "allocation_percent": round(100 * statistics.mean(run["allocation"] for run in runs), 2),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--trace", type=Path, default=DEFAULT_DATA / "infinitehbd-faults/fault_trace.json"
    )
    parser.add_argument("--mappings", type=int, default=10)
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    args, results = parser.parse_args(), []
    with ProcessPoolExecutor() as pool:
        for policy in args.policies:
            runs = [pool.submit(play, args.trace, policy, n) for n in range(args.mappings)]
            results.append(summarise(policy, [run.result() for run in runs]))
            print(*(f"{key}={value}" for key, value in results[-1].items()), flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
