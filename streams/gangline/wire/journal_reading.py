"""Read a pool's journal on from a cursor."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from gangline.core.state import State
from gangline.model.journal import JournalRecord
from gangline.wire.bus import Bus, Record
from gangline.wire.journal import Cursor, decode_events, digest, fold

Step = list[tuple[JournalRecord, Record]]


async def is_in_journal(bus: Bus, partition: Any, cursor: Cursor) -> bool:
    """Whether the record that it names is still there, and the same."""
    if cursor.offset < 0:
        return False
    async with contextlib.aclosing(bus.read(partition, cursor.offset)) as records:
        first = await anext(records, None)
    return bool(first and first.offset == cursor.offset and digest(first.value) == cursor.digest)


async def events_in(bus: Bus, raw: Record) -> JournalRecord:
    """For folding, which needs no inputs."""
    return decode_events(raw.value or b"") or await bus.decode_own(raw, JournalRecord)


async def steps_after(bus: Bus, partition: Any, cursor: Cursor) -> AsyncGenerator[Step, None]:
    """Whole steps, perhaps without their inputs, to the journal's present end."""
    step: Step = []
    async with contextlib.aclosing(bus.read(partition, cursor.offset + 1)) as records:
        async for raw in records:
            step.append((await events_in(bus, raw), raw))
            if step[-1][0].last:
                yield step
                step = []
            await asyncio.sleep(0)  # let other requests in


def fold_step(state: State, cursor: Cursor, step: Step) -> None:
    for record, raw in step:
        fold(state, cursor, record, raw.value, raw.offset)
