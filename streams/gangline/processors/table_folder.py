"""The folder in which Faust keeps the monitor's table. The changelog in Kafka has all of it."""

import logging
import os
import shutil
import tempfile
from pathlib import Path

from faust.exceptions import ConsistencyError

from gangline.processors.disk import Damaged, Disk

log = logging.getLogger(__name__)

ROOM_BYTES = 16 << 20


def choose_store(folder: Path) -> str:
    """Faust's URL for it: on disk if there is room, and without whatever is corrupt."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            os.posix_fallocate(probe.fileno(), 0, ROOM_BYTES)
    except OSError as error:
        log.warning("keeping the table in memory until the next start: %s", error)
        return "memory://"
    for partition in list(folder.rglob("*.db")):
        try:
            # Faust would take a corrupt block for the end of the table.
            Disk(partition).verify()
        except Damaged as error:
            log.warning("%s", error)
    return "rocksdb://"


def discard_if_at_fault(folder: Path, error: Exception) -> bool:
    """A `ConsistencyError` says that the table is ahead of Kafka, as after a restore."""
    from_rocksdb = type(error) is Exception  # rocksdict has no class of its own
    if at_fault := from_rocksdb or isinstance(error, ConsistencyError):
        shutil.rmtree(folder, ignore_errors=True)
    return at_fault
