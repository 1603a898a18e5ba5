"""Steady work: real processes through the API, and simulated gangs straight through Kafka."""

import http.client
import json
import random
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from tools.chaos.rig import CLOSING, GANGLINE, wait_for

POOLS, AGENTS_A_POOL, SIMULATED_A_POOL = 2, 2, 40
REAL_JOBS_A_SECOND, SIMULATED_JOBS_A_SECOND = 0.7, 1.5


def queue_of(pool):
    return f"pool-{pool}" if pool else "default"


def ask(rig, api, path, body=None, key=""):
    """The answer and its headers, or None if trying again may give one."""
    headers = {"Authorization": f"Bearer {rig.token}"} | ({"Idempotency-Key": key} if key else {})
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{api.port}/v1/{path}", data, headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=8) as response:
            return json.load(response), response.headers
    except urllib.error.HTTPError as error:
        if error.code < 500:
            raise RuntimeError(f"{api.name} refused {path}: {error.read()}") from error
    except (OSError, http.client.HTTPException):
        pass
    return None


def list_rows(rig, api, path):
    rows, query = [], ""
    while query is not None:
        page, headers = wait_for(f"{api.name} to answer", lambda q=query: ask(rig, api, path + q))
        rows += page
        query = headers["Link"][1:].partition(">")[0] if "Link" in headers else None
    return rows


class Load:
    def __init__(self, rig, seed):
        self._rig, self._seed = rig, seed
        self._runs, self._go = rig.folder / "runs", rig.folder / "go"
        self._runs.touch()
        self.acknowledged, self.cancelled, self.slowest_answer_s = {}, set(), 0.0

    def start_agents(self):
        for number in range(POOLS * AGENTS_A_POOL):
            flags = [f"--name=real-{number}", f"--pool={number % POOLS}", "--label=kind=real"]
            flags += ["--address=127.0.0.1", "--devices=16", "--cpu=96", "--memory=1Ti"]
            self._rig.add("agent", [*GANGLINE, "agent", "--heartbeat=2s", *flags]).start()

    def start_simulators(self, seconds):
        for pool in range(POOLS):
            draw = random.Random(f"{self._seed}/simulator/{pool}")
            jobs = [
                {
                    "name": f"simulated-{pool}-{number}",
                    "queue": queue_of(pool),
                    "at": f"{draw.uniform(0, seconds):.3f}s",
                    "runs_for": f"{draw.uniform(1, 15):.3f}s",
                    # The largest are published on `gangs`.
                    "replicas": draw.choices([1, 2, 4, 20], [10, 5, 3, 1])[0],
                    "devices": draw.choice([1, 2, 8]),
                    "require": {"kind": "simulated"},
                }
                for number in range(round(seconds * SIMULATED_JOBS_A_SECOND))
            ]
            nodes = {"name": f"p{pool}", "count": SIMULATED_A_POOL, "labels": {"kind": "simulated"}}
            scenario = self._rig.folder / f"scenario-{pool}.json"
            scenario.write_text(json.dumps({"nodes": [nodes], "jobs": jobs}))
            command = [*GANGLINE, "simulate", scenario, "--live", f"--pool={pool}"]
            self._rig.add("simulator", command).start().wanted = False  # it ends with its jobs

    def run(self, until):
        """One gang in each pool lasts through all of it. Returns when every job is acknowledged."""
        draw, sent = random.Random(f"{self._seed}/load"), []
        for pool in range(POOLS):
            self._submit(f"steady-{pool}", pool, 4, f"until [ -e {self._go} ]; do sleep 2; done")
        with ThreadPoolExecutor(64) as users:
            while time.monotonic() < until and not CLOSING.is_set():
                name, pool = f"real-{len(sent)}", draw.randrange(POOLS)
                if draw.random() < 0.1:
                    sent.append(users.submit(self._submit_and_cancel, name, pool))
                else:
                    work = f"sleep {draw.uniform(0, 8):.1f}"
                    sent.append(users.submit(self._submit, name, pool, draw.randint(1, 2), work))
                time.sleep(draw.expovariate(REAL_JOBS_A_SECOND))
        for each in sent:
            each.result()

    def finish(self):
        self._go.touch()

    def runs(self):
        """A line for each time that a real replica began: its job's name and its rank."""
        return self._runs.read_text().splitlines()

    def _submit(self, name, pool, replicas, work):
        job = {"name": name, "queue": queue_of(pool), "replicas": replicas, "devices": 1}
        script = f"echo {name} $GANGLINE_RANK >> {self._runs}; {work}"
        job |= {"require": {"kind": "real"}, "command": ["sh", "-c", script]}
        self.acknowledged[name] = self._insist("jobs", job, name)[0]["id"]

    def _submit_and_cancel(self, name, pool):
        self._submit(name, pool, 1, "sleep 3600")
        time.sleep(3)
        self._insist(f"jobs/{self.acknowledged[name]}/cancel", {}, f"cancel-{name}")
        self.cancelled.add(name)

    def _insist(self, path, body, key):
        """As a careful client does: the same key, at any replica, until one answers."""
        began, draw = time.monotonic(), random.Random(key)

        def attempt():
            return ask(self._rig, draw.choice(self._rig.of_kind("api")), path, body, key)

        answer, _ = wait_for(f"an answer to {key}", attempt, 300)
        self.slowest_answer_s = max(self.slowest_answer_s, time.monotonic() - began)
        return answer
