"""Gangline's side of the burst: gangs of one-device replicas on registered nodes that run nothing.

The clock runs from the first HTTP submission until a consumer in another process, built on
librdkafka and the published schema alone, has decoded the last committed start command.
"""

import asyncio
import io
import json
import logging
import multiprocessing
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import confluent_kafka
import fastavro
import psutil

from gangline.local.home import Home
from gangline.local.parts import recorded_parts
from gangline.local.supervisor import UpOptions, running_cluster
from gangline.model.nodes import Device, Heartbeat, Registration
from gangline.wire.bus import connect
from gangline.wire.codec import encode
from gangline.wire.topics import Topic

COMMAND_SCHEMA = Path(__file__).resolve().parent.parent / "schemas" / "command.avsc"
DEVICES = 8
# Like the peers' nodes, these do not beat during a burst, so they declare the longest interval.
OFFER = Registration(
    "127.0.0.1", 96_000, 1 << 20, [Device(n, "gpu") for n in range(DEVICES)], heartbeat_ms=3_600_000
)
REPLICA = {"devices": 1, "cpu": 8, "memory": "64Gi", "command": ["train"]}
SETTLE_S = 1.0


def consume(settings, partitions, pipe):
    """Told how many starts and stops to expect, answers when it has read them all."""
    schema = fastavro.parse_schema(json.loads(COMMAND_SCHEMA.read_text()))
    consumer = confluent_kafka.Consumer(
        {
            "bootstrap.servers": settings.brokers,
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": settings.sasl_username,
            "sasl.password": settings.password(),
            "group.id": "bench",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
    )
    topic = f"{settings.cluster}.commands"
    consumer.assign([confluent_kafka.TopicPartition(topic, n, 0) for n in range(partitions)])
    while expected := pipe.recv():
        commands, count = [], 0
        while count < expected:
            record = consumer.poll(60)
            commands.append(fastavro.schemaless_reader(io.BytesIO(record.value()[10:]), schema))
            count += len(commands[-1]["stop"])
            count += sum(len(start["launches"]) for start in commands[-1]["start"])
        finished = time.monotonic()
        held = Counter(
            (command["node"], device)
            for command in commands
            for start in command["start"]
            for launch in start["launches"]
            for device in launch["devices"]
        )
        pipe.send((finished, held, {command["node"]: command["sequence"] for command in commands}))
    consumer.close()


class Burst:
    def __init__(self, home, pipe):
        self.home, self.pipe = home, pipe
        self.settings, self.client = home.settings(), home.client()

    def beat(self, applied):
        """Each node says that it has applied so many commands, and holds nothing."""

        async def send():
            async with connect(self.settings) as bus, bus.producer() as producer:
                for node, last in applied.items():
                    beat = encode(Heartbeat(node, "boot", "bench", last + 1, OFFER, last))
                    await producer.send(bus.name(Topic.HEARTBEATS), beat, node.encode())
                await producer.flush()

        asyncio.run(send())

    def register(self, nodes):
        self.beat({f"node-{n}": 0 for n in range(nodes)})
        while len(self.client.nodes()) < nodes:
            time.sleep(0.5)

    def round(self, sizes):
        replicas = sum(sizes)
        jobs = [REPLICA | {"name": f"burst-{n}", "replicas": size} for n, size in enumerate(sizes)]
        clients = [self.home.client() for _ in range(min(len(jobs), 64))]
        time.sleep(SETTLE_S)
        self.pipe.send(replicas)
        cpu = self.cpu_seconds()

        def submit(lane):
            return [clients[lane].submit([job])[0]["id"] for job in jobs[lane :: len(clients)]]

        with ThreadPoolExecutor(len(clients)) as pool:
            began = time.monotonic()
            lanes = pool.map(submit, range(len(clients)))
            finished, held, _ = self.pipe.recv()
            ids = [job for lane in lanes for job in lane]
        used = {name: round(spent - cpu[name], 2) for name, spent in self.cpu_seconds().items()}
        if len(held) != replicas or any(device >= DEVICES for _, device in held):
            raise RuntimeError(f"{replicas} replicas were given {len(held)} distinct devices")
        self.empty(ids, replicas)
        return {"per_s": round(replicas / (finished - began)), "cpu_s": used}

    def empty(self, ids, replicas):
        self.pipe.send(replicas)
        for job in ids:
            self.client.cancel(job)
        self.beat(self.pipe.recv()[2])
        while self.client.jobs(1, state="active"):
            time.sleep(0.2)

    def cpu_seconds(self):
        parts = [part for part in recorded_parts(self.home) if part.name != "supervisor"]
        return {part.name: sum(psutil.Process(part.pid).cpu_times()[:2]) for part in parts}


def measure(nodes, replicas, job_size, warm_ups, rounds):
    logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)  # SASL without TLS, on loopback
    sizes = [min(job_size, replicas - first) for first in range(0, replicas, job_size)]
    with tempfile.TemporaryDirectory(prefix="gangline-bench-") as folder:
        home = Home(Path(folder))
        with running_cluster(home, UpOptions(brokers="", nodes=0)):
            ours, theirs = multiprocessing.Pipe()
            reader = multiprocessing.get_context("spawn").Process(
                target=consume, args=(home.settings(), 8, theirs), daemon=True
            )
            reader.start()
            theirs.close()
            burst = Burst(home, ours)
            burst.register(nodes)
            results = [burst.round(sizes) for _ in range(warm_ups + rounds)]
            ours.send(None)
            reader.join()
    timed = results[warm_ups:]
    median = statistics.median_low(each["per_s"] for each in timed)
    return next(each for each in timed if each["per_s"] == median) | {
        "first_per_s": results[0]["per_s"],
        "rounds_per_s": [each["per_s"] for each in timed],
    }
