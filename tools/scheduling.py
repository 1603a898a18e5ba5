"""Measure packing, waits and the cost of a step. Each prints a table, and then one JSON line.

    python -m tools.scheduling packing [--seeds 10]
    python -m tools.scheduling waits [--cluster 80x8] [--jobs TRACE]
    python -m tools.scheduling steps

The public traces are looked for in ../shared/data, or where --data says.
"""

import argparse
import json
import random
import statistics
import time
from pathlib import Path

from msgspec.structs import replace

from gangline.formats.scenario import shorthand_cluster
from gangline.model import workload as w
from gangline.model.policy import Order, Packing, Policy
from gangline.sim.inputs import Sources, assemble
from gangline.sim.simulation import Simulation, spare_the_collector
from gangline.sim.stage import Costs, Stage
from gangline.sim.world import World

DEFAULT_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# For each pod list: the target, and the published means of FGD and of best-fit.
PACKING = {
    "default": (96.0, 95.39, 93.08),
    "multigpu50": (97.7, 97.18, 95.74),
    "gpuspec33": (95.0, 94.55, 93.09),
}


def summary(workload, policy):
    outcome = Simulation(replace(workload, policy=policy), Costs()).run()
    if outcome.violations:
        raise RuntimeError(outcome.violations[0])
    return outcome.summary


def packing(args):
    nodes = str(args.data / "openb" / "openb_node_list_gpu_node.csv")
    for mix, (target, fgd, best_fit) in PACKING.items():
        pods = args.data / "openb" / f"openb_pod_list_{mix}.csv"
        runs = [assemble(Sources(None, nodes, pods, seed=n, fill=1.3)) for n in range(args.seeds)]
        for rule in args.packing:
            shares = [
                100 * summary(run, Policy(packing=Packing(rule)))["allocation"] for run in runs
            ]
            published = (
                {"target": target, "fgd": fgd}
                if rule == "least_stranded"
                else {"published": best_fit}
            )
            figures = {
                "mean": round(statistics.mean(shares), 2),
                "sd": round(statistics.pstdev(shares), 2),
            }
            yield {"pods": mix, "packing": rule} | figures | published


def waits(args):
    workload = assemble(
        Sources(None, args.cluster, args.jobs or args.data / "helios-venus" / "venus_gpu_jobs.csv")
    )
    policies = {
        "default": Policy(preemption=False),
        "greedy first-fit": Policy(order=Order.GREEDY, packing=Packing.FIRST_FIT, preemption=False),
        "strict first-fit": Policy(order=Order.STRICT, packing=Packing.FIRST_FIT, preemption=False),
    }
    for name, policy in policies.items():
        found = summary(workload, policy)
        by_size = {
            size: round(each["mean_wait_s"] / 3600, 2) for size, each in found["by_size"].items()
        }
        hours = {key: round(found[f"{key}_wait_s"] / 3600, 2) for key in ("mean", "p99_big")}
        yield {"policy": name, "hours": hours, "mean_hours_by_size": by_size}


def steps(args):
    """The core's median time for a step in which one job of a full pool ends."""
    for load in ("alike", "mixed", "all different"):
        small, large = (finish_cost(*size, load) for size in [(1000, 1000), (10_000, 100_000)])
        yield {"jobs": load, "small_us": small, "large_us": large, "ratio": round(large / small, 2)}


def finish_cost(nodes, waiting, load):
    """`alike` is whole-node jobs. In the others one device comes free, and most jobs need more."""
    rng = random.Random(0)

    def job(name, devices, replicas=1, at_ms=0):
        spec = w.gang_spec(
            name, replicas, devices, rng.randrange(10**6) * (load == "all different")
        )
        if load != "alike":
            hours = rng.randint(1, 48)
            spec = replace(spec, queue=f"q{rng.randrange(8)}", time_limit_ms=hours * 3_600_000)
        return w.SimJob(spec, at_ms)

    each = 8 if load == "alike" else 1
    shapes = [(8, 1)] if load == "alike" else [(1, 1), (2, 1), (4, 1), (8, 1), (8, 2), (8, 16)]
    running = [w.SimJob(w.gang_spec(f"r{n}", 1, each)) for n in range(nodes * 8 // each)]
    queued = [job(f"w{n}", *rng.choice(shapes), at_ms=1) for n in range(waiting)]
    stage = Stage(Costs())
    stage.load(w.Workload(shorthand_cluster(f"{nodes}x8"), running + queued))
    world, costs, times = World(stage), [], []
    world.run(1)
    world.observers.append(lambda *_: costs.append(world.deciding_s))
    for number in rng.sample(range(1, len(running) + 1), 100):
        world.run(world.now + 100)
        before, first = world.deciding_s, len(costs)
        stage.runs[str(number)].finish()
        world.settle()
        times.append(costs[first] - before)
    return round(1e6 * statistics.median(times))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["packing", "waits", "steps"])
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--packing", nargs="+", default=["least_stranded", "best_fit"])
    parser.add_argument("--cluster", default="80x8")
    parser.add_argument("--jobs", type=Path)
    args, results = parser.parse_args(), []
    spare_the_collector()
    began = time.monotonic()
    for result in {"packing": packing, "waits": waits, "steps": steps}[args.what](args):
        print(
            *(f"{key}={value}" for key, value in result.items()),
            f"({time.monotonic() - began:.0f} s)",
            flush=True,
        )
        results.append(result)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
