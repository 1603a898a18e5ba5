"""A short chaos campaign, and faults that one meets too seldom to count on."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, eventually

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

# Until it has to ask the group again, it is told that the journal is empty.
MISLED_DECIDER = """
from gangline.processors.membership import Membership
from gangline.wire.bus import Bus

ends, ask_again = Bus.ends, Membership.ask_again

async def stale_ends(bus, partitions):
    found = await ends(bus, partitions)
    return {each: 0 if each.topic.endswith("journal") else end for each, end in found.items()}

def undeceive(membership):
    Bus.ends = ends
    ask_again(membership)

Bus.ends, Membership.ask_again = stale_ends, undeceive
"""

# The first time that it runs, Faust hands it nothing.
DEAF_MONITOR = """
import asyncio, os
from gangline.processors import monitor

if "WAS_DEAF" not in os.environ:
    os.environ["WAS_DEAF"] = "yes"
    monitor.DEAF_S, monitor.Monitor._absorb = 5, lambda *_: asyncio.Future()
"""


@pytest.mark.parametrize(
    ("part", "flaw", "noticed"),
    [("decider", MISLED_DECIDER, "Outrun"), ("monitor", DEAF_MONITOR, "Deaf")],
    ids=["a stale end of the journal", "a hung reader"],
)
def test_a_part_notices_and_recovers(tmp_path, part, flaw, noticed):
    script = f"{flaw}\nfrom gangline.cli.main import main\nmain()"
    with contextlib.ExitStack() as running:
        cluster = running.enter_context(Cluster(tmp_path / "home").up("--nodes=1"))
        cluster.call("run", "--name=before", "--", "true")
        os.kill(cluster.part("supervisor")["pid"], signal.SIGKILL)
        os.kill(cluster.part(part)["pid"], signal.SIGTERM)
        flawed = subprocess.Popen(
            [sys.executable, "-c", script, "serve", part],
            env=cluster.neighbour(tmp_path / "other").env,
            stderr=running.enter_context((log := tmp_path / "log").open("w")),
        )
        running.callback(flawed.kill)
        eventually(lambda: noticed in log.read_text())
        cluster.call("run", "--name=after", "--", "true")
        assert [row["name"] for row in cluster.json("jobs")] == ["before", "after"]
        assert cluster.json("audit verify")["ok"]


def test_a_monitor_stops_though_faust_leaves_a_thread_behind(tmp_path):
    script = "import threading; threading.Thread(target=threading.Event().wait).start()\n"
    script += "from gangline.cli.main import main; main()"
    with Cluster(tmp_path / "home").up("--nodes=0") as cluster:
        env = cluster.neighbour(tmp_path / "other").env
        env["GANGLINE_READY_FILE"] = str(ready := tmp_path / "ready")
        monitor = subprocess.Popen([sys.executable, "-c", script, "serve", "monitor"], env=env)
        try:
            eventually(ready.exists)
            monitor.terminate()
            assert monitor.wait(60) == 0
        finally:
            monitor.kill()


def test_a_short_campaign_loses_and_doubles_nothing():
    command = [sys.executable, "-m", "tools.chaos", "--seconds=60"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)
    summary = json.loads(done.stdout)
    assert (summary["problems"], summary["sabotages"]["unnoticed"]) == ({}, [])
    assert summary["faults"] >= 5
