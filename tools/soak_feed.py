"""The cheapest load for a decider: requests and node reports, put straight on its topics."""

from confluent_kafka import Producer

from gangline.model.nodes import (
    Device,
    Heartbeat,
    NodeReport,
    Registration,
    ReplicaState,
    ReplicaStatus,
)
from gangline.model.requests import SubmitJob
from gangline.model.workload import gang_spec
from gangline.wire.codec import encode
from gangline.wire.wall_clock import now_ms
from tools.chaos.outsider import decode, open_topic

OFFER = Registration("127.0.0.1", 96_000, 1 << 20, [Device(n, "gpu") for n in range(8)])


class Feed:
    """Stands for the API, the monitor and every node."""

    def __init__(self, rig):
        self._producer = Producer(rig.kafka | {"enable.idempotence": True, "linger.ms": 5})
        self._commands = open_topic(rig.kafka, "commands")
        self._held, self._reports = {}, 0
        self.submitted = self.started = self.forgotten = 0

    def register(self, nodes):
        for number in range(nodes):
            self._held[f"node-{number}"] = {}
            self._report(f"node-{number}", 0)
        self._producer.flush()

    def submit(self, count, replicas=1, devices=1):
        for number in range(self.submitted, self.submitted + count):
            spec = gang_spec(f"job-{number}", replicas, devices, 1000, 1024)
            request = SubmitJob(f"{number:032x}/0", f"user-{number % 50}", spec)
            self._producer.produce("gangline.jobs", encode(request), partition=0)
        self.submitted += count
        self._producer.poll(0)

    def obey(self, *, finish):
        """Carry out the commands that have come. With `finish`, a replica succeeds at once."""
        state, applied = ReplicaState.EXITED if finish else ReplicaState.RUNNING, {}
        for record in self._commands.consume(10_000, 0.02):
            command = decode(record.value())
            held, applied[command["node"]] = self._held[command["node"]], command["sequence"]
            for launch in (each for start in command["start"] for each in start["launches"]):
                held[launch["id"]] = ReplicaStatus(launch["id"], state, launch["devices"])
                self.started += 1
            for launch in command["forget"]:
                self.forgotten += bool(held.pop(launch, None))
        for node, sequence in applied.items():
            self._report(node, sequence)
        self._producer.poll(0)
        return self.started

    def _report(self, node, sequence):
        self._reports += 1
        replicas = list(self._held[node].values())
        beat = Heartbeat(node, "boot", "feed", self._reports, OFFER, sequence, replicas=replicas)
        report = NodeReport(0, self._reports, now_ms(), beat)
        self._producer.produce("gangline.node-changes", encode(report), node, partition=0)
