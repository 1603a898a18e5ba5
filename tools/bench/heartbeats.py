"""What it costs to hear from nodes that have nothing new to say."""

import asyncio
import time

import confluent_kafka
from confluent_kafka.admin import AdminClient, OffsetSpec

from gangline.model.events import PresenceChanged
from gangline.wire.bus import connect
from gangline.wire.journal import decode_events
from gangline.wire.topics import Topic
from tools.bench.fleet import PARTITIONS, kafka_config
from tools.bench.rig import CONNECTIONS

INTERVAL_MS = 5000


def per_cpu_second(rig, rounds):
    """Each is a request of its own, on one of 64 connections, as fast as they are taken."""
    options = {"linger.ms": 0, "batch.num.messages": 1, "acks": "all"}
    producers = [
        confluent_kafka.Producer(kafka_config(rig.settings) | options) for _ in range(CONNECTIONS)
    ]
    beats, topic = rig.fleet.call("heartbeats"), f"{rig.settings.cluster}.heartbeats"

    def send(times):
        before = rig.cpu_seconds()
        for _ in range(times):
            for place, (name, partition, data) in enumerate(beats):
                producers[place % CONNECTIONS].produce(topic, data, name, partition)
            for producer in producers:
                producer.flush()
        _until_read(rig, topic)
        after = rig.cpu_seconds()
        return {part: round(after[part] - before[part], 2) for part in ("monitor", "broker")}

    send(rounds)  # to warm the broker up
    used = send(rounds)
    return {"per_cpu_s": round(rounds * len(beats) / sum(used.values())), "cpu_s": used}


def _until_read(rig, topic):
    """Until the monitors' group has committed all that is there now."""
    partitions = [confluent_kafka.TopicPartition(topic, n) for n in range(PARTITIONS)]
    admin, latest = AdminClient(kafka_config(rig.settings)), OffsetSpec.latest()
    ends = {
        each.partition: end.result().offset
        for each, end in admin.list_offsets(dict.fromkeys(partitions, latest)).items()
    }
    group = confluent_kafka.ConsumerGroupTopicPartitions(
        f"{rig.settings.cluster}.monitor", partitions
    )
    while True:
        (answer,) = admin.list_consumer_group_offsets([group]).values()
        if all(each.offset >= ends[each.partition] for each in answer.result().topic_partitions):
            return
        time.sleep(0.2)


def hold(rig, nodes, seconds):
    """How many nodes were ever thought silent, and how far behind the monitor was at the end."""
    rig.add_nodes(nodes, INTERVAL_MS)
    before = rig.cpu_seconds()
    time.sleep(seconds)
    busy = (rig.cpu_seconds()["monitor"] - before["monitor"]) / seconds
    began = time.monotonic()
    _until_read(rig, f"{rig.settings.cluster}.heartbeats")
    behind = time.monotonic() - began
    return {
        "doubted": asyncio.run(_doubted(rig.settings)),
        "monitor_cores": round(busy, 2),
        "behind_s": round(behind, 1),
    }


async def _doubted(settings):
    async with connect(settings) as bus:
        records = [
            decode_events(each.value) async for each in bus.read(bus.partition(Topic.JOURNAL, 0))
        ]
    return len(
        {
            event.node
            for each in records
            for event in each.events
            if isinstance(event, PresenceChanged)
        }
    )
