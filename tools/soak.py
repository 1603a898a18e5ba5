"""Many jobs through a real decider on real Kafka: its memory, and its restarts early and late.

    python -m tools.soak [--jobs 1000000] [--early 200000] [--standby]

A restart runs from the start of the process until it decides, and the median of three is given.
One process does all the work between the early restarts and the late ones.
"""

import argparse
import json
import os
import shutil
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tools.chaos.rig import Rig, Stuck
from tools.soak_feed import Feed

NODES, LIVE_JOBS, SAMPLES, PATIENCE_S = 250, 3000, 16, 120


def work(feed, until):
    """Keeps a steady number of jobs alive, some of them waiting, until so many have ended."""
    ended, moved = feed.forgotten, time.monotonic()
    while feed.forgotten < until:
        feed.submit(LIVE_JOBS - (feed.submitted - feed.forgotten))
        feed.obey(finish=True)
        if feed.forgotten > ended:
            ended, moved = feed.forgotten, time.monotonic()
        elif time.monotonic() - moved > PATIENCE_S:
            raise Stuck(f"no job has ended since number {ended}")


def restarts(decider):
    measured = {}
    for disk in ("empty_disk", "own_disk"):
        times, work_s = [], []
        for _ in range(3):
            decider.end(signal.SIGTERM)
            if disk == "empty_disk":
                shutil.rmtree(decider.home / "decider")
            began = time.monotonic()
            decider.start().await_ready()
            times.append(round(time.monotonic() - began, 2))
            work_s.append(round(sum(psutil.Process(decider.process.pid).cpu_times()[:4]), 2))
        measured[f"{disk}_s"] = statistics.median(times)
        measured[f"{disk}_cpu_s"] = statistics.median(work_s)
    return measured | {"load": round(os.getloadavg()[0], 1)}


def memory_mib(part):
    return psutil.Process(part.process.pid).memory_info().rss >> 20


def soak(rig, jobs, early, standby):
    rig.start_kafka(1, pools=1)
    decider, feed = rig.serve("decider").await_ready(), Feed(rig)
    feed.register(NODES)
    work(feed, early)
    result = {"jobs": jobs, "early": restarts(decider)}
    watched = [decider, rig.serve("decider").await_ready()] if standby else [decider]
    memory, began = {}, time.monotonic()
    for sample in range(1, SAMPLES + 1):
        work(feed, reached := early + sample * (jobs - early) // SAMPLES)
        memory[reached] = [memory_mib(each) for each in watched]
        print(f"{reached:,} jobs: {memory[reached]} MiB", file=sys.stderr, flush=True)
    result["jobs_per_s"] = round((jobs - early) / (time.monotonic() - began))
    for each in watched[1:]:
        each.end(signal.SIGTERM)
    return result | {"late": restarts(decider), "memory_mib": memory, "ended_unasked": rig.exits}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--early", type=int, default=200_000, help="jobs before the first restarts")
    parser.add_argument("--standby", action="store_true", help="watch a standby's memory too")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="gangline-") as folder, Rig(Path(folder)) as rig:
        print(json.dumps(soak(rig, args.jobs, min(args.early, args.jobs), args.standby)))


if __name__ == "__main__":
    main()
