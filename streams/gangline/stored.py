"""The format versions of what is kept on disk. docs/storage.md says when one must rise.

Older data is read or rebuilt. Newer data is refused before anything is written to it.
"""

import contextlib
import sqlite3
from pathlib import Path
from typing import NamedTuple

import msgspec

from gangline.model.base import Refused


class Format(NamedTuple):
    what: str
    version: int


EXPORT = Format("an exported journal", 1)
BACKUP = Format("a backup", 1)
AGENT = Format("an agent's folder", 1)
MONITOR = Format("the monitor's table", 1)
CONSOLE = Format("the console's index", 1)
USAGE = Format("the usage ledger", 1)
OUTBOX = Format("the notifier's outbox", 1)


class NewerFormat(Refused):
    """A later release wrote it."""


class _Versioned(msgspec.Struct):
    format: int = 1


def refuse_newer(ours: Format, found: int, place: object) -> None:
    if found > ours.version:
        raise NewerFormat(
            f"{place}: {ours.what} is in format {found}, and this release reads up to"
            f" {ours.version}; it was left as it is, so run the release that wrote it"
        )


def refuse_newer_row(ours: Format, row: bytes, place: object) -> None:
    """For MessagePack with a field `format`, whatever else it has."""
    refuse_newer(ours, msgspec.msgpack.decode(row, type=_Versioned).format, place)


def claim_folder(folder: Path, ours: Format) -> None:
    """One version for all the files in it."""
    mark, found = folder / "format", 0
    with contextlib.suppress(FileNotFoundError, ValueError):
        found = int(mark.read_text())
    refuse_newer(ours, found, folder)
    if found < ours.version:
        folder.mkdir(parents=True, exist_ok=True)
        mark.write_text(f"{ours.version}\n")


def open_database(path: Path | None, ours: Format, tables: str) -> sqlite3.Connection:
    """Of what Kafka can give again, so an older one is emptied. For one thread at a time."""
    db = sqlite3.connect(path or "", check_same_thread=False)
    try:
        (found,) = db.execute("PRAGMA user_version").fetchone()
        refuse_newer(ours, found, path)
        if found < ours.version:
            old = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            for (name,) in db.execute(old).fetchall():
                db.execute(f'DROP TABLE "{name}"')
            db.execute(f"PRAGMA user_version = {ours.version}")
        db.executescript(tables)
    except BaseException:
        db.close()
        raise
    return db
