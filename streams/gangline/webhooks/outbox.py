"""Notices that wait for their endpoints, kept on disk with how far the journal has been read."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from gangline.model.units import DAY
from gangline.stored import OUTBOX, open_database
from gangline.webhooks.notices import Notice

GIVE_UP_MS = 3 * DAY
REMEMBER_MS = 90 * DAY

_TABLES = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS waiting (
        number INTEGER PRIMARY KEY AUTOINCREMENT, endpoint, pool, offset, time, notice
    );
    CREATE INDEX IF NOT EXISTS by_endpoint ON waiting (endpoint);
    CREATE INDEX IF NOT EXISTS by_place ON waiting (pool, offset);
    CREATE TABLE IF NOT EXISTS positions (pool INTEGER PRIMARY KEY, offset);
    CREATE TABLE IF NOT EXISTS known (news PRIMARY KEY, time);
    CREATE TABLE IF NOT EXISTS tries (endpoint PRIMARY KEY, time, problem);
"""


class Standing(NamedTuple):
    waiting: int
    last_try: float | None
    problem: str | None


class Outbox:
    def __init__(self, folder: Path) -> None:
        self._db = open_database(folder / "outbox.sqlite", OUTBOX, _TABLES)

    def close(self) -> None:
        self._db.close()

    def is_news(self, news: str, time: int) -> bool:
        return bool(self._run("INSERT OR IGNORE INTO known VALUES (?, ?)", news, time).rowcount)

    def add(self, endpoints: Iterable[str], notice: Notice, pool: int, offset: int) -> None:
        """It lasts, as does what `is_news` learnt, from the next `move_on`."""
        row = (pool, offset, notice.time, msgspec.json.encode(notice))
        for name in endpoints:
            self._run("INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?)", name, *row)

    def move_on(self, pool: int, offset: int) -> None:
        self._run("REPLACE INTO positions VALUES (?, ?)", pool, offset)
        self._db.commit()

    def position(self, pool: int) -> int | None:
        row = self._run("SELECT offset FROM positions WHERE pool = ?", pool).fetchone()
        return int(row[0]) if row else None

    def oldest_waiting(self, pool: int) -> int | None:
        (offset,) = self._run("SELECT MIN(offset) FROM waiting WHERE pool = ?", pool).fetchone()
        return None if offset is None else int(offset)

    def next_for(self, endpoint: str) -> tuple[int, Notice] | None:
        query = "SELECT number, notice FROM waiting WHERE endpoint = ? ORDER BY number LIMIT 1"
        row = self._run(query, endpoint).fetchone()
        return (row[0], msgspec.json.decode(row[1], type=Notice)) if row else None

    def note_try(self, endpoint: str, time: float, problem: str | None, over: int | None) -> None:
        """`over` is the number of a notice that needs no further try."""
        self._run("REPLACE INTO tries VALUES (?, ?, ?)", endpoint, time, problem)
        self._run("DELETE FROM waiting WHERE number = ?", over)
        self._db.commit()

    def expire(self, now: int) -> int:
        """Returns how many notices were given up."""
        self._run("DELETE FROM known WHERE time < ?", now - REMEMBER_MS)
        count = self._run("DELETE FROM waiting WHERE time < ?", now - GIVE_UP_MS).rowcount
        self._db.commit()
        return count

    def standing(self, endpoint: str) -> Standing:
        (count,) = self._run("SELECT COUNT(*) FROM waiting WHERE endpoint = ?", endpoint).fetchone()
        tried = self._run("SELECT time, problem FROM tries WHERE endpoint = ?", endpoint).fetchone()
        return Standing(count, *(tried or (None, None)))

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, values)
