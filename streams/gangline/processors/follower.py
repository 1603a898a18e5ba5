"""Rebuild a pool's state from its journal, from a stored short cut if that still holds."""

import contextlib
import logging

from gangline.core.records import Pool
from gangline.core.state import State
from gangline.model.journal import JournalRecord
from gangline.processors import snapshots
from gangline.processors.store import Store
from gangline.wire.bus import Bus, Record
from gangline.wire.journal import Cursor, decode_events, digest, fold
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

SAVE_EVERY_EVENTS = 50_000


class Follower:
    def __init__(self, bus: Bus, pool: int, store: Store) -> None:
        self._bus, self.store = bus, store
        self.partition = bus.partition(Topic.JOURNAL, pool)
        self.state, self.cursor = State(Pool(pool)), Cursor()
        self.events_folded = 0
        self._events_saved = 0
        self._step: list[tuple[JournalRecord, Record]] = []

    async def restore(self, *, use_snapshot: bool) -> None:
        """Leaves the state at the journal's present end."""
        saved = self.store.load()
        if not (saved and await self._is_in_journal(saved[1])):
            self.store.clear()
            saved = (
                await snapshots.latest(self._bus, self.state.pool.number) if use_snapshot else None
            )
            saved = saved if saved and await self._is_in_journal(saved[1]) else None
        if saved:
            self.state, self.cursor = saved
        self.save()
        log.info(
            "pool %d: reading the journal from %d", self.state.pool.number, self.cursor.offset + 1
        )
        async for record in self._bus.read(self.partition, self.cursor.offset + 1):
            await self.take(record)
        self.save()

    async def take(self, record: Record) -> None:
        """Nothing changes until the record that completes a step."""
        decoded = decode_events(record.value or b"") or await self._bus.decode_own(
            record, JournalRecord
        )
        self._step.append((decoded, record))
        if decoded.last:
            for part, raw in self._step:
                fold(self.state, self.cursor, part, raw.value, raw.offset)
                self.events_folded += len(part.events)
            self._step.clear()
            if self.events_folded - self._events_saved > SAVE_EVERY_EVENTS:
                self.save()

    def save(self) -> None:
        self.store.save(self.state, self.cursor)
        self._events_saved = self.events_folded

    async def _is_in_journal(self, cursor: Cursor) -> bool:
        if cursor.offset >= 0:
            async with contextlib.aclosing(
                self._bus.read(self.partition, cursor.offset)
            ) as records:
                async for record in records:
                    return bool(
                        record.offset == cursor.offset and digest(record.value) == cursor.digest
                    )
        return False
