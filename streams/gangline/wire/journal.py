"""Steps to journal records and back, with the hash chain that links them."""

import hashlib
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from gangline import __version__
from gangline.core.evolve import begin_step, evolve
from gangline.core.state import State
from gangline.model.base import Refused
from gangline.model.events import Event
from gangline.model.journal import JournalInput, JournalRecord
from gangline.wire.codec import encode

# A step is split above this size. One event is never split, so the topic allows more.
RECORD_BYTES = 900_000
RECORD_ITEMS = 2000


class BrokenJournal(Refused):
    """The journal cannot be trusted past this point."""


class Cursor(Struct):
    """How far a pool's journal has been folded."""

    offset: int = -1
    digest: bytes = b""
    positions: dict[str, int] = {}


def digest(*encoded: bytes) -> bytes:
    return hashlib.sha256(b"".join(encoded)).digest()


def encode_step(
    state: State,
    cursor: Cursor,
    inputs: list[JournalInput],
    events: list[Event],
    commands: Iterable[bytes],
) -> list[tuple[JournalRecord, bytes]]:
    """The records of the step that `state` has just taken. Moves the cursor's digest past them."""
    pool = state.pool
    whole = JournalRecord(
        pool.number, pool.step, True, pool.time, __version__, b"", {}, digest(*commands), [], []
    )
    total = len(inputs) + len(events)

    def pieces(first: int, end: int) -> Iterator[tuple[JournalRecord, bytes]]:
        if end - first <= RECORD_ITEMS:
            record = replace(
                whole,
                last=end == total,
                previous=cursor.digest,
                positions=cursor.positions,
                inputs=inputs[first:end],
                events=events[max(first - len(inputs), 0) : max(end - len(inputs), 0)],
            )
            if len(data := encode(record)) <= RECORD_BYTES or end - first == 1:
                cursor.digest = digest(data)
                yield record, data
                return
        yield from pieces(first, (first + end) // 2)
        yield from pieces((first + end) // 2, end)

    return list(pieces(0, total))


def fold(state: State, cursor: Cursor, record: JournalRecord, data: bytes, offset: int) -> None:
    """Apply one record, without deciding anything again."""
    if record.previous != cursor.digest:
        raise BrokenJournal(
            f"the journal of pool {record.pool} breaks its hash chain at offset {offset};"
            " run `gangline audit verify`"
        )
    begin_step(state, record.step, record.time)
    for event in record.events:
        evolve(state, event)
    cursor.offset, cursor.digest, cursor.positions = offset, digest(data), record.positions
