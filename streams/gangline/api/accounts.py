"""A historian's ledger of usage. It reads on in the journal only when a report is asked for."""

import asyncio
import contextlib
import logging
import sqlite3
import zlib
from pathlib import Path

import msgspec

from gangline.core.records import Pool
from gangline.core.state import State
from gangline.model.base import Refused
from gangline.processors import snapshots
from gangline.reports.usage.ledger import By, Ledger, Row
from gangline.reports.usage.meter import Meter, Tab
from gangline.reports.usage.periods import Period
from gangline.wire.bus import Bus
from gangline.wire.codec import Unreadable
from gangline.wire.journal import Cursor
from gangline.wire.journal_reading import fold_step, is_in_journal, steps_after
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

PATIENCE_S = 100
SAVE_EVERY_EVENTS = 200_000


class Accounts:
    def __init__(self, bus: Bus, path: Path) -> None:
        self._bus, self._path = bus, path
        self._turn = asyncio.Lock()
        self._ledger: Ledger | None = None
        self._books: list[_Book] = []

    async def usage(self, by: By, period: Period) -> list[Row]:
        """The work goes on if it takes too long, so that the next try finds it done."""
        try:
            return await asyncio.wait_for(asyncio.shield(self._usage(by, period)), PATIENCE_S)
        except TimeoutError:
            raise Refused(
                "the journal is still being read, or Kafka is not answering; ask again in a while"
            ) from None

    async def _usage(self, by: By, period: Period) -> list[Row]:
        async with self._turn:
            try:
                return await self._read_and_sum(by, period)
            except sqlite3.DatabaseError as error:
                log.warning("rebuilding %s, which cannot be read: %s", self._path, error)
                if self._ledger:
                    self._ledger.close()
                self._ledger, self._books = None, []
                self._path.unlink(missing_ok=True)
                return await self._read_and_sum(by, period)

    async def _read_and_sum(self, by: By, period: Period) -> list[Row]:
        ledger = self._ledger = self._ledger or Ledger(self._path)
        while len(self._books) < self._bus.layout.pools:
            self._books.append(await _Book.open(self._bus, ledger, len(self._books)))
        for book in self._books:
            await book.read_on()
        still_open = [span for book in self._books for span in book.meter.open_spans(period.end)]
        return ledger.usage(by, period, still_open)


class _Book:
    """One pool's meter, and how far it has read."""

    def __init__(self, bus: Bus, ledger: Ledger, meter: Meter, cursor: Cursor) -> None:
        self._bus, self._ledger, self.meter, self._cursor = bus, ledger, meter, cursor
        self._pool, self._unsaved = meter.state.pool.number, 0

    @classmethod
    async def open(cls, bus: Bus, ledger: Ledger, pool: int) -> "_Book":
        # There may be none, or another release may have written it.
        with contextlib.suppress(msgspec.DecodeError, Unreadable, zlib.error):
            packed, tabs = msgspec.msgpack.decode(
                ledger.saved_meter(pool), type=tuple[bytes, dict[str, Tab]]
            )
            state, cursor = snapshots.unpack(packed)
            if await is_in_journal(bus, bus.partition(Topic.JOURNAL, pool), cursor):
                return cls(bus, ledger, Meter(state, tabs), cursor)
        ledger.forget(pool)
        return cls(bus, ledger, Meter(State(Pool(pool))), Cursor())

    async def read_on(self) -> None:
        state, partition = self.meter.state, self._bus.partition(Topic.JOURNAL, self._pool)
        async for step in steps_after(self._bus, partition, self._cursor):
            fold_step(state, self._cursor, step)
            events = [event for record, _ in step for event in record.events]
            self._ledger.add(self._pool, self.meter.observe(events))
            state.timers.stale_jobs.clear()  # only a decider would ever take them
            self._unsaved += len(events)
            if self._unsaved > SAVE_EVERY_EVENTS:
                self._save()
        # Less is quicker to read again than the state is to save.
        if self._unsaved > len(state.nodes) + len(state.jobs):
            self._save()

    def _save(self) -> None:
        saved = (snapshots.pack(self.meter.state, self._cursor), self.meter.tabs)
        self._ledger.save_meter(self._pool, msgspec.msgpack.encode(saved))
        self._unsaved = 0
