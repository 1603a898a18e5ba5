"""The Faust application around `Tenure`, with the node table in RocksDB.

Faust only reads plain topics and keeps the table. It touches no transaction, and what the monitor
says goes through an idempotent producer of our own.
"""

import asyncio
import contextlib
import logging
import os
import sys
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

import faust
from aiokafka.errors import KafkaError

from gangline.model.faults import FaultEvent
from gangline.model.housekeeping import DeadLetter
from gangline.model.nodes import Heartbeat, MonitorGap, NodeReport, Tick
from gangline.processors.table_folder import choose_store, discard_if_at_fault
from gangline.processors.tenure import Tenure, node_of
from gangline.processors.watch import TICK_MS, TooManyFaults
from gangline.wire.bus import Bus, Producer, Record, dead_letter
from gangline.wire.codec import Unreadable, encode
from gangline.wire.framing import unframe
from gangline.wire.readiness import announce_ready
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import LARGEST_RECORD_BYTES, Topic

log = logging.getLogger(__name__)

# Our own ticks come back on every partition, so only a reader that is stuck hears nothing.
DEAF_S = 15


class Deaf(Exception):
    """Kafka answers, and Faust hands over nothing. It can hang so after a rebalance."""


class Monitor:
    def __init__(self, bus: Bus, producer: Producer, folder: Path) -> None:
        self._bus, self._producer = bus, producer
        self._tenures: dict[int, Tenure] = {}
        # An unchanged heartbeat is the same bytes, and need not be decoded again.
        self._last_beats: dict[bytes, tuple[bytes, Heartbeat]] = {}
        self._unheard_s: Counter[int] = Counter()  # by partition
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._heartbeats, self._faults = bus.name(Topic.HEARTBEATS), bus.name(Topic.FAULTS)
        self._app = app = _application(bus, folder)
        self._table = app.Table(
            "nodes",
            key_type=bytes,
            value_type=bytes,
            partitions=bus.layout.node_partitions,
            on_changelog_event=self._note_recovery,
            options={
                "driver": "rocksdict",
                "block_cache_size": 8 << 20,
                "write_buffer_size": 4 << 20,
            },
        )
        app.agent(app.topic(self._heartbeats, self._faults), name="watch")(self._consume)
        app.on_rebalance_complete.connect(self._forget_tenures)
        app.on_partitions_revoked.connect(self._forget_tenures)

    async def run(self) -> None:
        await self._bus.publish_schemas(self._producer, NodeReport, MonitorGap, Tick, DeadLetter)
        self._app.finalize()
        try:
            await until_first_ends(self._work(), self._listen_for_deafness())
        finally:
            await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=4)

    async def _work(self) -> None:
        await self._app.start()
        while not self._failure.done():
            if self._app.crashed or self._app.should_stop:
                raise self._app.crash_reason or RuntimeError("Faust stopped")
            await self._tick()
            await asyncio.wait([self._failure], timeout=TICK_MS / 1000)
        await self._failure

    async def _listen_for_deafness(self) -> None:
        numbers = range(self._bus.layout.node_partitions)
        while True:
            await asyncio.sleep(1)
            expected = list(numbers if self._app.rebalancing else self._tenures)
            self._unheard_s = Counter({n: self._unheard_s[n] + 1 for n in expected})
            if late := [n for n in expected if self._unheard_s[n] > 2]:
                with contextlib.suppress(KafkaError):
                    await self._bus.ends(self._bus.partition(Topic.HEARTBEATS, n) for n in late)
                    if max(self._unheard_s[n] for n in late) > DEAF_S:
                        raise Deaf(f"nothing has come from partitions {late}")

    async def _note_recovery(self, _: Any) -> None:
        self._unheard_s.clear()

    async def _forget_tenures(self, *_: Any, **__: Any) -> None:
        self._tenures.clear()
        self._last_beats.clear()

    async def _tick(self) -> None:
        if self._app.rebalancing:
            return
        numbers = [n for topic, n in self._app.consumer.assignment() if topic == self._heartbeats]
        await asyncio.gather(*map(self._send_ticks, numbers))
        if all(tenure.caught_up for tenure in self._tenures.values()):
            announce_ready()

    async def _send_ticks(self, partition: int) -> None:
        for topic, tick in self._tenure(partition).ticks():
            name = self._bus.name(topic)
            await self._producer.send_and_wait(name, encode(tick), partition=partition)

    def _tenure(self, partition: int) -> Tenure:
        if partition not in self._tenures:
            stored = [
                (key, row)
                for key, row in self._table.items()
                if self._bus.partition_of(node_of(key)) == partition
            ]
            self._tenures[partition] = Tenure(uuid.uuid4().hex, stored)
        return self._tenures[partition]

    async def _consume(self, stream: Any) -> None:
        async for event in stream.events():
            try:
                unframe(event.message)
                await self._absorb(event.message)
            except Exception as error:
                # Faust would acknowledge the record and go on. A new tenure restates everything.
                self._fail(error)
                await asyncio.Future()

    async def _absorb(self, record: Record) -> None:
        self._unheard_s[record.partition] = 0
        try:
            message = await self._read(record)
            if not isinstance(message, Tick):
                home = self._bus.partition_of(message.node)
                if home != record.partition:
                    key = message.node.encode()
                    await self._producer.send_and_wait(record.topic, record.value, key, home)
                    return
            tenure = self._tenure(record.partition)
            source = Topic.FAULTS if record.topic == self._faults else Topic.HEARTBEATS
            tenure.absorb(source, record.offset, _time(record), message)
        except (Unreadable, TooManyFaults) as reason:
            letter = dead_letter(record, reason)
            sent = await self._producer.send(self._bus.name(Topic.DEAD_LETTERS), letter)
            sent.add_done_callback(self._check_delivery)
            return
        if tenure.watch.outbox or tenure.watch.unsaved:
            outbox, writes = tenure.take_output()
            for pool, news in outbox:
                about = news.heartbeat.node if isinstance(news, NodeReport) else "monitor gap"
                topic = self._bus.name(Topic.NODE_CHANGES)
                sent = await self._producer.send(topic, encode(news), about.encode(), pool)
                sent.add_done_callback(self._check_delivery)
            for key, row in writes:
                if row is None:
                    self._table.pop(key, None)
                else:
                    self._table[key] = row

    async def _read(self, record: Record) -> Heartbeat | FaultEvent | Tick:
        message: Heartbeat | FaultEvent | Tick
        if record.topic == self._faults:
            message = await self._bus.decode(record.value, FaultEvent, Tick)
            return message
        last_beats = self._last_beats
        if (last := last_beats.get(record.key)) and last[0] == record.value:
            return last[1]
        message = await self._bus.decode(record.value, Heartbeat, Tick)
        if isinstance(message, Heartbeat):
            if (pool := message.registration.pool) >= self._bus.layout.pools:
                raise Unreadable(f"{message.node} names pool {pool}, which does not exist")
            last_beats[message.node.encode()] = (record.value, message)
        return message

    def _check_delivery(self, sent: asyncio.Future[Any]) -> None:
        if not sent.cancelled() and (error := sent.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)


def _time(record: Record) -> int:
    return round(float(record.timestamp) * 1000)


def _application(bus: Bus, folder: Path) -> Any:
    settings, context = bus.settings, bus.settings.ssl_context()
    credentials: Any = context and faust.SSLCredentials(context)
    if settings.sasl_username:
        credentials = faust.SASLCredentials(
            username=settings.sasl_username,
            password=settings.password(),
            mechanism=settings.sasl_mechanism,
            ssl_context=context,
        )
    return faust.App(
        f"{settings.cluster}.monitor",
        broker=[f"kafka://{broker}" for broker in settings.brokers.split(",")],
        broker_credentials=credentials,
        broker_session_timeout=settings.group_timeout_ms / 1000,
        broker_heartbeat_interval=settings.group_timeout_ms / 6000,
        broker_commit_interval=1.0,
        broker_request_timeout=max(30.0, settings.group_timeout_ms / 1000),
        broker_rebalance_timeout=20.0,
        producer_max_request_size=LARGEST_RECORD_BYTES,
        store=choose_store(folder),
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        loop=asyncio.get_running_loop(),
    )


async def serve(bus: Bus, folder: Path) -> None:
    async with bus.producer() as producer:
        try:
            await Monitor(bus, producer, folder).run()
        except Exception as error:
            if not (discard_if_at_fault(folder, error) or isinstance(error, Deaf)):
                raise
            log.warning("starting again, after %r", error)
            os.execv(sys.executable, sys.orig_argv)  # Faust cannot start twice in one process
