"""One process's connection to a cluster's topics."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaConnectionError
from msgspec import Struct

from gangline.model.base import Refused
from gangline.model.housekeeping import DeadLetter, PublishedSchema
from gangline.wire.codec import Decoder, M, UnknownSchema, Unreadable, encode, format_of
from gangline.wire.schemas import schema_of
from gangline.wire.settings import Settings
from gangline.wire.topics import LARGEST_RECORD_BYTES, Layout, Topic, node_partition

log = logging.getLogger(__name__)

Consumer = Any
Producer = Any
Record = Any
DEAD_LETTER_BYTES = 64 * 1024
BATCH_BYTES = 512 * 1024


@contextlib.asynccontextmanager
async def started(client: Any, settings: Settings) -> AsyncIterator[Any]:
    """Start an aiokafka client, and let go of it afterwards even if the broker is down."""
    stop = getattr(client, "stop", None) or client.close
    try:
        try:
            await client.start()
        except KafkaConnectionError as error:
            suspect = (
                "that `gangline hosts` still lists this host"
                if settings.host_key_file
                else "the SASL and TLS settings"
            )
            raise Unreachable(
                f"cannot connect to Kafka at {settings.brokers}; check that it runs, and {suspect}"
            ) from error
        yield client
    finally:
        # In a task of its own, since aiokafka lets a CancelledError escape while it is retrying.
        stopping = asyncio.create_task(stop())
        stopping.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([stopping], timeout=2)
        stopping.cancel()


class Unreachable(Refused):
    """No broker answered."""


class Bus:
    """Use `connect` to get one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.layout = Layout()
        self._decoder = Decoder()
        self._schemas_read = 0
        self._schemas_lock = asyncio.Lock()
        # Never fetches: Kafka answers a connection in order, so a long poll would delay it.
        self.lookup: Consumer = None

    def name(self, topic: Topic) -> str:
        return f"{self.settings.cluster}.{topic}"

    def partition(self, topic: Topic, number: int) -> Any:
        return TopicPartition(self.name(topic), number)

    def partition_of(self, node: str) -> int:
        return node_partition(node, self.layout.node_partitions)

    def consumer(self, **options: Any) -> contextlib.AbstractAsyncContextManager[Consumer]:
        defaults = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "max_partition_fetch_bytes": 4 * 1024 * 1024,
        }
        client = AIOKafkaConsumer(**self.settings.client_options() | defaults | options)
        return started(client, self.settings)

    def producer(self, **options: Any) -> contextlib.AbstractAsyncContextManager[Producer]:
        defaults = {
            "enable_idempotence": True,
            "max_batch_size": BATCH_BYTES,
            "max_request_size": LARGEST_RECORD_BYTES,
        }
        client = AIOKafkaProducer(**self.settings.client_options() | defaults | options)
        return started(client, self.settings)

    async def ends(self, partitions: Iterable[Any]) -> dict[Any, int]:
        """The offset after the last committed record of each partition."""
        return dict(await self.lookup.end_offsets(list(partitions)))

    async def beginning(self, partition: Any) -> int:
        return int((await self.lookup.beginning_offsets([partition]))[partition])

    async def read(self, partition: Any, offset: int | None = None) -> AsyncGenerator[Record, None]:
        """Every committed record from an offset, or the first, to the partition's present end."""
        end = (await self.ends([partition]))[partition]
        offset = await self.beginning(partition) if offset is None else offset
        if offset >= end:
            return
        async with self.consumer(fetch_max_wait_ms=50) as consumer:
            consumer.assign([partition])
            consumer.seek(partition, offset)
            # Commit markers take up offsets, so the last record's offset cannot tell the end.
            while await consumer.position(partition) < end:
                for record in (await consumer.getmany(timeout_ms=100)).get(partition, ()):
                    yield record

    async def decode(self, data: bytes | None, *kinds: type[M]) -> M:
        try:
            return self._decoder.decode(data, *kinds)
        except UnknownSchema:
            await self._read_schemas()
            return self._decoder.decode(data, *kinds)

    async def decode_own(self, record: Record, kind: type[M]) -> M:
        """For what the decider wrote. Skipping such a record would hide a loss, so this halts."""
        try:
            return await self.decode(record.value, kind)
        except Unreadable as error:
            place = f"offset {record.offset} of {record.topic} partition {record.partition}"
            raise Refused(f"cannot go on past {place}: {error}") from error

    async def _read_schemas(self) -> None:
        async with self._schemas_lock:
            partition = self.partition(Topic.SCHEMAS, 0)
            async for record in self.read(partition, self._schemas_read or None):
                self._schemas_read = record.offset + 1
                try:
                    self._decoder.learn(self._decoder.decode(record.value, PublishedSchema).text)
                except Unreadable as error:
                    log.warning("skipping offset %d of %s: %s", record.offset, record.topic, error)

    async def publish_schemas(self, producer: Producer, *kinds: type[Struct]) -> None:
        """Before writing these kinds, so that a reader of another version can resolve them."""
        sent = [
            await producer.send(
                self.name(Topic.SCHEMAS),
                encode(PublishedSchema(json.dumps(schema_of(kind)))),
                format_of(kind).header[2:].hex().encode(),
            )
            for kind in kinds
        ]
        await asyncio.gather(*sent)

    async def send_for_node(
        self, producer: Producer, topic: Topic, node: str, message: Struct
    ) -> None:
        key, partition = node.encode(), self.partition_of(node)
        await producer.send_and_wait(self.name(topic), encode(message), key, partition)


def dead_letter(record: Record, reason: object) -> bytes:
    log.warning(
        "dead letter at %s/%d/%d: %s", record.topic, record.partition, record.offset, reason
    )
    key, value = (part and part[:DEAD_LETTER_BYTES] for part in (record.key, record.value))
    return encode(
        DeadLetter(record.topic, record.partition, record.offset, str(reason), key, value)
    )


async def send_all(
    producer: Producer, partition: Any, records: Iterable[tuple[bytes | None, bytes]]
) -> list[asyncio.Future[Any]]:
    """Queue (key, value) records in as few batches as will hold them."""
    batches = [producer.create_batch()]
    for key, value in records:
        if batches[-1].append(timestamp=None, key=key, value=value) is None:
            batches.append(producer.create_batch())
            batches[-1].append(timestamp=None, key=key, value=value)
    return [
        await producer.send_batch(batch, partition.topic, partition=partition.partition)
        for batch in batches
        if batch.record_count()
    ]


@contextlib.asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Bus]:
    bus = Bus(settings)
    async with bus.consumer() as bus.lookup:
        topics = await bus.lookup._client.fetch_all_metadata()
        pools = topics.partitions_for_topic(bus.name(Topic.GANGS))
        nodes = topics.partitions_for_topic(bus.name(Topic.HEARTBEATS))
        if not pools or not nodes:
            raise Unreachable(
                f"Kafka at {settings.brokers} shows no topics for cluster {settings.cluster};"
                " create them with `gangline init`"
            )
        bus.layout = Layout(len(pools), len(nodes))
        yield bus
