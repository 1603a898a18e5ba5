"""What docs/protocol.md tells a stranger to write, with confluent-kafka and Apache Avro."""

import io
from functools import cache
from pathlib import Path

import avro.io
import avro.schema
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

SCHEMAS = Path(__file__).parents[2] / "schemas"


@cache
def schema(name):
    return avro.schema.parse((SCHEMAS / f"{name}.avsc").read_text())


def encode(kind, datum):
    """Apache's writer does not fill in defaults."""
    writer = schema(kind) if isinstance(kind, str) else kind
    out = io.BytesIO()
    avro.io.DatumWriter(writer).write(_with_defaults(writer, datum), avro.io.BinaryEncoder(out))
    return b"\xc3\x01" + writer.fingerprint() + out.getvalue()


def _with_defaults(writer, datum):
    if writer.type == "array":
        return [_with_defaults(writer.items, item) for item in datum]
    if writer.type != "record":
        return datum
    return {
        field.name: _with_defaults(field.type, datum[field.name])
        if field.name in datum
        else field.default
        for field in writer.fields
    }


def decode(kind, data):
    assert data[:10] == b"\xc3\x01" + schema(kind).fingerprint()
    return avro.io.DatumReader(schema(kind)).read(avro.io.BinaryDecoder(io.BytesIO(data[10:])))


def send(config, topic, value, key=None, **where):
    """Returns the broker's error, if any."""
    results = []
    producer = Producer(config | {"partitioner": "murmur2_random", "message.timeout.ms": 20_000})
    producer.produce(
        f"gangline.{topic}", value, key, on_delivery=lambda error, _: results.append(error), **where
    )
    producer.flush()
    return results[0]


def read_all(config, topic):
    """Every committed record that the topic holds now."""
    options = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer(
        config | options | {"isolation.level": "read_committed", "fetch.wait.max.ms": 20}
    )
    name, records = f"gangline.{topic}", []
    unfinished = set(consumer.list_topics(name).topics[name].partitions)
    consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for number in unfinished])
    while unfinished:
        record = consumer.poll(30)
        if record.error():
            unfinished.discard(record.partition())
        else:
            records.append(record)
    consumer.close()
    return records


def commands_for(config, node):
    return [
        decode("command", each.value())
        for each in read_all(config, "commands")
        if each.key() == node.encode()
    ]


def heartbeat(node, counter, registration=(), **fields):
    offer = {"address": node, "cpu_milli": 8000, "memory_mib": 4096} | dict(registration)
    fixed = {"node": node, "boot_id": "boot-1", "session": "run-1", "counter": counter}
    return encode("heartbeat", fixed | {"registration": offer} | fields)
