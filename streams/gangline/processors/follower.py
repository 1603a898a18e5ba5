"""Rebuild a pool's state from its journal, from a stored short cut if that still holds."""

import logging
import time
from collections.abc import Callable

from aiokafka.errors import OffsetOutOfRangeError

from gangline.core.records import Pool
from gangline.core.state import State
from gangline.model.journal import JournalRecord
from gangline.processors import snapshots
from gangline.processors.store import Store
from gangline.wire.bus import Bus, Consumer, Record
from gangline.wire.journal import Cursor, fold
from gangline.wire.journal_reading import events_in, is_in_journal
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

SAVE_EVERY_EVENTS = 50_000
CHECKPOINT_S = 10


class Follower:
    def __init__(self, bus: Bus, pool: int, store: Store) -> None:
        self._bus, self.store = bus, store
        self.partition = bus.partition(Topic.JOURNAL, pool)
        self.state, self.cursor = State(Pool(pool)), Cursor()
        # Whether the state is the journal's, as far as the cursor. A step that failed spoils it.
        self.sound = False
        # Told of each record once it is folded, with the broker's time of writing it.
        self.observe: Callable[[State, JournalRecord, int], None] | None = None
        self._events_unsaved = 0
        self._step: list[tuple[JournalRecord, Record]] = []

    async def restore(self, *, use_snapshot: bool) -> None:
        """Leaves the state at the journal's present end."""
        pool = self.partition.partition
        saved = self.store.load()
        if not (saved and await is_in_journal(self._bus, self.partition, saved[1])):
            self.store.clear()
            saved = None
        if use_snapshot:
            # A host that was away for long has a checkpoint, but one that is far behind.
            newer = await snapshots.latest(self._bus, pool, after=saved[1].offset if saved else -1)
            if newer and await is_in_journal(self._bus, self.partition, newer[1]):
                saved = newer
        self.state, self.cursor = saved or (State(Pool(pool)), Cursor())
        self.save()
        log.info("pool %d: reading the journal from %d", pool, self.cursor.offset + 1)
        await self.catch_up()
        self.save()
        self.sound = True

    async def catch_up(self) -> int:
        """Fold to the journal's present end. Returns the offset of whatever is written next."""
        end = (await self._bus.ends([self.partition]))[self.partition]
        async with self._bus.consumer(fetch_max_wait_ms=50) as consumer:
            self._seek(consumer)
            while (position := await consumer.position(self.partition)) < end:
                await self._take_fetched(consumer, 20)
        return int(position)

    async def keep_warm(self) -> None:
        """Fold until cancelled, leaving a first step no more to do than any other."""
        async with self._bus.consumer() as consumer:
            self._seek(consumer)
            saved_at = time.monotonic()
            while True:
                self.state.refresh()
                await self._take_fetched(consumer, 1000)
                if self._events_unsaved and time.monotonic() - saved_at > CHECKPOINT_S:
                    self.save()
                    saved_at = time.monotonic()

    def _seek(self, consumer: Consumer) -> None:
        self._step.clear()
        consumer.assign([self.partition])
        consumer.seek(self.partition, self.cursor.offset + 1)

    async def _take_fetched(self, consumer: Consumer, timeout_ms: int) -> None:
        try:
            fetched = await consumer.getmany(timeout_ms=timeout_ms)
        except OffsetOutOfRangeError:
            self.sound = False  # we are ahead of the journal, as after Kafka was restored
            raise
        for record in fetched.get(self.partition, ()):
            await self.take(record)

    async def take(self, record: Record) -> None:
        """Nothing changes until the record that completes a step."""
        decoded = await events_in(self._bus, record)
        self._step.append((decoded, record))
        if decoded.last:
            sound, self.sound = self.sound, False
            for part, raw in self._step:
                fold(self.state, self.cursor, part, raw.value, raw.offset)
                if self.observe:
                    self.observe(self.state, part, raw.timestamp)
                self._events_unsaved += len(part.events)
            self._step.clear()
            self.sound = sound
            if self._events_unsaved > SAVE_EVERY_EVENTS:
                self.save()

    def save(self) -> None:
        self.store.save(self.state, self.cursor)
        self._events_unsaved = 0
        self.state.timers.refresh()  # or it would remember every job that there has ever been
