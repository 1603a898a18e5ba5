"""A pool's state in RocksDB: the decider's checkpoint, and the views' job and node tables.

Rows and the journal position that they reflect go in one write batch. All of it can be rebuilt
from the journal, so a store that cannot be trusted is simply emptied.
"""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.msgpack import Decoder, encode
from rocksdict import Options, Rdict, WriteBatch

from gangline.core.records import Job, Pool
from gangline.core.state import Changes, State, Tables
from gangline.processors.listing import JobFilter, Summary
from gangline.wire.journal import Cursor

log = logging.getLogger(__name__)

FORMAT = 1
_HEAD, _FINISHED, _INDEX = b"h", b"f", b"x"
_PREFIXES = {name: f"t/{name}/".encode() for name in Tables.__struct_fields__}
_DECODERS = {each.name: Decoder(get_args(each.type)[1]) for each in msgspec.structs.fields(Tables)}
_JOBS, _SUMMARIES = Decoder(Job), Decoder(Summary)


class _Head(msgspec.Struct):
    format: int
    pool: Pool
    cursor: Cursor


class Store:
    def __init__(self, folder: Path, *, keep_finished: bool) -> None:
        self._folder, self._keep_finished = folder, keep_finished
        self._db: Rdict | None = None

    @property
    def db(self) -> Rdict:
        if self._db is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            options = Options(raw_mode=True)
            options.set_write_buffer_size(8 << 20)
            options.set_keep_log_file_num(2)
            self._db = Rdict(str(self._folder), options)
        return self._db

    def close(self) -> None:
        if self._db is not None:
            db, self._db = self._db, None
            db.close()

    def clear(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def load(self) -> tuple[State, Cursor] | None:
        try:
            if (data := self.db.get(_HEAD)) is None:
                return None
            if (head := msgspec.msgpack.decode(data, type=_Head)).format != FORMAT:
                return None
            tables = {
                name: {key.decode(): _DECODERS[name].decode(row) for key, row in self._scan(prefix)}
                for name, prefix in _PREFIXES.items()
            }
            state = State(head.pool, Tables(**tables))
        except Exception as error:  # rocksdict raises plain Exception
            log.warning("rebuilding %s, which cannot be read: %s", self._folder, error)
            return None
        state.changes = Changes()
        return state, head.cursor

    def save(self, state: State, cursor: Cursor) -> None:
        """Write what changed since the last save, or everything if the state is new to us."""
        changes, state.changes = state.changes, Changes()
        batch = WriteBatch(raw_mode=True)
        for name, prefix in _PREFIXES.items():
            table = getattr(state, name)
            for key in getattr(changes or state, name):
                if (row := table.get(key)) is None:
                    batch.delete(prefix + key.encode())
                else:
                    batch.put(prefix + key.encode(), encode(row))
        for job in changes.jobs.values() if changes and self._keep_finished else ():
            if job.ended is not None and job.outcome:
                summary, place = Summary.of(job, job.outcome.value), _ordered(job.serial)
                batch.put(_FINISHED + place, encode(job))
                entry = encode(summary)
                for index in _indexes_of(summary):
                    batch.put(index + place, entry)
        batch.put(_HEAD, encode(_Head(FORMAT, state.pool, cursor)))
        self.db.write(batch)

    def finished_job(self, serial: int) -> Job | None:
        row = self.db.get(_FINISHED + _ordered(serial))
        return _JOBS.decode(row) if row else None

    def candidates(self, wanted: JobFilter, before: int) -> Iterator[tuple[int, Summary]]:
        """Serials of finished jobs, latest first, among which are all that the filter admits."""
        for key, entry in self._scan(_index_for(wanted), _ordered(before - 1)) if before else ():
            yield LAST_SERIAL - int.from_bytes(key), _SUMMARIES.decode(entry)

    def _scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        for key, row in self.db.items(from_key=prefix + start):
            if not isinstance(key, bytes) or not key.startswith(prefix):
                return
            yield key[len(prefix) :], row


LAST_SERIAL = 2**64 - 1


def _ordered(serial: int) -> bytes:
    return (LAST_SERIAL - min(serial, LAST_SERIAL)).to_bytes(8)


def _index(field: str, value: str = "") -> bytes:
    # msgpack leads with lengths, so no index is a prefix of another.
    return _INDEX + encode((field, value))


def _indexes_of(job: Summary) -> list[bytes]:
    if job.array:
        return [_index("name", job.name), _index("array", job.array)]
    return [
        _index("name", job.name),
        _index("user", job.user),
        _index("state", job.state),
        _index(""),
    ]


def _index_for(wanted: JobFilter) -> bytes:
    for field in ("name", "array", "user"):
        if (value := getattr(wanted, field)) is not None:
            return _index(field, value)
    return _index("state", *wanted.states) if len(wanted.states) == 1 else _index("")
