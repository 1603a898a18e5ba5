"""A pool's state in RocksDB: the decider's checkpoint, and the views' job and node tables.

Rows and the journal position that they reflect go in one write batch. All of it can be rebuilt
from the journal, so a store that cannot be trusted is simply emptied. One that a newer release
wrote is refused and left as it is.
"""

import heapq
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.msgpack import Decoder, encode
from rocksdict import WriteBatch

from gangline.core.records import Job, Pool
from gangline.core.state import Changes, State, Tables
from gangline.model.queues import lineage
from gangline.processors.disk import Damaged, Disk
from gangline.processors.listing import FINISHED, JobFilter, Summary
from gangline.stored import Format, refuse_newer
from gangline.wire.journal import Cursor

log = logging.getLogger(__name__)

FORMAT = 1
_HEAD, _FINISHED, _INDEX = b"h", b"f", b"x"
_TABLES = (b"t", b"u")  # the range of their keys
_PREFIXES = {name: f"t/{name}/".encode() for name in Tables.__struct_fields__}
_DECODERS = {each.name: Decoder(get_args(each.type)[1]) for each in msgspec.structs.fields(Tables)}
_JOBS, _SUMMARIES = Decoder(Job), Decoder(Summary)


class Stamped(msgspec.Struct):
    """What every format of a store's head and of a snapshot has."""

    format: int


class _Head(Stamped):
    pool: Pool
    cursor: Cursor


def has_our_format(data: bytes, place: object) -> bool:
    found = msgspec.msgpack.decode(data, type=Stamped).format
    refuse_newer(Format("a pool's state", FORMAT), found, place)
    return found == FORMAT


class Store:
    def __init__(self, folder: Path, *, keep_finished: bool) -> None:
        self._folder, self._keep_finished = folder, keep_finished
        self._disk = Disk(folder)

    def close(self) -> None:
        self._disk.close()

    def clear(self) -> None:
        self._disk.clear()

    def check(self) -> None:
        """Raises if a read has found it damaged."""
        if self._disk.damage:
            raise self._disk.damage

    def load(self) -> tuple[State, Cursor] | None:
        try:
            if (data := self._disk.get(_HEAD)) is None or not has_our_format(data, self._folder):
                return None
            head, scan = msgspec.msgpack.decode(data, type=_Head), self._disk.scan
            tables = {
                name: {key.decode(): _DECODERS[name].decode(row) for key, row in scan(prefix)}
                for name, prefix in _PREFIXES.items()
            }
        except (Damaged, msgspec.DecodeError) as error:
            log.warning("not using %s: %s", self._folder, error)
            return None
        state = State(head.pool, Tables(**tables))
        state.changes = Changes()
        return state, head.cursor

    def save(self, state: State, cursor: Cursor) -> None:
        """Write what changed since the last save, or everything if the state is new to us.

        A disk that fails costs a checkpoint nothing but its use. Finished jobs are in no state,
        so their loss raises `Damaged`.
        """
        changes, state.changes = state.changes, Changes()
        finished = dict(_finished_rows(changes)) if changes and self._keep_finished else {}
        if self._keep_finished:
            self.check()
        if self._disk.resting:
            self._disk.keep_in_memory(finished)
            return
        batch = WriteBatch(raw_mode=True)
        if changes is None or self._disk.behind:
            changes = None
            batch.delete_range(*_TABLES)
        for name, prefix in _PREFIXES.items():
            table = getattr(state, name)
            for key in getattr(changes or state, name):
                if (row := table.get(key)) is None:
                    batch.delete(prefix + key.encode())
                else:
                    batch.put(prefix + key.encode(), encode(row))
        batch.put(_HEAD, encode(_Head(FORMAT, state.pool, cursor)))
        try:
            self._disk.write(batch, finished)
        except Damaged as error:
            if self._keep_finished:
                raise
            log.warning("%s", error)

    def finished_job(self, serial: int) -> Job | None:
        row = self._disk.get(_FINISHED + _ordered(serial))
        return _JOBS.decode(row) if row else None

    def candidates(self, wanted: JobFilter, before: int) -> Iterator[tuple[int, Summary]]:
        """Serials of finished jobs, latest first, among which are all that the filter admits."""
        scans = (
            [self._disk.scan(index, _ordered(before - 1)) for index in _indexes_for(wanted)]
            if before
            else []
        )
        for key, entry in heapq.merge(*scans):
            yield LAST_SERIAL - int.from_bytes(key), _SUMMARIES.decode(entry)


LAST_SERIAL = 2**64 - 1


def _finished_rows(changes: Changes) -> Iterator[tuple[bytes, bytes]]:
    for job in changes.jobs.values():
        if job.ended is not None and job.outcome:
            summary, place = Summary.of(job, job.outcome.value), _ordered(job.serial)
            yield _FINISHED + place, encode(job)
            entry = encode(summary)
            for index in _indexes_of(summary):
                yield index + place, entry


def _ordered(serial: int) -> bytes:
    return (LAST_SERIAL - min(serial, LAST_SERIAL)).to_bytes(8)


def _index(field: str, value: str) -> bytes:
    # msgpack leads with lengths, so no index is a prefix of another.
    return _INDEX + encode((field, value))


def _indexes_of(job: Summary) -> list[bytes]:
    if job.array:
        return [_index("name", job.name), _index("array", job.array)]
    return [
        _index("name", job.name),
        _index("user", job.user),
        _index("project", job.project),
        *(_index("queue", each) for each in lineage(job.queue)),
        _index("state", job.state),
    ]


def _indexes_for(wanted: JobFilter) -> list[bytes]:
    """Between them they hold each wanted job once."""
    for field in ("name", "array", "project", "user", "queue"):
        if (value := getattr(wanted, field)) is not None:
            return [_index(field, value)]
    return [_index("state", each) for each in wanted.states & FINISHED]
