"""A busy cluster of any size, drawn from a seed: its nodes, queues, jobs, faults and bookings."""

import random
import time

from msgspec.structs import replace

from gangline.model.nodes import Device
from gangline.wire.api_client import Client
from tools.bench.fleet import SILENT_MS, Fleet, Node

# The model and count of a node's devices. Racks take these in turn.
KINDS = [("h100", 8), ("h100", 8), ("a100", 8), ("h100", 8), ("l40s", 4), ("a100", 8), ("", 0)]
NODES_PER_RACK, RACKS_PER_ROW, USERS = 16, 20, 40
GROUPS, TEAMS = ("research", "product", "platform"), ("llm", "vision", "speech", "infra")
QUEUES = [f"{group}.{team}" for group in GROUPS for team in TEAMS]
WORDS = ("pretrain", "finetune", "eval", "distil", "Embed", "ablate", "export", "tokenise")


class _MixedNode(Node):
    ends_at_once = False

    def __init__(self, number):
        super().__init__(number, SILENT_MS)
        rack = number // NODES_PER_RACK
        model, count = KINDS[rack % len(KINDS)]
        self._offer = replace(
            self._offer,
            devices=[Device(index, model) for index in range(count)],
            labels={"rack": f"r{rack}", "row": f"w{rack // RACKS_PER_ROW}"},
            cpu_milli=(96 + 32 * (rack % 3)) * 1000,
        )
        self.restate()

    def obey(self, command):
        super().obey(command)
        for held in self.ledger.held.values() if self.ends_at_once else ():
            if not held.status.ended:
                held.ended(int(held.start.job.endswith("77")))


class _MixedFleet(Fleet):
    def join(self, count):
        for node in map(_MixedNode, range(count)):
            self._nodes[node.name] = node
            self._send("heartbeats", node, node.heartbeat)
        self._producer.flush()

    def end_replicas_at_once(self, at_once):
        for node in self._nodes.values():
            node.ends_at_once = at_once


def job(name, **keys):
    return {"name": name, "command": ["train"], "workdir": f"/shared/{name}", **keys}


def _drawn(draw, replicas, devices):
    size, appetite = draw.choice(devices), draw.choice([1, 1, 2])
    keys = {
        "replicas": draw.choice(replicas),
        "devices": size,
        "cpu": 4 * appetite * (size or 1),
        "memory": f"{32 * appetite * (size or 1):g}Gi",
        "queue": draw.choice(QUEUES),
        "project": f"p{draw.randrange(30)}",
        "time_limit": draw.choice([None, f"{draw.randrange(48, 200)}h"]),
    }
    if keys["devices"] and draw.random() < 0.3:
        keys["model"] = draw.choice(["h100", "a100"])
    if keys["replicas"] > 3 and draw.random() < 0.05:
        keys["topology"] = {"preferred": "rack"}
    return job(f"{draw.choice(WORDS)}-{draw.randrange(10**6)}", **keys)


def fill(home, nodes):
    """For each node about one job that has finished, one that runs and one that waits."""
    admin, fleet, draw = home.client(), _MixedFleet(home.settings()), random.Random(nodes)
    tokens = [admin.request("POST", "tokens", body={"user": f"u{n}"}) for n in range(USERS)]
    users = [Client(admin.url, each["token"]) for each in tokens]

    def submit(count, replicas, devices, **keys):
        share = -(-count // USERS)
        for turn, first in enumerate(range(0, count, share)):
            jobs = [_drawn(draw, replicas, devices) for _ in range(min(share, count - first))]
            users[turn].submit([each | keys for each in jobs])
        fleet.obey_until_quiet(1)

    team = {"reservations": True}
    group = {"guarantee": nodes, "queues": dict.fromkeys(TEAMS, team)}
    admin.apply_policy({"queues": dict.fromkeys(GROUPS, group)})
    fleet.join(nodes)
    while len(admin.nodes()) < nodes:
        time.sleep(1)

    fleet.end_replicas_at_once(True)
    admin.submit([job("needle", devices=1)])
    submit(nodes, [1, 1, 1, 2], [0, 0.5, 1, 2])
    while admin.jobs(1, state="active"):
        fleet.obey_until_quiet()
    fleet.end_replicas_at_once(False)

    admin.submit([job("giant", replicas=nodes // 5, devices=8, priority=9, framework="pytorch")])
    admin.submit([job("sweep", devices=1, array=f"0-{2 * nodes}%{nodes // 10}")])
    submit(nodes // 100, [4, 8, 16, 32], [4, 8], preemptible=False)
    submit(nodes, [1, 1, 1, 2, 3], [0, 0.25, 1, 1, 2, 4], preemptible=False)
    submit(nodes, [1, 2, 4, 8, 24], [4, 8, 8], priority=-1)
    admin.submit([job("urgent", replicas=nodes // 2, devices=8, priority=1)])
    admin.submit([job("last", replicas=4, devices=8, priority=-2, queue=QUEUES[0])])
    admin.submit([job("never", devices=16), job("follower", after="last")])

    for n in range(2 + nodes // 1000):
        booking = {"name": f"r{n}", "devices": 16, "queue": draw.choice(QUEUES), "for": "6h"}
        admin.request("POST", "reservations", body=booking | {"from": f"in {240 + 5 * n}h"})
    with_devices = [n for n in range(nodes) if KINDS[n // NODES_PER_RACK % len(KINDS)][1]]
    struck = [f"node-{n}" for n in draw.sample(with_devices, 1 + nodes // 200)]
    admin.request("POST", "nodes", "faults", body={"nodes": struck, "device": 1, "code": "xid-79"})
    fleet.obey_until_quiet(2)
