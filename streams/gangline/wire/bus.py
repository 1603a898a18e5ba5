"""One process's connection to a cluster's topics."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.producer import sender
from msgspec import Struct

from gangline.model.base import Refused
from gangline.model.housekeeping import DeadLetter, PublishedSchema, RegistryIds
from gangline.wire.codec import (
    HEADER_BYTES,
    Decoder,
    M,
    RegistryFramed,
    UnknownSchema,
    Unreadable,
    encode,
    format_of,
    registry_prefix,
)
from gangline.wire.framing import Framing, FramingProducer, UnframingConsumer
from gangline.wire.registry import Registry, once_it_answers
from gangline.wire.schemas import schema_of
from gangline.wire.settings import Settings
from gangline.wire.topics import LARGEST_RECORD_BYTES, Layout, Topic, node_partition

log = logging.getLogger(__name__)

Consumer = Any
Producer = Any
Record = Any
DEAD_LETTER_BYTES = 64 * 1024
BATCH_BYTES = 512 * 1024
# A transaction that begins while the last is being completed is told to wait. aiokafka has no
# setting for how long, and its 20 ms is more than a whole step takes.
sender.BACKOFF_OVERRIDE = 0.001
FRAMING_CHECK_S = 15
MISS_LASTS_S = 1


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
        self.framing = Framing()
        self.registry = Registry(settings) if settings.registry_url else None
        self._decoder = Decoder()
        self._missed: tuple[bytes, float, str] | None = None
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
        client = UnframingConsumer(**self.settings.client_options() | defaults | options)
        return started(client, self.settings)

    @contextlib.asynccontextmanager
    async def producer(self, **options: Any) -> AsyncIterator[Producer]:
        """Give it single-object values. It frames them as the cluster has announced."""
        defaults = {
            "enable_idempotence": True,
            "max_batch_size": BATCH_BYTES,
            "max_request_size": LARGEST_RECORD_BYTES,
        }
        await self.learn_framing()
        options = self.settings.client_options() | defaults | options
        async with started(FramingProducer(self.framing, **options), self.settings) as producer:
            following = asyncio.create_task(self._follow_framing())
            try:
                yield producer
            finally:
                following.cancel()

    async def learn_framing(self) -> None:
        partition = self.partition(Topic.REGISTRY, 0)
        if (end := (await self.ends([partition]))[partition]) != self.framing.read_to:
            async for record in self.read(partition, max(end - 1, 0)):
                self.framing.take(await self.decode_own(record, RegistryIds))
            self.framing.read_to = end

    async def _follow_framing(self) -> None:
        while True:
            await asyncio.sleep(FRAMING_CHECK_S)
            with contextlib.suppress(KafkaError, Unreachable):
                await self.learn_framing()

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
        """It waits for a registry that it needs, whose silence is no fault of the record."""
        try:
            return self._decoder.decode(data, *kinds)
        except (UnknownSchema, RegistryFramed):
            return self._decoder.decode(await once_it_answers(lambda: self.resolve(data)), *kinds)

    async def resolve(self, data: bytes | None) -> bytes:
        """The single-object form, once the writer's schema is learnt."""
        data = data or b""
        name = registry_prefix(data) or data[:HEADER_BYTES]
        # So that a flood under one unknown schema does not ask about it for each record.
        if self._missed and self._missed[0] == name and time.monotonic() < self._missed[1]:
            raise Unreadable(self._missed[2])
        try:
            if registry_prefix(data):
                data = await self._header_for(name) + data[len(name) :]
            if self._decoder.lacks_schema(data):
                await self._read_schemas()
                self._decoder.writer_of(data)
        except Unreadable as error:
            self._missed = name, time.monotonic() + MISS_LASTS_S, str(error)
            raise
        return data

    def needs_registry(self, data: bytes) -> bool:
        return bool(prefix := registry_prefix(data)) and prefix not in self.framing.headers

    async def _header_for(self, prefix: bytes) -> bytes:
        if prefix not in self.framing.headers:
            await self.learn_framing()
        if header := self.framing.headers.get(prefix):
            return header
        if not self.registry:
            raise RegistryFramed
        if not (header := self._decoder.learn(await self.registry.schema(prefix))):
            raise Unreadable("its schema in the registry is of no message that Gangline knows")
        self.framing.headers[prefix] = header
        return header

    def fields(self, data: bytes) -> tuple[str, Any] | None:
        return self._decoder.fields(data)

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
    for key, plain in records:
        value, headers = producer.frame(partition.topic, plain)
        if batches[-1].append(timestamp=None, key=key, value=value, headers=headers) is None:
            batches.append(producer.create_batch())
            batches[-1].append(timestamp=None, key=key, value=value, headers=headers)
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
        if not (pools and nodes and topics.partitions_for_topic(bus.name(Topic.REGISTRY))):
            raise Unreachable(
                f"Kafka at {settings.brokers} lacks the topics of cluster {settings.cluster};"
                " create them with `gangline init`"
            )
        bus.layout = Layout(len(pools), len(nodes))
        yield bus
