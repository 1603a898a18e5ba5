"""`demo --keep`, and the console's past against the audit's own replay of the same journal."""

import contextlib
import json
import random
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from tests.support.cluster import Cluster, eventually

pytestmark = [pytest.mark.kafka, pytest.mark.system]


def checkpoints(cluster):
    (index,) = cluster.home.rglob("pool-0.sqlite")
    with contextlib.closing(sqlite3.connect(index)) as db:
        return db.execute("SELECT count(*) FROM checkpoints").fetchone()[0]


def test_it_stays_up_remembers_its_past_and_leaves_nothing(tmp_path):
    with Cluster(tmp_path).background("demo", "--keep", "--json", stdout=subprocess.PIPE) as demo:
        text = b""
        while not text.rstrip().endswith(b"}"):
            assert demo.poll() is None
            text += demo.stdout.readline()
        told, began = json.loads(text), time.time()
        cluster, (url, _, code) = Cluster(told["home"]), told["console"].partition("#code=")
        with httpx.Client(base_url=f"{url}v1/", trust_env=False, timeout=60) as api:
            token = api.post("sessions", json={"code": code}).json()["token"]
            api.headers["Authorization"] = f"Bearer {token}"
            assert len(api.get("reservations").json()) == 3
            # Enough to fill the journal up to its first checkpoint.
            filler = {"name": "filler", "replicas": 3, "devices": 8, "command": ["true"]}
            assert api.post("jobs", json=[filler] * 500).is_success
            cluster.reach("train-1", "running", attempts=2)
            eventually(lambda: "training from step" in cluster.call("logs", "train-1").stdout)
            eventually(lambda: api.get("console/series").is_success and checkpoints(cluster))
            chance = random.Random(1)
            times = [time.time() - 5, *(chance.uniform(began, time.time() - 1) for _ in range(5))]
            for at in (round(each, 3) for each in times):
                replayed = cluster.json("audit state", f"--at={at}")
                jobs = api.get("console/jobs", params={"at": at, "limit": 1000}).json()
                assert jobs[::-1] == replayed["jobs"]
                racks = api.get("console/overview", params={"at": at}).json()["racks"]
                states = {name: state for rack in racks.values() for name, state, _, _ in rack}
                assert states == {node["name"]: node["state"] for node in replayed["nodes"]}
        running = cluster.processes()
        demo.send_signal(signal.SIGINT)
        assert demo.wait(90) == 0
    assert not Path(told["home"]).exists()
    eventually(lambda: not any(each.is_running() for each in running))
