"""Run the peers and Gangline back to back, and print the ratios. The last line is JSON."""

import argparse
import json
import logging
import os
import subprocess
import sys
import time
import timeit
import traceback
from pathlib import Path

from tools.bench import bursts, heartbeats, latency, peers, scaling, targets
from tools.bench.rig import new_rig

DEFAULT_PEERS = Path(__file__).resolve().parents[3] / "shared" / "peers"
# Each round is hundreds of steps, so the broker is warm after fewer.
SEPARATE_WARM_UPS = 3


def burst(args):
    with new_rig() as rig:
        rig.add_nodes(args.nodes)
        jobs = bursts.gangs(args.replicas, args.job_size)
        yield "burst", bursts.median_of(rig, lambda _: jobs, args.warm_ups, args.rounds)
        bursts.place(rig, jobs)
        yield "submit", latency.submissions(rig, args.samples)
        yield "memory", rig.peak_mib()


def separate(args):
    with new_rig() as rig:
        rig.add_nodes(args.nodes)
        jobs = bursts.gangs(args.replicas, 1)
        yield "separate", bursts.median_of(rig, lambda _: jobs, SEPARATE_WARM_UPS, args.rounds)
        began, written = time.monotonic(), rig.cpu_seconds()["decider"]
        verify = [sys.executable, "-m", "gangline", "audit", "verify"]
        env = os.environ | {"GANGLINE_HOME": str(rig.home.path)}
        subprocess.run(verify, env=env, check=True, stdout=subprocess.DEVNULL)
        yield (
            "verify",
            {"seconds": round(time.monotonic() - began, 2), "decider_cpu_s": round(written, 2)},
        )


def mixed(args):
    with new_rig() as rig:
        rig.add_nodes(args.nodes)
        yield "mixed", bursts.mixed(rig, args.nodes, args.warm_ups, args.rounds)


def faults(args):
    with new_rig() as rig:
        rig.add_nodes(2 * args.nodes, heartbeats.INTERVAL_MS)
        latency.fill(rig, 2 * args.nodes)
        yield "restart", latency.restarts(rig, args.samples)
        yield "storm", latency.storms(rig, 2 * args.nodes, args.rounds)


def beats(args):
    with new_rig() as rig:
        rig.add_nodes(args.nodes)
        yield "heartbeats", heartbeats.per_cpu_second(rig, 20)


def hold(args):
    with new_rig() as rig:
        yield "hold", heartbeats.hold(rig, 10 * args.nodes, 45)


def tenfold(args):
    yield "tenfold", scaling.tenfold()


def peer(name):
    return lambda args: [(name, peers.run_peer(args.peers, name, args.nodes, args.replicas))]


def named(*parts):
    return {each.__name__: each for each in parts}


# What is compared runs close together.
PARTS = {"YARN": peer("YARN")} | named(burst, mixed, faults, separate)
PARTS |= {"Kubernetes": peer("Kubernetes")} | named(beats, hold, tenfold)
PARTS |= {name: peer(name) for name in peers.RUNNERS}


def loop_ms():
    """On a shared host this can double, and then parts before and after do not compare."""
    return round(1000 * timeit.timeit("sorted(map(str, range(5000)))", number=3000))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--replicas", type=int, default=10_000)
    parser.add_argument("--job-size", type=int, default=1000)
    parser.add_argument("--warm-ups", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--peers", type=Path, default=DEFAULT_PEERS)
    args, found = parser.parse_args(), {}
    logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)  # SASL without TLS, on loopback
    for part in args.only:
        try:
            print(f"{part} begins; a fixed loop takes {loop_ms()} ms", flush=True)
            for name, figures in PARTS[part](args):
                found[name] = figures
                print(f"{name}: {json.dumps(figures)}", flush=True)
        except Exception:
            traceback.print_exc()  # its ratios will be null, and the other parts still run
    results = targets.ratios(found)
    for each in results:
        if each["ratio"] is not None:
            verdict = "met" if each["met"] else "NOT MET"
            print(f"{each['ratio']:8.2f}  {each['name']} (target {each['target']}, {verdict})")
    print(json.dumps(results))


if __name__ == "__main__":
    main()
