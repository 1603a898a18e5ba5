"""Whole states on the `snapshots` topic, for a decider that starts with an empty disk."""

import logging
import zlib

import msgspec

from gangline.core.records import Pool
from gangline.core.state import State, Tables
from gangline.model.housekeeping import SnapshotChunk
from gangline.processors.store import FORMAT, Stamped, has_our_format
from gangline.wire.bus import Bus, Producer, send_all
from gangline.wire.codec import Unreadable, encode
from gangline.wire.journal import Cursor
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

CHUNK_BYTES = 500_000


class _Snapshot(Stamped):
    cursor: Cursor
    pool: Pool
    tables: Tables


def pack(state: State, cursor: Cursor) -> bytes:
    snapshot = _Snapshot(FORMAT, cursor, state.pool, state.tables())
    return zlib.compress(msgspec.msgpack.encode(snapshot), 1)


def unpack(data: bytes, place: str = "a snapshot") -> tuple[State, Cursor]:
    if not has_our_format(data := zlib.decompress(data), place):
        raise Unreadable(f"{place} has an older format")
    saved = msgspec.msgpack.decode(data, type=_Snapshot)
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


async def latest(bus: Bus, pool: int, *, after: int) -> tuple[State, Cursor] | None:
    """The newest snapshot, if it reaches beyond that journal offset."""
    partition = bus.partition(Topic.SNAPSHOTS, pool)
    first, end = await bus.beginning(partition), (await bus.ends([partition]))[partition]
    try:
        # From the end, as older ones stay until Kafka compacts them. A commit takes an offset.
        span, start = 2, end
        while start > first:
            start = max(first, end - span)
            records = [each async for each in bus.read(partition, start)]
            chunks = [await bus.decode(each.value, SnapshotChunk) for each in records]
            if chunks and chunks[-1].offset <= after:
                return None
            if chunks and len(chunks) >= (count := chunks[-1].count):
                data = b"".join(chunk.data for chunk in chunks[-count:])
                return unpack(data, f"topic {partition.topic}")
            span = span + chunks[-1].count - len(chunks) if chunks else 2 * span
    except (Unreadable, zlib.error, msgspec.DecodeError) as error:
        # Only a short cut: the journal has it all.
        log.warning("pool %d: skipping its snapshot, which cannot be read: %s", pool, error)
    return None
