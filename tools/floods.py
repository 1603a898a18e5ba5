"""How long a quiet node and a quiet user wait during a flood: `python -m tools.floods`."""

import asyncio
import json
import multiprocessing
import statistics
import tempfile
import time
from collections import Counter
from itertools import count
from urllib.parse import urlsplit

import httpx
from confluent_kafka import Producer

from gangline.model.faults import FaultEvent, FaultKind
from gangline.wire.codec import encode
from gangline.wire.topics import Layout, node_partition
from tests.support.cluster import Cluster, eventually
from tests.support.outsider import read_all
from tests.support.rig import beat

SECONDS, RECORDS_PER_S, CONNECTIONS = 8, 2000, 400
PARTITION = node_partition("quiet", Layout().node_partitions)
NOISY = next(
    name
    for name in (f"noisy-{n}" for n in count())
    if node_partition(name, Layout().node_partitions) == PARTITION
)


def api_of(cluster, token=None):
    token = token or (cluster.home / "token").read_text()
    url, headers = cluster.json("status")["api"], {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{url}/v1", headers=headers, trust_env=False, timeout=120)


def publish(producer, topic, message):
    producer.produce(f"gangline.{topic}", encode(message), message.node, partition=PARTITION)
    producer.poll(0)


def send_changes(config):
    """Every record is news: a changed heartbeat, or a fault that begins or ends."""
    producer, start = Producer(config), time.monotonic()
    for n in range(SECONDS * RECORDS_PER_S // 2):
        time.sleep(max(0, start + 2 * n / RECORDS_PER_S - time.monotonic()))
        kind = FaultKind.RECOVER if n % 2 else FaultKind.OCCUR
        publish(producer, "heartbeats", beat(NOISY, counter=n + 1, unhealthy=f"change {n}"))
        publish(producer, "faults", FaultEvent(f"{n}", NOISY, 0, "xid-13", kind))
    producer.flush()


def send_requests(url, token, statuses):
    async def connection():
        address = urlsplit(url)
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        while time.monotonic() < end:
            writer.write(f"GET /v1/jobs?limit=300 HTTP/1.1\r\n{headers}\r\n".encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            seen[int(head.split()[1])] += 1
        writer.close()

    async def all_of_them():
        await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))

    headers = f"Host: {urlsplit(url).netloc}\r\nAuthorization: Bearer {token}\r\n"
    end, seen = time.monotonic() + SECONDS, Counter()
    asyncio.run(all_of_them())
    statuses.put(dict(seen))


def waits(probe, flood=None, *arguments):
    """Seconds that the probe takes, again and again, alone or while the flood lasts."""
    found, process = [], multiprocessing.get_context("spawn").Process(None, flood, None, arguments)
    process.start()
    while process.is_alive() if flood else len(found) < 10:
        start = time.monotonic()
        probe()
        found.append(time.monotonic() - start)
        time.sleep(0.1)
    process.join()
    assert process.exitcode == 0
    return {"median_s": round(statistics.median(found), 3), "longest_s": round(max(found), 3)}


def noisy_node(cluster):
    """The probe is a change of a node on the same partition, until the API shows it."""
    config, api, changes = cluster.kafka("agent"), api_of(cluster), count(1)
    producer = Producer(config | {"linger.ms": 0})

    def probe():
        change = next(changes)
        publish(producer, "heartbeats", beat("quiet", counter=change, unhealthy=f"word {change}."))
        while f"word {change}." not in api.get("/nodes").text:
            time.sleep(0.01)

    result = {"alone": waits(probe), "flooded": waits(probe, send_changes, config)}
    sent = SECONDS * RECORDS_PER_S
    eventually(lambda: f"change {sent // 2 - 1}" in api.get("/nodes").text)
    reports = read_all(cluster.kafka(), "node-changes")
    return result | {"sent": sent, "passed_on": sum(r.key() == NOISY.encode() for r in reports)}


def noisy_user(cluster):
    """The flood lists 300 jobs a request. The probe is another user's request for the nodes."""
    noisy, quiet = (cluster.json("token create", "--user", each)["token"] for each in "ab")
    held = [{"name": "held", "command": ["true"], "held": True}] * 300
    api_of(cluster, noisy).post("/jobs", json=held).raise_for_status()
    api, statuses = api_of(cluster, quiet), multiprocessing.get_context("spawn").SimpleQueue()

    def probe():
        api.get("/nodes").raise_for_status()

    alone = waits(probe)
    flooded = waits(probe, send_requests, cluster.json("status")["api"], noisy, statuses)
    seen = statuses.get()
    own = round(CONNECTIONS * SECONDS / sum(seen.values()), 3)
    return {"alone": alone, "flooded": flooded, "statuses": seen, "floods_own_wait_s": own}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, Cluster(home).up("--nodes=0") as running:
        print(json.dumps({"node": noisy_node(running), "user": noisy_user(running)}))
