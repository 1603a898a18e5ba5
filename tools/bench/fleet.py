"""The outside world, in a process of its own: nodes that run nothing, and a reader of commands.

What is timed uses librdkafka and the published schema alone.
"""

import contextlib
import io
import json
import multiprocessing
import time
import uuid
from collections import Counter, deque
from pathlib import Path

import confluent_kafka
import fastavro

from gangline.agent.ledger import STARTING, Ledger
from gangline.model.commands import Command
from gangline.model.faults import FaultEvent, FaultKind
from gangline.model.nodes import Device, Registration
from gangline.wire.codec import Decoder, encode
from gangline.wire.topics import Layout, node_partition

COMMAND_SCHEMA = Path(__file__).resolve().parents[2] / "schemas" / "command.avsc"
DEVICES, NODES_PER_RACK, PARTITIONS = 8, 32, Layout().node_partitions
# Like the peers' nodes, these do not beat during a burst, so they declare the longest interval.
SILENT_MS = 3_600_000
PATIENCE_S = 120


def kafka_config(settings):
    return {
        "bootstrap.servers": settings.brokers,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": settings.sasl_username,
        "sasl.password": settings.password(),
        "socket.nagle.disable": True,
    }


def committed_reader(settings, topic, partitions):
    options = {
        "group.id": "bench",
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
    }
    consumer = confluent_kafka.Consumer(kafka_config(settings) | options)
    consumer.assign([confluent_kafka.TopicPartition(topic, n, 0) for n in range(partitions)])
    return consumer


class Node:
    def __init__(self, number, interval_ms):
        self.name = f"node-{number}"
        self.partition = node_partition(self.name, PARTITIONS)
        self.ledger = Ledger(self.name, "boot", 0, wants_resync=False)
        self._offer = Registration(
            f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}",
            96_000,
            1 << 20,
            [Device(index, "gpu") for index in range(DEVICES)],
            {"rack": f"r{number // NODES_PER_RACK}"},
            heartbeat_ms=interval_ms,
        )
        self._beat = None
        self.restate()

    def obey(self, command):
        """Replicas start and stop at once."""
        self.ledger.apply(command)
        for held in self.ledger.held.values():
            if held.stop_grace_ms is not None and not held.status.ended:
                held.ended(143)
            elif held.status.state is STARTING:
                held.started()

    def restate(self):
        self._beat = self.ledger.heartbeat("bench", self._offer, self._beat)
        self.heartbeat = encode(self._beat)


class Fleet:
    def __init__(self, settings):
        self._prefix, self._decoder = f"{settings.cluster}.", Decoder()
        self._schema = fastavro.parse_schema(json.loads(COMMAND_SCHEMA.read_text()))
        self._consumer = committed_reader(settings, self._prefix + "commands", PARTITIONS)
        options = {"linger.ms": 0, "enable.idempotence": True, "queue.buffering.max.messages": 0}
        self._producer = confluent_kafka.Producer(kafka_config(settings) | options)
        self._nodes, self._unheeded = {}, []
        self._rota, self._interval_s = deque(), 0

    def join(self, count, interval_ms=SILENT_MS):
        fresh = [
            Node(number, interval_ms)
            for number in range(len(self._nodes), len(self._nodes) + count)
        ]
        self._nodes |= {node.name: node for node in fresh}
        self._interval_s, now = interval_ms / 1000, time.monotonic()
        for place, node in enumerate(fresh):
            if interval_ms == SILENT_MS:
                self._send("heartbeats", node, node.heartbeat)
            else:
                self._rota.append((now + self._interval_s * place / count, node))
        self._producer.flush()

    def heartbeats(self):
        return [(node.name, node.partition, node.heartbeat) for node in self._nodes.values()]

    def read_starts(self, replicas):
        """When the last was decoded, and the most that any device was given, in thousandths."""
        commands = []
        while replicas > 0:
            commands.append(self._read())
            replicas -= sum(len(start["launches"]) for start in commands[-1]["start"])
        finished, shares = time.monotonic(), Counter()
        for command in commands:
            for start in command["start"]:
                for device in (each for launch in start["launches"] for each in launch["devices"]):
                    shares[command["node"], device] += start["share"]
        return finished, max(shares.values(), default=0)

    def obey_until_quiet(self, quiet_s=0.5):
        deadline = time.monotonic() + quiet_s
        while self._unheeded or time.monotonic() < deadline:
            if self._obey():
                deadline = time.monotonic() + quiet_s
            self._unheeded += [each.value() for each in self._consumer.consume(10_000, 0.01)]
            self.beat()

    def time_restart(self):
        """From a fault under one job until every start of its next attempt has been read."""
        node = next(node for node in self._nodes.values() if node.ledger.held)
        self._nodes[node.name] = self._nodes.pop(node.name)  # so that the next fault is elsewhere
        start = next(iter(node.ledger.held.values())).start
        began, lacking = self._fault([node]), start.replicas
        while lacking:
            command = self._read()
            lacking -= sum(
                len(each["launches"]) for each in command["start"] if each["job"] == start.job
            )
            if command["stop"]:
                self._obey()
        seconds = time.monotonic() - began
        self._fault([node], FaultKind.RECOVER)
        self.obey_until_quiet(0.05)
        return seconds

    def time_storm(self, names):
        """From the first fault until every replica of every job that was hit has its stop."""
        struck = [self._nodes[name] for name in names]
        jobs = {
            held.start.job: held.start.replicas
            for node in struck
            for held in node.ledger.held.values()
        }
        began, lacking = self._fault(struck), sum(jobs.values())
        while lacking:
            lacking -= len(self._read()["stop"])
        seconds = time.monotonic() - began
        self.obey_until_quiet()
        self._fault(struck, FaultKind.RECOVER)
        return seconds, len(jobs)

    def beat(self):
        now, rota = time.monotonic(), self._rota
        while rota and rota[0][0] <= now:
            due, node = rota.popleft()
            self._send("heartbeats", node, node.heartbeat)
            rota.append((due + self._interval_s, node))
        self._producer.poll(0)

    @property
    def pause_s(self):
        """For how long there is nothing to send."""
        return max(self._rota[0][0] - time.monotonic(), 0.002) if self._rota else 1

    def _read(self):
        deadline = time.monotonic() + PATIENCE_S
        while (record := self._consumer.poll(0) or self._wait()) is None:
            if time.monotonic() > deadline:
                raise TimeoutError("the commands that were expected did not come")
        self._unheeded.append(data := record.value())
        return fastavro.schemaless_reader(io.BytesIO(data[10:]), self._schema)

    def _wait(self):
        self.beat()
        return self._consumer.poll(self.pause_s)

    def _obey(self):
        commands = [self._decoder.decode(data, Command) for data in self._unheeded]
        self._unheeded.clear()
        for command in commands:
            self._nodes[command.node].obey(command)
        for name in dict.fromkeys(command.node for command in commands):
            (node := self._nodes[name]).restate()
            self._send("heartbeats", node, node.heartbeat)
        return bool(commands)

    def _fault(self, nodes, kind=FaultKind.OCCUR):
        events = [
            encode(FaultEvent(uuid.uuid4().hex, node.name, 0, "xid-79", kind)) for node in nodes
        ]
        began = time.monotonic()
        for node, event in zip(nodes, events, strict=True):
            self._send("faults", node, event)
        return began

    def _send(self, topic, node, data):
        self._producer.produce(self._prefix + topic, data, node.name, node.partition)


def _serve(settings, pipe):
    fleet = Fleet(settings)
    while True:
        while not pipe.poll(fleet.pause_s):
            fleet.beat()
        method, arguments = pipe.recv()
        pipe.send(getattr(fleet, method)(*arguments))


class Remote:
    """Calls the methods of a `Fleet` in its own process."""

    def __init__(self, pipe):
        self._pipe = pipe

    def begin(self, method, *arguments):
        self._pipe.send((method, arguments))

    def result(self):
        return self._pipe.recv()

    def call(self, method, *arguments):
        self.begin(method, *arguments)
        return self.result()


@contextlib.contextmanager
def in_process(target, *arguments):
    process = multiprocessing.get_context("spawn").Process(
        target=target, args=arguments, daemon=True
    )
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def remote_fleet(settings):
    ours, theirs = multiprocessing.Pipe()
    with in_process(_serve, settings, theirs):
        theirs.close()
        yield Remote(ours)
