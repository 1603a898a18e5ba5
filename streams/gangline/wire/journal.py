"""Steps to journal records and back, with the hash chain that links them."""

import contextlib
import hashlib
import io
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from gangline import __version__
from gangline.core.evolve import begin_step, evolve
from gangline.core.state import State
from gangline.model.base import Refused
from gangline.model.events import Event, JobSubmitted
from gangline.model.journal import FORMAT, Input, JournalInput, JournalRecord
from gangline.wire.codec import HEADER_BYTES, Unreadable, encode, format_of
from gangline.wire.pieces import Piece, array, long
from gangline.wire.specs import spec_bytes

# A step is split above this size. One event is never split, so the topic allows more.
RECORD_BYTES = 900_000
RECORD_ITEMS = 2000
_BEFORE_INPUTS, _ORIGIN = Piece(JournalRecord, end="inputs"), Piece(JournalInput, end="message")
_BEFORE_EVENTS = Piece(JournalRecord, end="events")
_BEFORE_SPEC, _AFTER_SPEC = Piece(JobSubmitted, end="spec"), Piece(JobSubmitted, "membership")
_BRANCHES = {
    kind: long(place) for union in (Input, Event) for place, kind in enumerate(get_args(union))
}
_piece_of = cache(Piece)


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
    received: Iterable[bytes | None] = (),
) -> list[tuple[JournalRecord, bytes]]:
    """The records of the step that `state` has just taken. Moves the cursor's digest past them.

    `received` has the inputs as they were read, in their order, as far as they were.
    """
    pool = state.pool
    whole = JournalRecord(
        FORMAT,
        pool.number,
        pool.step,
        True,
        pool.time,
        __version__,
        b"",
        {},
        digest(*commands),
        [],
        [],
    )
    total, header = len(inputs) + len(events), format_of(JournalRecord).header
    given = [_input_bytes(*each) for each in zip_longest(inputs, received)]
    decided = [_event_bytes(each) for each in events]

    def pieces(first: int, end: int) -> Iterator[tuple[JournalRecord, bytes]]:
        if end - first <= RECORD_ITEMS:
            part = slice(max(first - len(inputs), 0), max(end - len(inputs), 0))
            record = replace(
                whole,
                last=end == total,
                previous=cursor.digest,
                positions=cursor.positions,
                inputs=inputs[first:end],
                events=events[part],
            )
            data = (
                header + _BEFORE_EVENTS.of(record) + array(decided[part]) + array(given[first:end])
            )
            if len(data) <= RECORD_BYTES or end - first == 1:
                cursor.digest = digest(data)
                yield record, data
                return
        yield from pieces(first, (first + end) // 2)
        yield from pieces((first + end) // 2, end)

    return list(pieces(0, total))


def _input_bytes(given: JournalInput, data: bytes | None) -> bytes:
    kind = type(given.message)
    if not (data and data.startswith(format_of(kind).header)):
        data = encode(given.message)
    return _ORIGIN.of(given) + _BRANCHES[kind] + data[HEADER_BYTES:]


def _event_bytes(event: Event) -> bytes:
    if type(event) is JobSubmitted:
        data = _BEFORE_SPEC.of(event) + spec_bytes(event.spec) + _AFTER_SPEC.recalled(event)
    else:
        data = _piece_of(type(event)).of(event)
    return _BRANCHES[type(event)] + data


def decode_events(data: bytes) -> JournalRecord | None:
    """The record without its inputs, which folding does not need. None unless plainly ours."""
    form = format_of(JournalRecord)
    with contextlib.suppress(Unreadable):
        if data.startswith(form.header):
            (stream := io.BytesIO(data)).seek(HEADER_BYTES)
            record: JournalRecord = form.read(stream, _BEFORE_INPUTS.schema, inputs=[])
            return record
    return None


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
