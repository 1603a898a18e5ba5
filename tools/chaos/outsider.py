"""Read the topics as a stranger would: with confluent-kafka and the published schemas alone."""

import io
import json
from functools import cache
from pathlib import Path

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from fastavro.schema import fingerprint, to_parsing_canonical_form

SCHEMAS = Path(__file__).parents[2] / "schemas"


@cache
def _schemas():
    texts = (json.loads(path.read_text()) for path in SCHEMAS.glob("*.avsc"))
    return {
        bytes.fromhex(fingerprint(to_parsing_canonical_form(each), "CRC-64-AVRO")): (
            fastavro.parse_schema(each)
        )
        for each in texts
    }


def decode(data):
    """A branch of a union of records comes as its full name and its fields."""
    return fastavro.schemaless_reader(
        io.BytesIO(data[10:]),
        _schemas()[data[2:10]],
        return_record_name=True,
        return_record_name_override=True,
    )


def open_topic(kafka, topic, offset=OFFSET_BEGINNING, **options):
    fixed = {"group.id": "outsider", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
    consumer = Consumer(kafka | fixed | {"isolation.level": "read_committed"} | options)
    name = f"gangline.{topic}"
    numbers = consumer.list_topics(name, timeout=60).topics[name].partitions
    consumer.assign([TopicPartition(name, number, offset) for number in numbers])
    return consumer


def read_topic(kafka, topic):
    """The value of every committed record, in order within each partition."""
    consumer, values = open_topic(kafka, topic, **{"enable.partition.eof": True}), []
    unfinished = {each.partition for each in consumer.assignment()}
    while unfinished:
        if (record := consumer.poll(60)) is None:
            raise TimeoutError(f"{topic} cannot be read to its end")
        if not (error := record.error()):
            values.append(record.value())
        elif error.code() == KafkaError._PARTITION_EOF:
            unfinished.discard(record.partition())
        else:
            raise KafkaException(error)
    consumer.close()
    return values
