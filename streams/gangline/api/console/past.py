"""One pool at any earlier time: its chronicle, kept up with the journal, and replays from it."""

import asyncio
import contextlib
import logging
import sqlite3
import zlib
from pathlib import Path

import msgspec

from gangline.api.console.chronicle import Chronicle
from gangline.core.state import State
from gangline.wire.bus import Bus
from gangline.wire.codec import Unreadable
from gangline.wire.journal import Cursor
from gangline.wire.journal_reading import fold_step, is_in_journal, steps_after
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)


class Past:
    def __init__(self, bus: Bus, chronicle: Chronicle) -> None:
        self._bus, self.chronicle = bus, chronicle
        self._partition = bus.partition(Topic.JOURNAL, chronicle.pool)
        self._reading: asyncio.Task[None] | None = None
        self._end = 0
        # The one earlier state in memory, and the time until which it is known to hold.
        self._shown: tuple[State, Cursor] | None = None
        self._shown_until = 0

    @classmethod
    async def open(cls, bus: Bus, folder: Path, pool: int) -> "Past":
        """An index that is damaged, or is of another journal, is begun again."""
        path = folder / f"pool-{pool}.sqlite"
        try:
            past = cls(bus, Chronicle(path, pool))
            if await past._is_of_this_journal():
                return past
            past.chronicle.close()
        except (sqlite3.DatabaseError, Unreadable, zlib.error, msgspec.DecodeError) as error:
            log.warning("rebuilding %s, which cannot be read: %s", path, error)
        for stale in folder.glob(f"{path.name}*"):
            stale.unlink()
        return cls(bus, Chronicle(path, pool))

    @property
    def progress(self) -> float:
        """How much of the journal has been indexed."""
        if self._reading is None or self._reading.done():
            return 1
        return min((self.chronicle.cursor.offset + 1) / max(self._end, 1), 0.99)

    async def catch_up(self, patience_s: float) -> None:
        """Indexing goes on after the patience has run out."""
        self._collect()
        self._reading = self._reading or asyncio.create_task(self._index())
        await asyncio.wait([self._reading], timeout=patience_s)
        self._collect()

    def _collect(self) -> None:
        """Raises whatever ended the indexing, even if nobody was waiting for it then."""
        if (reading := self._reading) and reading.done():
            self._reading = None
            reading.result()

    async def state_at(self, time: int) -> State:
        """It is good until the next `await`."""
        chronicle = self.chronicle
        if time >= chronicle.state.pool.time:
            return chronicle.state
        shown = self._shown
        if shown and shown[0].pool.time <= time < self._shown_until:
            return shown[0]
        self._shown = None
        if not (
            shown
            and shown[0].pool.time <= time
            and shown[0].pool.step >= chronicle.checkpoint_step(time)
        ):
            shown = chronicle.checkpoint_before(time)
        async with contextlib.aclosing(steps_after(self._bus, self._partition, shown[1])) as steps:
            async for step in steps:
                if step[0][0].time > time:
                    self._shown, self._shown_until = shown, step[0][0].time
                    break
                fold_step(*shown, step)
        return shown[0]

    async def _index(self) -> None:
        chronicle = self.chronicle
        end = (await self._bus.ends([self._partition]))[self._partition]
        if end == self._end:
            return
        self._end = end
        try:
            async for step in steps_after(self._bus, self._partition, chronicle.cursor):
                fold_step(chronicle.state, chronicle.cursor, step)
                chronicle.note([record for record, _ in step])
        except Exception:
            self._end = 0
            raise

    async def _is_of_this_journal(self) -> bool:
        cursor = self.chronicle.cursor
        return cursor.offset < 0 or await is_in_journal(self._bus, self._partition, cursor)
