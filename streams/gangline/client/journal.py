"""The journal as whole steps, with its hash chain checked on the way."""

import re
from collections.abc import AsyncGenerator

from msgspec import Struct

from gangline.model.base import Refused
from gangline.model.events import Event
from gangline.model.journal import JournalInput, JournalRecord
from gangline.wire.bus import Bus, Record
from gangline.wire.journal import BrokenJournal, Cursor, digest
from gangline.wire.reading import read_on, read_ranges
from gangline.wire.topics import Topic

_PLACE = re.compile(r"(\d{1,4}):(\d{1,18}):([0-9a-f]{64})")


class JournalStep(Struct, frozen=True):
    """What one pool was given at one moment, and what it decided."""

    pool: int
    number: int
    time: int  # in milliseconds
    inputs: list[JournalInput]
    events: list[Event]
    bookmark: str  # give it as `after` to go on from here, in every pool


class JournalReader:
    def __init__(self, bus: Bus, after: str) -> None:
        self._bus = bus
        self._cursors = [Cursor() for _ in range(bus.layout.pools)]
        self._parts: list[list[JournalRecord]] = [[] for _ in self._cursors]
        self._places = [""] * len(self._cursors)
        for text in filter(None, after.strip().split(",")):
            if not (place := _PLACE.fullmatch(text)) or (pool := int(place[1])) >= bus.layout.pools:
                raise Refused(f"after: {after!r:.200} is not a bookmark of this cluster's journal")
            self._cursors[pool] = Cursor(int(place[2]), bytes.fromhex(place[3]))
            self._places[pool] = text

    async def read(self, follow: bool) -> AsyncGenerator[list[JournalStep], None]:
        bus = self._bus
        starts = {
            bus.partition(Topic.JOURNAL, pool): cursor.offset + 1
            for pool, cursor in enumerate(self._cursors)
        }
        ends = await bus.ends(starts)
        if any(start > ends[each] for each, start in starts.items()):
            raise BrokenJournal("the journal ends before the bookmark: it is another, or was cut")
        async with bus.consumer(fetch_max_wait_ms=100) as consumer:
            consumer.assign(list(starts))
            so_far = {each: range(start, ends[each]) for each, start in starts.items()}
            for source in [read_ranges(consumer, so_far), read_on(consumer, ends)][: 1 + follow]:
                async for records in source:
                    steps: list[JournalStep] = []
                    try:
                        for record in records:
                            steps += await self._take(record)
                    except Refused:
                        yield steps  # what came before the damage is sound
                        raise
                    yield steps

    async def _take(self, raw: Record) -> list[JournalStep]:
        record, pool = await self._bus.decode_own(raw, JournalRecord), raw.partition
        cursor, parts = self._cursors[pool], self._parts[pool]
        if record.previous != cursor.digest:
            raise BrokenJournal(f"the hash chain of pool {pool} breaks at offset {raw.offset}")
        cursor.digest = digest(raw.value)
        parts.append(record)
        if not record.last:
            return []
        self._parts[pool], self._places[pool] = [], f"{pool}:{raw.offset}:{cursor.digest.hex()}"
        inputs = [each for part in parts for each in part.inputs]
        events = [each for part in parts for each in part.events]
        bookmark = ",".join(filter(None, self._places))
        return [JournalStep(pool, record.step, record.time, inputs, events, bookmark)]
