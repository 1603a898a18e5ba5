"""The active decider of one pool: one Kafka transaction for each step of the core."""

import asyncio
import logging
import math
import socket
from collections import defaultdict
from typing import Any

from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.step import step
from gangline.model.events import Event
from gangline.model.journal import JournalInput, Takeover
from gangline.processors import snapshots
from gangline.processors.clock import Clock
from gangline.processors.exits import only_part_of_a_stop
from gangline.processors.follower import CHECKPOINT_S, SAVE_EVERY_EVENTS, Follower
from gangline.processors.inbox import Batch, Inbox
from gangline.processors.screening import screen
from gangline.wire.bus import Bus, Producer, send_all
from gangline.wire.codec import encode
from gangline.wire.commands import encode_commands
from gangline.wire.journal import encode_step
from gangline.wire.progress import mark_read
from gangline.wire.readiness import announce_ready
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

# An open transaction holds up every reader, so a dead decider's must lapse soon.
TRANSACTION_TIMEOUT_MS = 10_000
IDLE_MS = 1000
EXITS_WAIT_MS, MOST_EXITS_HELD = 10, 256
CHECKPOINT_MS = 1000 * CHECKPOINT_S
COMMIT_TIMEOUT_S = 2 * TRANSACTION_TIMEOUT_MS / 1000
SNAPSHOT_EVENTS = 20_000
# How long timers stay held back before the one that raised is tried again.
HOLD_TIMERS_MS = 60_000
_OUTPUTS = (Topic.JOURNAL, Topic.COMMANDS, Topic.GANGS, Topic.DEAD_LETTERS, Topic.SNAPSHOTS)


class Outrun(Exception):
    """The journal goes on past what a broker gave as its end."""


async def decide_for(bus: Bus, follower: Follower, *, skip_expired: bool, wary: bool) -> None:
    """Runs until it is cancelled or fails. In mid-step, either leaves the follower unsound.

    If `wary`, the first step is tried out on copies of the state.
    """
    pool = follower.state.pool.number
    # Starting the producer fences every earlier decider. Only then is the journal's end final.
    fence = bus.producer(
        transactional_id=f"{bus.settings.cluster}.decider-{pool}",
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
    )
    async with fence as producer, bus.consumer() as consumer:
        end = await follower.catch_up()
        await asyncio.gather(*(producer.partitions_for(bus.name(each)) for each in _OUTPUTS))
        inbox = Inbox(bus, consumer, pool)
        backlog = await inbox.open(follower.cursor.positions, skip_expired=skip_expired)
        backlog.put_first([JournalInput("", 0, Takeover(socket.gethostname()))])
        await _Decider(bus, producer, follower, end).run(inbox, backlog, wary=wary)


class _Decider:
    def __init__(self, bus: Bus, producer: Producer, follower: Follower, end: int) -> None:
        self._bus, self._producer, self._follower = bus, producer, follower
        self._state, self._cursor = follower.state, follower.cursor
        self._clock = Clock(self._state.pool.time)
        self._first_offset: int | None = end
        self._unsaved_since: int | None = None
        self._events_unsaved = 0
        self._timers_held_until = 0
        self._marked: dict[str, int] = {}
        # How much its predecessors left since their last snapshot is unknown, so one is due.
        self._events_since_snapshot = math.inf if self._state.pool.step else 0

    async def run(self, inbox: Inbox, batch: Batch, *, wary: bool) -> None:
        log.info("deciding for pool %d", self._state.pool.number)
        announce_ready()
        while True:
            now = self._clock.now()
            if wary:
                await self._screen(batch, now)
                wary = False
            held = now < self._timers_held_until
            time = self._state.pool.time if held else now
            self._follower.sound = False
            if events := step(self._state, time, batch.messages):
                async with asyncio.timeout(COMMIT_TIMEOUT_S):
                    offset = await self._write(batch, events)
                    inbox.fetch_ahead()
                    await self._producer.commit_transaction()
                self._cursor.offset = offset
                self._events_since_snapshot += len(events)
                self._events_unsaved += len(events)
                self._unsaved_since = self._unsaved_since or now
            self._follower.sound = True
            if self._unsaved_since and (
                not events
                or now - self._unsaved_since > CHECKPOINT_MS
                or self._events_unsaved > SAVE_EVERY_EVENTS
            ):
                await self._checkpoint()
            if not (events or batch.inputs):
                await self._mark_read(batch.positions)
            deadline = None if held else self._state.timers.next()
            wait = IDLE_MS if deadline is None else deadline - self._clock.now()
            batch = await self._gather(inbox, max(0, min(wait, IDLE_MS)))

    async def _gather(self, inbox: Inbox, timeout_ms: int) -> Batch:
        batch, until = await inbox.take(timeout_ms), self._clock.now() + EXITS_WAIT_MS
        while (
            len(batch.inputs) < MOST_EXITS_HELD
            and (left := until - self._clock.now()) > 0
            and only_part_of_a_stop(self._state, batch.messages)
        ):
            batch.extend(await inbox.take(left))
        return batch

    async def _screen(self, batch: Batch, now: int) -> None:
        screened = await screen(self._state, now, batch.inputs)
        for place, garbage in screened.set_aside.items():
            batch.set_aside(place, garbage)
        batch.put_first(screened.remedies)
        if screened.time < now:
            self._timers_held_until = now + HOLD_TIMERS_MS

    async def _write(self, batch: Batch, events: list[Event]) -> int:
        """Leaves the transaction open. Returns the offset of the step's last journal record."""
        bus, producer, state = self._bus, self._producer, self._state
        await producer.begin_transaction()
        commands = issue_commands(state, events, await self._publish_gangs(events))
        encoded = encode_commands(commands)
        self._cursor.positions = batch.positions
        received = [record and record.value for record in batch.records]
        records = encode_step(state, self._cursor, batch.inputs, events, encoded, received)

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
        # A broker that has just lost the lead may have told us an end that was long past.
        if self._first_offset not in (None, receipts[-len(records)].offset):
            raise Outrun(f"expected offset {self._first_offset} to be free")
        self._first_offset = None
        return int(receipts[-1].offset)

    async def _publish_gangs(self, events: list[Event]) -> dict[str, int]:
        topic, pool = self._bus.name(Topic.GANGS), self._state.pool.number
        sent = {
            job: [await self._producer.send(topic, encode(each), partition=pool) for each in chunks]
            for job, chunks in gangs_to_publish(self._state, events).items()
        }
        return {job: (await asyncio.gather(*chunks))[0].offset for job, chunks in sent.items()}

    async def _mark_read(self, positions: dict[str, int]) -> None:
        """Inputs that changed nothing are in no journal record, and would look like lag."""
        if positions not in (self._cursor.positions, self._marked):
            async with asyncio.timeout(COMMIT_TIMEOUT_S):
                await mark_read(self._bus, self._producer, self._state.pool.number, positions)
            self._marked = positions

    async def _checkpoint(self) -> None:
        self._follower.save()
        self._unsaved_since, self._events_unsaved = None, 0
        # A snapshot costs as much as the state is large, so a large state takes them less often.
        state = self._state
        size = 4 * (len(state.jobs) + len(state.nodes)) + len(state.answers) // 2
        if self._events_since_snapshot > max(SNAPSHOT_EVENTS, size):
            async with asyncio.timeout(COMMIT_TIMEOUT_S):
                await snapshots.publish(self._bus, self._producer, state, self._cursor)
            self._events_since_snapshot = 0
