"""Follow the journal into the outbox.

A consumer group gives each pool to one notifier. The group's offset stays at the oldest record
with a notice that still waits, so a successor on another host sends whatever was left.
"""

import asyncio
import contextlib
import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from aiokafka import ConsumerRebalanceListener
from aiokafka.errors import KafkaError

from gangline.core.records import Job
from gangline.processors.views import Views, open_views
from gangline.webhooks.courier import Courier
from gangline.webhooks.notices import Knowledge, notices_of
from gangline.webhooks.outbox import GIVE_UP_MS, Outbox
from gangline.wire.bus import Bus, Consumer, Record, Unreachable
from gangline.wire.journal_reading import events_in
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)


async def serve(bus: Bus, folder: Path, file: Path) -> None:
    with contextlib.closing(Outbox(folder)) as outbox:
        courier = Courier(file, outbox, bus.settings.cluster)
        ends = await bus.ends(bus.partition(Topic.JOURNAL, n) for n in range(bus.layout.pools))
        await courier.await_endpoints()
        async with open_views(bus, folder) as views:
            reader = _Reader(bus, views, outbox, courier, ends)
            await until_first_ends(views.follow(), courier.run(), reader.run())


class _Reader(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, bus: Bus, views: Views, outbox: Outbox, courier: Courier, ends: dict[Any, int]
    ) -> None:
        self._bus, self._views, self._outbox, self._courier = bus, views, outbox, courier
        self._ends_at_start = ends
        # The partitions that it has found its place in, with the group's offset for each.
        self._committed: dict[Any, int | None] = {}

    def on_partitions_revoked(self, revoked: Any) -> None:
        self._committed = {}

    def on_partitions_assigned(self, assigned: Any) -> None:
        log.info("notifying for pools %s", sorted(each.partition for each in assigned))

    async def run(self) -> None:
        settings = self._bus.settings
        while True:
            self._committed = {}
            try:
                async with self._bus.consumer(
                    group_id=f"{settings.cluster}.notifier",
                    session_timeout_ms=settings.group_timeout_ms,
                    heartbeat_interval_ms=settings.group_timeout_ms // 6,
                    auto_offset_reset="latest",
                ) as member:
                    member.subscribe([self._bus.name(Topic.JOURNAL)], listener=self)
                    while True:
                        await self._turn(member)
            except (KafkaError, TimeoutError, Unreachable) as error:
                log.warning("joining the group again, after %r", error)
                await asyncio.sleep(1)

    async def _turn(self, member: Consumer) -> None:
        placed = self._committed
        for partition in member.assignment() - placed.keys():
            committed = await member.committed(partition)
            start = await self._start(partition, committed)
            if partition not in member.assignment():
                return
            member.seek(partition, start)
            self._outbox.move_on(partition.partition, start)
            placed[partition] = committed
        batches = await member.getmany(timeout_ms=200, max_records=500)
        for partition, records in batches.items():
            if placed is self._committed and partition in placed:
                await self._take(partition.partition, records)
        for partition, committed in placed.items():
            waiting = self._outbox.oldest_waiting(pool := partition.partition)
            offset = self._outbox.position(pool) if waiting is None else waiting
            if offset != committed and placed is self._committed:
                await member.commit({partition: offset})
                placed[partition] = offset

    async def _start(self, partition: Any, committed: int | None) -> int:
        """The very first notifier begins at the present."""
        end = (await self._bus.ends([partition]))[partition]
        known = [committed, self._outbox.position(partition.partition)]
        return max(
            (offset for offset in known if offset is not None and offset <= end),
            default=self._ends_at_start[partition],
        )

    async def _take(self, pool: int, records: list[Record]) -> None:
        decoded = [await events_in(self._bus, each) for each in records]
        state, outbox = self._views.states[pool], self._outbox
        await self._views.until(lambda: state.pool.step >= decoded[-1].step)
        # No waiting from here on, so that the notices and the position are stored together.
        stale = 1000 * time.time() - GIVE_UP_MS
        for raw, record in zip(records, decoded, strict=True):
            known = Knowledge(state, self._job, partial(outbox.is_news, time=record.time))
            for notice in notices_of(record, known) if record.time > stale else ():
                wanted = [
                    name for name, each in self._courier.endpoints.items() if each.wants(notice)
                ]
                outbox.add(wanted, notice, pool, raw.offset)
        outbox.move_on(pool, records[-1].offset + 1)

    def _job(self, job_id: str) -> Job | None:
        return next((found.job for found in self._views.find_jobs(job_id)), None)
