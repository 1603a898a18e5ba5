"""Spans in SQLite, and their sums over a period."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from gangline.model.shapes import WHOLE
from gangline.model.units import HOUR
from gangline.reports.usage.meter import Kind, Span
from gangline.reports.usage.periods import Period
from gangline.stored import USAGE, open_database

By = Literal["user", "queue", "project"]
Row = dict[str, str | int | float]
HOURS = ("device_hours", "lost_to_faults", "lost_to_preemption")
FIGURES = ("jobs", *HOURS, "unknown_losses")

_COLUMNS = "pool, start, stop, kind, devices, job, user, queue, project"
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS spans ({_COLUMNS});
    CREATE INDEX IF NOT EXISTS by_stop ON spans (stop);
    CREATE TABLE IF NOT EXISTS meters (pool INTEGER PRIMARY KEY, saved);
    CREATE TEMP TABLE open_spans ({_COLUMNS});
"""
_WITHIN = "TOTAL(devices * (MIN(stop, :end) - MAX(start, :start))) FILTER (WHERE kind = {:d})"


class Ledger:
    """For one thread at a time. What is added lasts only once a meter is saved with it."""

    def __init__(self, path: Path | None = None) -> None:
        self._db = open_database(path, USAGE, _TABLES)

    def close(self) -> None:
        self._db.close()

    def add(self, pool: int, spans: Iterable[Span], table: str = "spans") -> None:
        self._db.executemany(f"INSERT INTO {table} VALUES ({pool}, ?, ?, ?, ?, ?, ?, ?, ?)", spans)

    def save_meter(self, pool: int, saved: bytes) -> None:
        self._db.execute("REPLACE INTO meters VALUES (?, ?)", (pool, saved))
        self._db.commit()

    def saved_meter(self, pool: int) -> bytes:
        row = self._db.execute("SELECT saved FROM meters WHERE pool = ?", (pool,)).fetchone()
        return row[0] if row else b""

    def forget(self, pool: int) -> None:
        for table in ("spans", "meters"):
            self._db.execute(f"DELETE FROM {table} WHERE pool = ?", (pool,))

    def usage(self, by: By, period: Period, open_spans: Iterable[Span]) -> list[Row]:
        """The heaviest first."""
        self._db.execute("DELETE FROM open_spans")
        self.add(0, open_spans, "open_spans")
        sums = ", ".join(map(_WITHIN.format, (Kind.HELD, Kind.FAULT, Kind.PREEMPTION)))
        found = self._db.execute(
            f"""SELECT {by}, COUNT(DISTINCT job), {sums}, SUM(kind = {Kind.UNKNOWN:d})
            FROM (SELECT * FROM spans UNION ALL SELECT * FROM open_spans)
            WHERE stop > :start AND start < :end GROUP BY 1 ORDER BY 3 DESC, 1""",
            {"start": period.start, "end": period.end},
        )
        edges = period.shown()
        return [
            dict(
                zip(
                    columns(by),
                    (name, jobs, *(round(n / (WHOLE * HOUR), 6) for n in hours), unknown, *edges),
                    strict=True,
                )
            )
            for name, jobs, *hours, unknown in found
        ]


def columns(by: By) -> tuple[str, ...]:
    return by, *FIGURES, "from", "to"
