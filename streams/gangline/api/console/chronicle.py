"""An index of one pool's journal, in SQLite, so that any earlier time is a short replay away.

Everything in it can be worked out again from the journal. It is committed only together with a
checkpoint, so after a crash it holds exactly what led up to its last one.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.msgpack import Decoder, encode

from gangline.api.console.overview import Json, is_installed
from gangline.api.console.pages import fault_entry
from gangline.core.records import Job, Pool
from gangline.core.rows import job_state, replica_rows
from gangline.core.state import Changes, State
from gangline.model import events as e
from gangline.model.jobs import Cause
from gangline.model.journal import JournalRecord
from gangline.model.shapes import DEVICES, WHOLE
from gangline.processors import snapshots
from gangline.processors.listing import FINISHED, JobFilter, Summary
from gangline.stored import CONSOLE, open_database
from gangline.wire.journal import Cursor

# A large state waits longer, so that checkpoints never cost more than the journal between them.
CHECKPOINT_EVERY_ITEMS = 2000

_SCHEMA = """
CREATE TABLE IF NOT EXISTS checkpoints (time INTEGER, step INTEGER, state BLOB);
CREATE INDEX IF NOT EXISTS checkpoints_by_time ON checkpoints (time, step);
CREATE TABLE IF NOT EXISTS levels (
    time INTEGER PRIMARY KEY, installed, held, running, installed_ms, held_ms, running_ms);
CREATE TABLE IF NOT EXISTS interruptions (
    job TEXT, attempt INTEGER, time INTEGER, devices REAL, lost_ms INTEGER, entry BLOB,
    PRIMARY KEY (job, attempt));
CREATE INDEX IF NOT EXISTS interruptions_by_time ON interruptions (time);
CREATE TABLE IF NOT EXISTS finished (
    serial INTEGER PRIMARY KEY, ended INTEGER, summary BLOB, job BLOB);
"""
_INTENDED = (Cause.CANCELLED, Cause.FINISHED)
_JOBS, _SUMMARIES = Decoder(Job), Decoder(Summary)


class Level(NamedTuple):
    """Devices from `time` on, and the device-milliseconds that had added up by then."""

    time: int = 0
    installed: float = 0
    held: float = 0
    running: float = 0
    installed_ms: float = 0
    held_ms: float = 0
    running_ms: float = 0

    def sums_at(self, time: int) -> tuple[float, float, float]:
        since = time - self.time
        return (
            self.installed_ms + self.installed * since,
            self.held_ms + self.held * since,
            self.running_ms + self.running * since,
        )


class _Sum:
    def __init__(self) -> None:
        self.parts: dict[str, int] = {}
        self.total = 0

    def put(self, key: str, amount: int) -> None:
        self.total += amount - self.parts.pop(key, 0)
        if amount:
            self.parts[key] = amount


class Chronicle:
    def __init__(self, path: Path, pool: int) -> None:
        self.pool, self._db = pool, open_database(path, CONSOLE, _SCHEMA)
        self.state, self.cursor = self.checkpoint_before(2**62)
        self.state.changes = Changes()
        self._installed, self._held, self._running = _Sum(), _Sum(), _Sum()
        self._count(set(self.state.nodes), set(self.state.jobs))
        self._level = self.level_at(self.state.pool.time)
        self._unsaved = 0

    def close(self) -> None:
        self._db.close()

    def note(self, step: list[JournalRecord]) -> None:
        """After that step has been folded into `state`."""
        state, now = self.state, self.state.pool.time
        changes, state.changes = state.changes or Changes(), Changes()
        for event in (event for record in step for event in record.events):
            if isinstance(event, e.AttemptBlamed) and event.cause not in _INTENDED:
                self._note_interruption(changes.jobs[event.job], event)
        for job in changes.jobs.values():
            if job.ended is not None:
                row = (job.serial, job.ended, encode(Summary.of(job, job_state(job))), encode(job))
                self._db.execute("REPLACE INTO finished VALUES (?, ?, ?, ?)", row)
        self._count(changes.nodes, set(changes.jobs))
        state.timers.stale_jobs.clear()  # only a decider would ever take them
        devices = [each.total / WHOLE for each in (self._installed, self._held, self._running)]
        if tuple(devices) != self._level[1:4] or not self._level.time:
            self._level = Level._make((now, *devices, *self._level.sums_at(now)))
            self._db.execute("REPLACE INTO levels VALUES (?, ?, ?, ?, ?, ?, ?)", self._level)
        self._unsaved += sum(1 + len(record.events) for record in step)
        if self._unsaved >= max(CHECKPOINT_EVERY_ITEMS, len(state.nodes) + len(state.jobs)):
            saved = (now, state.pool.step, snapshots.pack(state, self.cursor))
            self._db.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", saved)
            self._db.commit()
            self._unsaved = 0

    def _count(self, nodes: set[str], jobs: set[str]) -> None:
        state = self.state
        for node in map(state.nodes.__getitem__, nodes):
            self._installed.put(
                node.name, WHOLE * len(node.registration.devices) * is_installed(node)
            )
        for job in jobs:
            held = state.usage.jobs.get(job, {}).get(DEVICES, 0)
            self._held.put(job, held)
            self._running.put(job, held if held and job_state(state.jobs[job]) == "running" else 0)

    def _note_interruption(self, job: Job, blame: e.AttemptBlamed) -> None:
        """A later blame, such as the fault behind an error exit, takes the place of the first."""
        now = self.state.pool.time
        # The same step may already have placed the next attempt.
        number = len(job.attempts) - 1
        number -= bool(number and job.attempts[-1].cause is None)
        attempt, words = job.attempts[number], set(blame.detail.replace(":", " ").split())
        named = [each.node for each in replica_rows(job, number) if each.node in words]
        node = blame.culprit or next(iter(named), None)
        faults = [
            fault
            for fault in (self.state.nodes[node].faults.values() if node else ())
            if blame.cause is Cause.FAULT and fault.tally.code in words
        ]
        fault = max(faults, key=lambda fault: fault.tally.last_at, default=None)
        devices, lost = self._running.parts.get(job.id, 0) / WHOLE, 0
        if job.spec.checkpoint_ms and attempt.running_at is not None and not attempt.warned:
            lost = (now - attempt.running_at) % job.spec.checkpoint_ms
        entry = {
            "job": job.id,
            "name": job.spec.name,
            "attempt": number,
            "cause": blame.cause.label,
            "detail": blame.detail,
            "node": node,
            "fault": fault and fault_entry(fault),
        }
        self._db.execute(
            "INSERT INTO interruptions VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (job, attempt) DO UPDATE SET entry = excluded.entry",
            (job.id, number, now, devices, lost, msgspec.json.encode(entry)),
        )

    def checkpoint_step(self, time: int) -> int:
        found = self._last_checkpoint("step", time)
        return int(found[0]) if found else 0

    def checkpoint_before(self, time: int) -> tuple[State, Cursor]:
        found = self._last_checkpoint("state", time)
        return snapshots.unpack(found[0]) if found else (State(Pool(self.pool)), Cursor())

    def _last_checkpoint(self, column: str, time: int) -> tuple[bytes] | None:
        query = f"SELECT {column} FROM checkpoints WHERE time <= ? ORDER BY time DESC, step DESC"
        found: tuple[bytes] | None = self._db.execute(f"{query} LIMIT 1", (time,)).fetchone()
        return found

    def first_time(self) -> int | None:
        """Of the first step, which has a level even if the pool has no devices."""
        time: int | None = self._db.execute("SELECT min(time) FROM levels").fetchone()[0]
        return time

    def level_at(self, time: int) -> Level:
        query = "SELECT * FROM levels WHERE time <= ? ORDER BY time DESC LIMIT 1"
        return Level(*self._db.execute(query, (time,)).fetchone() or ())

    def losses(self, since: int) -> Iterator[tuple[int, int, float]]:
        """Work that had to be done again: from when, until when, and on how many devices."""
        query = "SELECT time - lost_ms, time, devices FROM interruptions WHERE time > ? AND lost_ms"
        return self._db.execute(query, (since,))

    def count_interruptions(self, start: int, end: int) -> int:
        query = "SELECT count(*) FROM interruptions WHERE time > ? AND time <= ?"
        return int(self._db.execute(query, (start, end)).fetchone()[0])

    def interruptions(self, until: int, job: str | None, limit: int) -> list[Json]:
        """The latest first."""
        rows = self._db.execute(
            "SELECT time, lost_ms, entry FROM interruptions WHERE time <= ?"
            f" {'AND job = ?' if job else ''} ORDER BY time DESC LIMIT {limit}",
            (until, job) if job else (until,),
        )
        return [
            msgspec.json.decode(entry) | {"time": time / 1000, "lost": lost / 1000}
            for time, lost, entry in rows
        ]

    def finished_job(self, serial: int, until: int) -> Job | None:
        query = "SELECT job FROM finished WHERE serial = ? AND ended <= ?"
        found = self._db.execute(query, (serial, until)).fetchone()
        return _JOBS.decode(found[0]) if found else None

    def finished_jobs(self, state: State, wanted: JobFilter) -> Iterator[Job]:
        """Those that had ended by that earlier state, the latest submission first."""
        rows = self._db.execute(
            "SELECT summary, job FROM finished WHERE serial <= ? AND ended <= ?"
            " ORDER BY serial DESC",
            (state.pool.submissions, state.pool.time),
        )
        for summary, job in rows if wanted.states & FINISHED else ():
            if wanted.admits(_SUMMARIES.decode(summary)):
                yield _JOBS.decode(job)
