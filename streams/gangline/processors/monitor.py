"""The Faust application around `Tenure`, with the node table in RocksDB.

Faust only reads plain topics and keeps the table. It touches no transaction, and what the monitor
says goes through an idempotent producer of our own. News leaves at once; the table is written at
each tick, and only then are offsets committed.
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

from aiokafka.errors import KafkaError
from faust.types import TP

from gangline.model.faults import FaultEvent
from gangline.model.housekeeping import DeadLetter
from gangline.model.nodes import Heartbeat, MonitorGap, NodeReport, Tick
from gangline.processors.faust_app import application, commit, runs_of
from gangline.processors.table_folder import discard_if_at_fault
from gangline.processors.tenure import Tenure, node_of
from gangline.processors.watch import TICK_MS, TooManyFaults
from gangline.wire.bus import Bus, Producer, Record, dead_letter
from gangline.wire.codec import Unreadable, encode
from gangline.wire.framing import unframe
from gangline.wire.node_reports import encode_report
from gangline.wire.readiness import announce_ready
from gangline.wire.tasks import exit_soon
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

# Our own ticks come back on every partition, so only a reader that is stuck hears nothing.
DEAF_S = 15


class Deaf(Exception):
    """Kafka answers, and Faust hands over nothing. It can hang so after a rebalance."""


class _Hold:
    """A tenure, and what it has absorbed since the table was last written."""

    def __init__(self, tenure: Tenure) -> None:
        self.tenure = tenure
        self.rows: dict[bytes, bytes | None] = {}
        self.offsets: dict[TP, int] = {}


class Monitor:
    def __init__(self, bus: Bus, producer: Producer, folder: Path) -> None:
        self._bus, self._producer = bus, producer
        self._generation: int | None = None
        self._holds: dict[int, _Hold] = {}
        # Offsets up to which the table has all that was read.
        self._written: dict[TP, int] = {}
        # An unchanged heartbeat is the same bytes, and need not be decoded again.
        self._last_beats: dict[bytes, tuple[bytes, Heartbeat, int]] = {}
        self._unheard_s: Counter[int] = Counter()  # by partition
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._heartbeats, self._faults = bus.name(Topic.HEARTBEATS), bus.name(Topic.FAULTS)
        self._app = app = application(bus, folder)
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
        app.agent(app.topic(self._heartbeats, self._faults, acks=False), name="watch")(
            self._consume
        )

    async def run(self) -> None:
        await self._bus.publish_schemas(self._producer, NodeReport, MonitorGap, Tick, DeadLetter)
        self._app.finalize()
        # Not awaited once cancelled, since Faust may swallow that.
        loops = [asyncio.create_task(each) for each in (self._work(), self._listen_for_deafness())]
        try:
            done, _ = await asyncio.wait(loops, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for each in loops:
                each.cancel()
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
            expected = list(numbers if self._app.rebalancing else self._holds)
            self._unheard_s = Counter({n: self._unheard_s[n] + 1 for n in expected})
            if late := [n for n in expected if self._unheard_s[n] > 2]:
                with contextlib.suppress(KafkaError):
                    await self._bus.ends(self._bus.partition(Topic.HEARTBEATS, n) for n in late)
                    if max(self._unheard_s[n] for n in late) > DEAF_S:
                        raise Deaf(f"nothing has come from partitions {late}")

    async def _note_recovery(self, _: Any) -> None:
        self._unheard_s.clear()

    async def _tick(self) -> None:
        if self._app.rebalancing:
            return
        numbers = [n for topic, n in self._app.consumer.assignment() if topic == self._heartbeats]
        await asyncio.gather(*map(self._send_ticks, numbers))
        self._announce_if_ready()
        if self._written and not self._app.rebalancing:
            offsets, self._written = self._written, {}
            await commit(self._app, offsets)

    async def _send_ticks(self, partition: int) -> None:
        for topic, tick in self._hold(partition).tenure.ticks():
            name = self._bus.name(topic)
            await self._producer.send_and_wait(name, encode(tick), partition=partition)

    def _hold(self, partition: int) -> _Hold:
        # After a rebalance Faust reads again from the committed offsets.
        if self._generation != self._app.consumer_generation_id:
            self._generation = self._app.consumer_generation_id
            self._holds, self._written, self._last_beats = {}, {}, {}
        if partition not in self._holds:
            stored = [
                (key, row)
                for key, row in self._table.items()
                if self._bus.partition_of(node_of(key)) == partition
            ]
            self._holds[partition] = _Hold(Tenure(uuid.uuid4().hex, stored))
        return self._holds[partition]

    async def _consume(self, stream: Any) -> None:
        async for event in stream.events():
            try:
                for source, run in runs_of(event).items():
                    if event.message.generation_id == self._app.consumer_generation_id:
                        await self._absorb(source, run)
            except Exception as error:
                # Faust would go on with the next. A new tenure restates everything.
                self._fail(error)
                await asyncio.Future()

    async def _absorb(self, source: TP, run: list[Record]) -> None:
        hold, ticked = self._hold(source.partition), False
        topic = Topic.FAULTS if source.topic == self._faults else Topic.HEARTBEATS
        tenure, known = hold.tenure, self._last_beats if topic is Topic.HEARTBEATS else {}
        self._unheard_s[source.partition] = 0
        for record in run:
            unframe(record)
            try:
                message: Heartbeat | FaultEvent | Tick | None
                if (
                    (last := known.get(record.key))
                    and last[0] == record.value
                    and last[2] == source.partition
                ):
                    message = last[1]
                elif (message := await self._read(topic, record)) is None:
                    continue
                tenure.absorb(topic, record.offset, record.timestamp, message)
            except (Unreadable, TooManyFaults) as reason:
                await self._send(Topic.DEAD_LETTERS, dead_letter(record, reason), None, 0)
                continue
            ticked |= type(message) is Tick and not record.key
            if tenure.watch.outbox or tenure.watch.unsaved:
                outbox, writes = tenure.take_output()
                hold.rows.update(writes)
                for pool, news in outbox:
                    await self._send(Topic.NODE_CHANGES, *self._record_of(news), pool)
        hold.offsets[source] = run[-1].offset + 1
        if ticked and not self._app.rebalancing and hold is self._hold(source.partition):
            self._write(hold)
            self._announce_if_ready()

    def _announce_if_ready(self) -> None:
        if all(hold.tenure.caught_up for hold in self._holds.values()):
            announce_ready()

    def _record_of(self, news: NodeReport | MonitorGap) -> tuple[bytes, bytes]:
        """Its value and key."""
        if isinstance(news, MonitorGap):
            return encode(news), b"monitor gap"
        last = self._last_beats.get(key := news.heartbeat.node.encode())
        if last and last[1] is news.heartbeat:
            return encode_report(news, last[0]), key
        return encode(news), key

    def _write(self, hold: _Hold) -> None:
        for key, row in hold.rows.items():
            if row is None:
                self._table.pop(key, None)
            else:
                self._table[key] = row
        self._written |= hold.offsets
        hold.rows, hold.offsets = {}, {}

    async def _read(self, topic: Topic, record: Record) -> Heartbeat | FaultEvent | Tick | None:
        """None for one that was on the wrong partition, and has been passed on to its own."""
        message: Heartbeat | FaultEvent | Tick
        if topic is Topic.FAULTS:
            message = await self._bus.decode(record.value, FaultEvent, Tick)
        else:
            message = await self._bus.decode(record.value, Heartbeat, Tick)
        if isinstance(message, Tick):
            return message
        key, home = message.node.encode(), self._bus.partition_of(message.node)
        if home != record.partition:
            await self._producer.send_and_wait(record.topic, record.value, key, home)
            return None
        if isinstance(message, Heartbeat):
            if (pool := message.registration.pool) >= self._bus.layout.pools:
                raise Unreadable(f"{message.node} names pool {pool}, which does not exist")
            self._last_beats[key] = (record.value, message, home)
        return message

    async def _send(self, topic: Topic, data: bytes, key: bytes | None, partition: int) -> None:
        sent = await self._producer.send(self._bus.name(topic), data, key, partition)
        sent.add_done_callback(self._check_delivery)

    def _check_delivery(self, sent: asyncio.Future[Any]) -> None:
        if not sent.cancelled() and (error := sent.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)


async def serve(bus: Bus, folder: Path) -> None:
    async with bus.producer() as producer:
        try:
            await Monitor(bus, producer, folder).run()
        except Exception as error:
            if not (discard_if_at_fault(folder, error) or isinstance(error, Deaf)):
                exit_soon(1)
                raise
            log.warning("starting again, after %r", error)
            os.execv(sys.executable, sys.orig_argv)  # Faust cannot start twice in one process
