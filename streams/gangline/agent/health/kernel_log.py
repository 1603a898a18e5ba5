"""Follow /dev/kmsg from where the last agent stopped."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from gangline.agent.health.xids import Xid, XidParser
from gangline.agent.storage import load, try_to_store

KMSG = Path("/dev/kmsg")
_RECORD = re.compile(r"\d+,(\d+),[^;]*;(.*)")
_RECORD_BYTES = 8192  # a read must have room for a whole record
_READS_AT_ONCE = 2000


class _Position(Struct):
    boot_id: str
    sequence: int


class KernelLog:
    """Raises OSError if the log cannot be opened."""

    def __init__(self, path: Path, position_file: Path, boot_id: str) -> None:
        self._position_file, self._boot_id = position_file, boot_id
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            # NVML reports in its place, and a later agent must not count those again.
            position_file.unlink(missing_ok=True)
            raise
        self._parser, self._partial = XidParser(), b""
        saved = load(position_file, _Position)
        self._sequence = saved.sequence if saved and saved.boot_id == boot_id else -1
        if saved is None:
            # What came before the first agent may have been repaired long ago.
            while self._read([]):
                pass
            self._save()

    def read(self, report: Callable[[str, Xid], None]) -> bool:
        """Report new Xids, under ids that a second reading would repeat. Says if more wait."""
        found: list[tuple[str, Xid]] = []
        more = self._read(found)
        for identity, xid in found:
            report(identity, xid)
        if found:  # other lines may safely be read again
            self._save()
        return more

    def close(self) -> None:
        os.close(self._descriptor)

    def _read(self, found: list[tuple[str, Xid]]) -> bool:
        for _ in range(_READS_AT_ONCE):
            try:
                data = os.read(self._descriptor, _RECORD_BYTES)
            except BrokenPipeError:
                continue  # records were overwritten, and the next read gives the oldest left
            except BlockingIOError:
                return False
            if not data:
                return False
            *lines, self._partial = (self._partial + data).split(b"\n")
            for line in lines:
                record = _RECORD.match(line.decode(errors="replace"))
                if record and int(record[1]) > self._sequence:
                    self._sequence = int(record[1])
                    for part, text in enumerate(record[2].split(r"\x0a")):
                        if xid := self._parser.feed(text):
                            found.append((f"{self._boot_id}.{self._sequence}.{part}", xid))
        return True

    def _save(self) -> None:
        try_to_store(self._position_file, _Position(self._boot_id, self._sequence))
