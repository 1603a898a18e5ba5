"""A RocksDB folder that may fill up, rot or vanish while it is in use."""

import contextlib
import heapq
import logging
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from rocksdict import AccessType, Options, Rdict, WriteBatch
from sortedcontainers import SortedDict

from gangline.model.base import Refused

log = logging.getLogger(__name__)

RETRY_S = 10.0
OPEN_CPU_S = 10
_TRIAL = """
import resource, sys, rocksdict as r
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[2]),) * 2)
r.Rdict(sys.argv[1], r.Options(raw_mode=True), access_type=r.AccessType.read_only())
"""
_FULL = ("No space left", "quota exceeded")


class Damaged(Refused):
    """Rows are lost, and the folder has been emptied."""


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._db: Rdict | None = None
        self._written = 0  # RocksDB's sequence number, to notice a folder that went back
        self._waiting: SortedDict[bytes, bytes] = SortedDict()
        self._retry_at: float | None = None
        self.damage: Damaged | None = None

    @property
    def behind(self) -> bool:
        """Whether a write has been missed since the last that succeeded."""
        return self._retry_at is not None

    @property
    def resting(self) -> bool:
        """Whether it is too soon after a failure to try writing again."""
        return self._retry_at is not None and time.monotonic() < self._retry_at

    def write(self, batch: WriteBatch, lasting: dict[bytes, bytes]) -> None:
        """On a full disk the batch is dropped, and the lasting rows wait in memory."""
        if self.behind:
            self.close()  # RocksDB takes no more writes after an error
            lasting = {**self._waiting, **lasting}
        for key, value in lasting.items():
            batch.put(key, value)
        try:
            db = self._db = self._db or self._open(AccessType.read_write())
            db.write(batch)
        except Exception as error:  # rocksdict raises plain Exception
            self._failed(error)
            self.keep_in_memory(lasting)
            return
        if self.behind:
            log.info("%s can be written again", self._folder)
        self._written, self._retry_at, self.damage = db.latest_sequence_number(), None, None
        self._waiting.clear()

    def keep_in_memory(self, lasting: dict[bytes, bytes]) -> None:
        self._waiting.update(lasting)

    def get(self, key: bytes) -> bytes | None:
        with self._reading() as db:
            found: bytes | None = self._waiting.get(key) or (db.get(key) if db else None)
            return found

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """In order of key, without the prefix."""
        waiting = ((key, self._waiting[key]) for key in self._waiting.irange(prefix + start))
        rows = self._stored(prefix + start)
        rows = heapq.merge(rows, waiting) if self._waiting else rows
        for key, value in takewhile(lambda row: row[0].startswith(prefix), rows):
            yield key[len(prefix) :], value

    def verify(self) -> None:
        """Read all of it, which raises `Damaged` if any is."""
        with contextlib.closing(self):
            deque(self.scan(b""), maxlen=0)

    def close(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            with contextlib.suppress(Exception):  # it repeats the error of a failed write
                db.close()

    def clear(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._waiting.clear()
        self._written, self._retry_at, self.damage = 0, None, None

    def _stored(self, start: bytes) -> Iterator[tuple[bytes, bytes]]:
        with self._reading() as db:
            if db:
                # Not `items`, which takes a corrupt block for the end of the table.
                cursor = db.iter()
                try:
                    cursor.seek(start)
                    while cursor.valid():
                        yield cursor.key(), cursor.value()
                        cursor.next()
                    cursor.status()
                finally:
                    del cursor  # or a traceback would keep it, and with it the folder's lock

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Rdict | None]:
        if self.damage:
            raise self.damage
        if not (self._db or self.behind):
            try:
                self._db = self._open(AccessType.read_write())
            except Exception as error:
                self._failed(error)
        try:
            yield self._db
        except Exception as error:
            raise self._discard(error) from error

    def _open(self, access: AccessType) -> Rdict:
        self._folder.mkdir(parents=True, exist_ok=True)
        if not self._written and (self._folder / "CURRENT").exists():
            # On some corrupt logs RocksDB loops for ever with the GIL held, so a child goes first.
            trial = [sys.executable, "-P", "-c", _TRIAL, str(self._folder), str(OPEN_CPU_S)]
            if subprocess.run(trial, capture_output=True).returncode < 0:
                raise OSError("RocksDB hangs or crashes on it")
        options = Options(raw_mode=True)
        options.set_write_buffer_size(8 << 20)
        options.set_keep_log_file_num(2)
        db = Rdict(str(self._folder), options, access_type=access)
        if db.latest_sequence_number() < self._written:
            db.close()
            raise OSError("some of its files are gone")
        self._written = db.latest_sequence_number()
        return db

    def _failed(self, error: Exception) -> None:
        if not any(words in str(error) for words in _FULL):
            raise self._discard(error) from error
        if not self.behind:
            log.warning("the disk of %s is full; going on from memory", self._folder)
        self._retry_at = time.monotonic() + RETRY_S
        try:
            self._db = self._db or self._open(AccessType.read_only())
        except Exception as unreadable:
            if self._written:
                raise self._discard(unreadable) from unreadable
            shutil.rmtree(self._folder, ignore_errors=True)  # nothing has been read from it

    def _discard(self, error: Exception) -> Damaged:
        self.clear()
        self._retry_at = time.monotonic() + RETRY_S
        self.damage = Damaged(f"{self._folder} is damaged, and is rebuilt from Kafka: {error}")
        return self.damage
