"""Break a cluster of three brokers under load, and check it afterwards. Prints one JSON object.

    python -m tools.chaos [--seed 1] [--seconds 720] [--keep FOLDER]

The seed fixes the jobs and each lane's order of faults, though not how they interleave.
Filling a state disk needs root, to mount a small tmpfs; without it that fault is left out.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confluent_kafka import Producer

from tools.chaos.checks import CHECKS, SABOTAGES, Evidence, unnoticed_sabotages
from tools.chaos.faults import Lane
from tools.chaos.load import POOLS, Load, list_rows
from tools.chaos.outsider import decode, read_topic
from tools.chaos.rig import Rig, Stuck, wait_for

PROCESSORS = ("monitor", "decider", "api")
LANES = ("broker", *PROCESSORS, "agent", "simulator")
SETTLE_S = 120


def campaign(rig, seed, seconds, lanes):
    load, faults = Load(rig, seed), Counter()
    rig.start_kafka(3, POOLS)
    processors = [rig.serve(kind) for kind in PROCESSORS * 2]
    load.start_agents()
    for part in processors + rig.of_kind("agent"):
        part.await_ready()
    load.start_simulators(seconds)

    def record(kind, fault, name):
        faults[kind, fault] += 1
        print(time.strftime("%T"), fault, name, file=sys.stderr, flush=True)

    until = time.monotonic() + seconds
    threads = ThreadPoolExecutor(len(lanes) + 1)
    running = [threads.submit(Lane(rig, kind, seed, record).run, until) for kind in lanes]
    running.append(threads.submit(load.run, until))
    problems = {"recovers": [repr(error) for each in running if (error := each.exception())]}
    load.finish()
    problems["recovers"] += settle(rig)
    found = gather(rig, load)
    problems |= {check.__name__: list(check(found)) for check in CHECKS}
    audit = rig.call("audit", "verify")
    problems["audit_verify"] = [audit.stdout + audit.stderr] * bool(audit.returncode)
    exits, unnoticed = list(rig.exits), unnoticed_sabotages(found) + forge_journal(rig)
    return {
        "ok": not (unnoticed or any(problems.values())),
        "seed": seed,
        "faults": faults.total(),
        "by_part": {
            kind: {fault: n for (part, fault), n in sorted(faults.items()) if part == kind}
            for kind in lanes
        },
        "jobs": len(found.jobs()),
        "through_the_api": len(found.acknowledged),
        "commands": len(found.commands),
        "journal_records": len(found.journal),
        "takeovers": sum(each["part"] == "decider" for each in found.events("GapNoticed")),
        "slowest_answer_s": round(load.slowest_answer_s, 1),
        "problems": {check: [len(each), *each[:5]] for check, each in problems.items() if each},
        "sabotages": {"tried": len(SABOTAGES) + 1, "unnoticed": unnoticed},
        "ended_unasked": exits,
    }


def settle(rig):
    """With the faults over, every job must end. A simulator also checks its pool's journal."""
    simulators, api = rig.of_kind("simulator"), rig.of_kind("api")[0]

    def at_rest():
        time.sleep(1)
        ended = all(each.process.poll() is not None for each in simulators)
        return ended and not list_rows(rig, api, "jobs?state=active")

    try:
        wait_for("every job to end", at_rest, SETTLE_S)
    except Stuck as error:
        return [str(error)]
    return [each.log.read_text()[-300:] for each in simulators if each.process.returncode]


def gather(rig, load):
    return Evidence(
        [decode(each) for each in read_topic(rig.kafka, "journal")],
        [decode(each)["request"] for each in read_topic(rig.kafka, "jobs")],
        read_topic(rig.kafka, "commands"),
        load.acknowledged,
        load.cancelled,
        load.runs(),
        {
            api.name: {table: list_rows(rig, api, table) for table in ("jobs", "nodes")}
            for api in rig.of_kind("api")
        },
    )


def forge_journal(rig):
    """Write a step a second time, as an unfenced decider would. The audit must object."""
    for part in [each for each in rig.parts if each.kind in PROCESSORS]:
        part.end()
    step, producer = read_topic(rig.kafka, "journal")[-1], Producer(rig.kafka)
    producer.produce("gangline.journal", step, partition=decode(step)["pool"])
    producer.flush()
    return [] if rig.call("audit", "verify").returncode == 1 else ["a step is doubled"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=720, help="for how long faults are made")
    parser.add_argument("--lanes", nargs="*", choices=LANES, default=LANES, help="what to break")
    parser.add_argument("--keep", type=Path, help="a new folder in which the logs are left")
    args, began = parser.parse_args(), time.monotonic()
    with contextlib.ExitStack() as stack:
        if folder := args.keep:
            folder.mkdir(0o700, parents=True)
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gangline-")))
        rig = stack.enter_context(Rig(folder.resolve(), small_disks=os.geteuid() == 0))
        summary = campaign(rig, args.seed, args.seconds, args.lanes)
    summary |= {"took_s": round(time.monotonic() - began), "load": round(os.getloadavg()[2], 1)}
    print(json.dumps(summary))
    return not summary["ok"]


if __name__ == "__main__":
    sys.exit(main())
