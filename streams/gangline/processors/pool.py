"""The active decider of one pool: one Kafka transaction for each step of the core."""

import asyncio
import logging
import socket
from collections import defaultdict
from pathlib import Path
from typing import Any

from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.step import step
from gangline.model.events import Event
from gangline.model.journal import JournalInput, Takeover
from gangline.processors import snapshots
from gangline.processors.clock import Clock
from gangline.processors.follower import Follower
from gangline.processors.inbox import Batch, Inbox
from gangline.processors.store import Store
from gangline.wire.bus import Bus, Producer, send_all
from gangline.wire.codec import encode
from gangline.wire.commands import encode_commands
from gangline.wire.journal import encode_step
from gangline.wire.readiness import announce_ready
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

# An open transaction holds up every reader, so a dead decider's must lapse soon.
TRANSACTION_TIMEOUT_MS = 10_000
IDLE_MS = 1000
CHECKPOINT_MS = 10_000
SNAPSHOT_EVENTS = 20_000
_OUTPUTS = (Topic.JOURNAL, Topic.COMMANDS, Topic.GANGS, Topic.DEAD_LETTERS, Topic.SNAPSHOTS)


async def decide_for(bus: Bus, pool: int, folder: Path, *, skip_expired: bool = False) -> None:
    """Runs until cancelled or until a commit fails, after which none of its memory is of use."""
    store = Store(folder / f"pool-{pool}", keep_finished=False)
    # Starting the producer fences every earlier decider. Only then is the journal's end final.
    fence = bus.producer(
        transactional_id=f"{bus.settings.cluster}.decider-{pool}",
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
    )
    try:
        async with fence as producer, bus.consumer() as consumer:
            await asyncio.gather(*(producer.partitions_for(bus.name(each)) for each in _OUTPUTS))
            follower = Follower(bus, pool, store)
            await follower.restore(use_snapshot=True)
            inbox = Inbox(bus, consumer, pool)
            backlog = await inbox.open(follower.cursor.positions, skip_expired=skip_expired)
            backlog.inputs.insert(0, JournalInput("", 0, Takeover(socket.gethostname())))
            backlog.received.insert(0, None)
            await _Decider(bus, producer, follower).run(inbox, backlog)
    finally:
        store.close()


class _Decider:
    def __init__(self, bus: Bus, producer: Producer, follower: Follower) -> None:
        self._bus, self._producer, self._follower = bus, producer, follower
        self._state, self._cursor = follower.state, follower.cursor
        self._clock = Clock(self._state.pool.time)
        self._unsaved_since: int | None = None
        self._events_since_snapshot = follower.events_folded

    async def run(self, inbox: Inbox, batch: Batch) -> None:
        log.info("deciding for pool %d", self._state.pool.number)
        announce_ready()
        while True:
            now = self._clock.now()
            if events := step(self._state, now, [each.message for each in batch.inputs]):
                async with asyncio.timeout(2 * TRANSACTION_TIMEOUT_MS / 1000):
                    await self._commit(batch, events)
                self._events_since_snapshot += len(events)
                self._unsaved_since = self._unsaved_since or now
            if self._unsaved_since and (not events or now - self._unsaved_since > CHECKPOINT_MS):
                await self._checkpoint()
            deadline = self._state.timers.next()
            wait = IDLE_MS if deadline is None else deadline - self._clock.now()
            batch = await inbox.take(max(0, min(wait, IDLE_MS)))

    async def _commit(self, batch: Batch, events: list[Event]) -> None:
        bus, producer, state = self._bus, self._producer, self._state
        await producer.begin_transaction()
        commands = issue_commands(state, events, await self._publish_gangs(events))
        encoded = encode_commands(commands)
        self._cursor.positions = batch.positions
        records = encode_step(state, self._cursor, batch.inputs, events, encoded, batch.received)

        outgoing: dict[Any, list[tuple[bytes | None, bytes]]] = defaultdict(list)
        targets = [bus.partition(Topic.COMMANDS, n) for n in range(bus.layout.node_partitions)]
        for command, data in zip(commands, encoded, strict=True):
            outgoing[targets[bus.partition_of(command.node)]].append((command.node.encode(), data))
        for letter in batch.dead_letters:
            outgoing[bus.partition(Topic.DEAD_LETTERS, 0)].append((None, letter))
        sent = []
        for partition, items in outgoing.items():
            sent += await send_all(producer, partition, items)
        journal = bus.name(Topic.JOURNAL)
        sent += [
            await producer.send(journal, data, partition=state.pool.number) for _, data in records
        ]
        # Awaited first, because aiokafka would commit though a record had been refused.
        receipts = await asyncio.gather(*sent)
        await producer.commit_transaction()
        self._cursor.offset = receipts[-1].offset

    async def _publish_gangs(self, events: list[Event]) -> dict[str, int]:
        topic, pool = self._bus.name(Topic.GANGS), self._state.pool.number
        sent = {
            job: [await self._producer.send(topic, encode(each), partition=pool) for each in chunks]
            for job, chunks in gangs_to_publish(self._state, events).items()
        }
        return {job: (await asyncio.gather(*chunks))[0].offset for job, chunks in sent.items()}

    async def _checkpoint(self) -> None:
        self._follower.save()
        self._unsaved_since = None
        # A snapshot costs as much as the state is large, so a large state takes them less often.
        size = len(self._state.jobs) + len(self._state.nodes)
        if self._events_since_snapshot > max(SNAPSHOT_EVENTS, 4 * size):
            await snapshots.publish(self._bus, self._producer, self._state, self._cursor)
            self._events_since_snapshot = 0
