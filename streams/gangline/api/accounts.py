"""The API's ledger of usage. It reads on in the journal only when a report is asked for."""

import asyncio
import contextlib
import logging
import sqlite3
from pathlib import Path

import msgspec

from gangline.core.records import Pool
from gangline.core.state import State
from gangline.processors import snapshots
from gangline.reports.usage.ledger import By, Ledger, Row
from gangline.reports.usage.meter import Meter, Span, Tab
from gangline.reports.usage.periods import Period
from gangline.wire.bus import Bus
from gangline.wire.codec import Unreadable
from gangline.wire.journal import Cursor
from gangline.wire.journal_reading import fold_step, is_in_journal, steps_after
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

SAVE_EVERY_SPANS = 20_000


class Accounts:
    def __init__(self, bus: Bus, path: Path) -> None:
        self._bus, self._path = bus, path
        self._turn = asyncio.Lock()

    async def usage(self, by: By, period: Period) -> list[Row]:
        """The work goes on if the caller gives up, so that the next try finds it done."""
        return await asyncio.shield(self._usage(by, period))

    async def _usage(self, by: By, period: Period) -> list[Row]:
        async with self._turn:
            try:
                return await self._read_and_sum(by, period)
            except sqlite3.DatabaseError as error:
                log.warning("rebuilding %s, which cannot be read: %s", self._path, error)
                self._path.unlink(missing_ok=True)
                return await self._read_and_sum(by, period)

    async def _read_and_sum(self, by: By, period: Period) -> list[Row]:
        with contextlib.closing(Ledger(self._path)) as ledger:
            still_open = []
            for pool in range(self._bus.layout.pools):
                meter = await self._read_on(ledger, pool)
                still_open += await asyncio.to_thread(meter.open_spans, period.end)
            return await asyncio.to_thread(ledger.usage, by, period, still_open)

    async def _read_on(self, ledger: Ledger, pool: int) -> Meter:
        meter, cursor = await asyncio.to_thread(_load, ledger, pool)
        partition = self._bus.partition(Topic.JOURNAL, pool)
        if not await is_in_journal(self._bus, partition, cursor):
            await asyncio.to_thread(ledger.forget, pool)
            meter, cursor = Meter(State(Pool(pool))), Cursor()
        spans: list[Span] = []
        saved = cursor.offset
        async for step in steps_after(self._bus, partition, cursor):
            fold_step(meter.state, cursor, step)
            spans += meter.observe([event for record, _ in step for event in record.events])
            if len(spans) > SAVE_EVERY_SPANS:
                await asyncio.to_thread(_save, ledger, meter, cursor, spans)
                spans = []
        if cursor.offset != saved:
            await asyncio.to_thread(_save, ledger, meter, cursor, spans)
        return meter


def _load(ledger: Ledger, pool: int) -> tuple[Meter, Cursor]:
    try:
        packed, tabs = msgspec.msgpack.decode(
            ledger.saved_meter(pool), type=tuple[bytes, dict[str, Tab]]
        )
        state, cursor = snapshots.unpack(packed)
    except (msgspec.DecodeError, Unreadable):  # there is none, or another release wrote it
        return Meter(State(Pool(pool))), Cursor()
    return Meter(state, tabs), cursor


def _save(ledger: Ledger, meter: Meter, cursor: Cursor, spans: list[Span]) -> None:
    pool, saved = meter.state.pool.number, (snapshots.pack(meter.state, cursor), meter.tabs)
    ledger.add(pool, spans)
    ledger.save_meter(pool, msgspec.msgpack.encode(saved))
