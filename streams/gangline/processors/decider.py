"""Hold a place in the deciders' consumer group, and decide for the pools that it hands out."""

import asyncio
import logging
from pathlib import Path
from typing import Any

from aiokafka import ConsumerRebalanceListener
from aiokafka.errors import KafkaError

from gangline.model.commands import Command, GangChunk
from gangline.model.housekeeping import DeadLetter, SnapshotChunk
from gangline.model.journal import JournalRecord
from gangline.processors.pool import decide_for
from gangline.wire.bus import Bus, Consumer, Unreachable
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)


class _Pools(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, bus: Bus, member: Consumer, folder: Path, skip_expired: bool) -> None:
        self._bus, self._member, self._folder = bus, member, folder
        self._skip_expired = skip_expired
        self._tasks: list[asyncio.Task[None]] = []

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._member.pause(*assigned)
        self._tasks = [
            asyncio.create_task(
                decide_for(self._bus, each.partition, self._folder, skip_expired=self._skip_expired)
            )
            for each in assigned
        ]

    async def on_partitions_revoked(self, revoked: Any) -> None:
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def raise_failure(self) -> None:
        for task in self._tasks:
            if task.done():
                task.result()


async def serve(bus: Bus, folder: Path, *, skip_expired: bool = False) -> None:
    async with bus.producer() as producer:
        kinds = (JournalRecord, Command, GangChunk, DeadLetter, SnapshotChunk)
        await bus.publish_schemas(producer, *kinds)
    while True:
        try:
            await _one_membership(bus, folder, skip_expired)
        except (KafkaError, TimeoutError, Unreachable) as error:
            # Starting a producer without asking the group again could fence our own successor.
            log.warning("leaving the group to join it again, after %r", error)
            await asyncio.sleep(0.2)


async def _one_membership(bus: Bus, folder: Path, skip_expired: bool) -> None:
    timeout = bus.settings.group_timeout_ms
    async with bus.consumer(
        group_id=f"{bus.settings.cluster}.decider",
        session_timeout_ms=timeout,
        heartbeat_interval_ms=timeout // 6,
        auto_offset_reset="latest",
    ) as member:
        pools = _Pools(bus, member, folder, skip_expired)
        member.subscribe([bus.name(Topic.ADMIN)], listener=pools)
        try:
            while True:
                await member.getmany(timeout_ms=100)  # paused: this only shows that we are alive
                pools.raise_failure()
        finally:
            await pools.on_partitions_revoked(())
