"""Whole states on the `snapshots` topic, for a decider that starts with an empty disk."""

import zlib

import msgspec

from gangline.core.records import Pool
from gangline.core.state import State, Tables
from gangline.model.housekeeping import SnapshotChunk
from gangline.processors.store import FORMAT
from gangline.wire.bus import Bus, Producer, send_all
from gangline.wire.codec import Unreadable, encode
from gangline.wire.journal import Cursor
from gangline.wire.topics import Topic

CHUNK_BYTES = 500_000


class _Snapshot(msgspec.Struct):
    format: int
    cursor: Cursor
    pool: Pool
    tables: Tables


def pack(state: State, cursor: Cursor) -> bytes:
    snapshot = _Snapshot(FORMAT, cursor, state.pool, state.tables())
    return zlib.compress(msgspec.msgpack.encode(snapshot), 1)


def unpack(data: bytes) -> tuple[State, Cursor]:
    saved = msgspec.msgpack.decode(zlib.decompress(data), type=_Snapshot)
    if saved.format != FORMAT:
        raise Unreadable(f"the snapshot has format {saved.format}")
    return State(saved.pool, saved.tables), saved.cursor


async def publish(bus: Bus, producer: Producer, state: State, cursor: Cursor) -> None:
    """In a transaction, so that only the pool's decider can, and readers see all chunks or none."""
    data = pack(state, cursor)
    parts = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
    chunks = [
        (
            b"%d" % index,
            encode(SnapshotChunk(cursor.offset, cursor.digest, index, len(parts), part)),
        )
        for index, part in enumerate(parts)
    ]
    async with producer.transaction():
        partition = bus.partition(Topic.SNAPSHOTS, state.pool.number)
        for sent in await send_all(producer, partition, chunks):
            await sent


async def latest(bus: Bus, pool: int) -> tuple[State, Cursor] | None:
    records = {
        each.key: each.value async for each in bus.read(bus.partition(Topic.SNAPSHOTS, pool))
    }
    try:
        count = (await bus.decode(records.get(b"0"), SnapshotChunk)).count
        chunks = [await bus.decode(records.get(b"%d" % i), SnapshotChunk) for i in range(count)]
        return unpack(b"".join(chunk.data for chunk in chunks))
    except (Unreadable, zlib.error, msgspec.DecodeError):
        return None  # only a short cut: the journal has it all
