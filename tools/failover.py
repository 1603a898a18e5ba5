"""How soon a standby decider commits its first decision, after the active one is killed or stopped.

    python -m tools.failover [--nodes 10000] [--rounds 5]

The clock runs from the signal until an outside reader has the successor's first committed step.
Half the devices are held by running gangs, and a request waits for the successor.
"""

import argparse
import json
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

from confluent_kafka import OFFSET_END

from tools.chaos.outsider import decode, open_topic
from tools.chaos.rig import Rig, wait_for
from tools.soak_feed import Feed

GROUP_TIMEOUT_MS, GANG = 3000, 8
# For a newcomer to have joined the group, and for the heartbeats of the two to drift apart.
SETTLE_S = 2.1


def fill(feed, nodes):
    feed.register(nodes)
    gangs = nodes // 2 // GANG
    feed.submit(gangs, replicas=GANG, devices=8)
    wait_for("the gangs", lambda: feed.obey(finish=False) >= gangs * GANG)


def take_over(rig, feed, active, number):
    """Seconds until a step that begins with a takeover has been committed."""
    journal = open_topic(rig.kafka, "journal", OFFSET_END)
    journal.poll(SETTLE_S)
    began = time.monotonic()
    active.wanted = False
    active.process.send_signal(number)
    feed.submit(1)
    while record := journal.poll(60):
        if any(
            each["message"][0].endswith("Takeover") for each in decode(record.value())["inputs"]
        ):
            journal.close()
            return time.monotonic() - began
    raise TimeoutError("no decider took over")


def measure(rig, nodes, rounds):
    rig.start_kafka(1, pools=1)
    active, feed = rig.serve("decider").await_ready(), Feed(rig)
    fill(feed, nodes)
    standby = rig.serve("decider").await_ready()
    times = {"kill": [], "stop": []}
    for _ in range(rounds):
        for how, number in (("kill", signal.SIGKILL), ("stop", signal.SIGTERM)):
            times[how].append(round(take_over(rig, feed, active, number), 2))
            active.end()
            active, standby = standby, active.start().await_ready()
    return {
        f"{how}_s": {"median": statistics.median_low(each), "most": max(each), "all": each}
        for how, each in times.items()
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="gangline-") as folder,
        Rig(Path(folder), GANGLINE_GROUP_TIMEOUT_MS=str(GROUP_TIMEOUT_MS)) as rig,
    ):
        result = measure(rig, args.nodes, args.rounds)
    print(json.dumps(result | {"nodes": args.nodes, "load": round(os.getloadavg()[0], 1)}))


if __name__ == "__main__":
    main()
