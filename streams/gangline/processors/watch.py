"""The monitor's logic for one partition: absorb heartbeats and faults, and pass on only news.

There is no I/O here, and every time is the broker's. After each call the caller sends what is in
`outbox` and then stores the rows in `unsaved`.
"""

import math
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from gangline.model import limits
from gangline.model.faults import FaultEvent, FaultKind, FaultTally, canonical_code, fault_key
from gangline.model.nodes import Heartbeat, MonitorGap, NodeReport
from gangline.stored import MONITOR

TICK_MS = 500
GAP_MS = 4000
MISSED_INTERVALS = 2
LONGEST_REMINDER_MS = 60_000
REMEMBERED_FAULT_IDS = 256
REMEMBERED_SESSIONS = 8


class Row(Struct):
    """One node in the monitor's table. The offsets make reading a record again harmless."""

    node: str
    heartbeat: Heartbeat | None = None
    heartbeat_offset: int = -1
    silent: bool = False
    out_of_sync: bool = False
    former_sessions: list[str] = []
    former_pool: int | None = None
    fault_offset: int = -1
    faults: dict[str, FaultTally] = {}
    fault_ids: list[str] = []
    format: int = MONITOR.version


class TooManyFaults(Exception):
    pass


class Watch:
    def __init__(self, rows: Iterable[Row], gap_ms: int | None = GAP_MS) -> None:
        self.rows = {row.node: row for row in rows}
        self.outbox: list[tuple[int, NodeReport | MonitorGap]] = []
        self.unsaved: dict[str, Row] = {}
        self.epoch: int | None = None
        self._gap_ms = gap_ms
        self._counter = 0
        self._heard: dict[str, int] = {}
        self._reminders: dict[str, int] = {}
        # Their heartbeats may be older than some that were reported and then lost in a power cut.
        self._recalled: set[str] = set()
        self._coalesced: dict[str, Row] = {}
        self._listening_since = 0
        self.last_tick: int | None = None
        # No node's silence is news before this, so most ticks need not look at any row.
        self._first_due = 0.0

    def reach_present(self, offset: int) -> None:
        """Whatever lies beyond this offset of `heartbeats` was written after we came."""
        self._recalled = set(self.rows)
        for row in self.rows.values():
            if row.heartbeat_offset > offset:  # a power cut set the offsets back
                row.heartbeat_offset = offset
                self.unsaved[row.node] = row

    def take_over(self, epoch: int, time: int) -> None:
        """Call once caught up. Until then nothing is said, for it might be older than was said."""
        self._note_tick(time)
        self.epoch, self._listening_since = epoch, time
        for row in self.rows.values():
            self._say_farewell(row, time)
            self._state(row, time)

    def heartbeat(self, beat: Heartbeat, offset: int, time: int) -> None:
        row = self._row(beat.node, time)
        if offset <= row.heartbeat_offset:
            # The local table may be ahead of its changelog, so write the row again.
            self.unsaved[row.node] = row
            return
        known = row.heartbeat
        if known is not None and beat is not known:
            if beat.session in row.former_sessions and not row.silent:
                return  # a late copy, or a second agent under the same name
            beat = self._accept(row, known, beat, offset, time)
        rebooted = known is not None and beat.boot_id != known.boot_id
        down_since = self._heard.get(row.node) if rebooted else None
        # The clock may have been set back and forth again between two ticks.
        self._heard[row.node] = max(time, self.last_tick or time)
        row.heartbeat = beat
        if recalled := row.node in self._recalled:
            self._recalled.remove(row.node)
        if row.silent or (beat is not known and not _same_news(known, beat)):
            row.silent = False
            self._reminders.pop(row.node, None)
            self._changed(row, offset, time, down_since)
        elif recalled:
            self._state(row, time)

    def fault(self, event: FaultEvent, offset: int, time: int) -> None:
        row = self._row(event.node, time)
        self.unsaved[row.node] = row
        if offset <= row.fault_offset or event.id in row.fault_ids:
            return
        key = fault_key(event.device, event.code)
        before = row.faults.get(key)
        if after := _tally(before, event, time):
            if before is None:
                _make_room(row)
            row.faults[key] = after
        row.fault_offset = offset
        row.fault_ids = [*row.fault_ids[1 - REMEMBERED_FAULT_IDS :], event.id]
        if (
            before
            and after
            and before.uncleared
            and after.uncleared
            and before.ongoing == after.ongoing
        ):
            self._coalesced[row.node] = row  # more of the same can wait for the next tick
        elif after != before:
            self._state(row, time)

    def tick(self, offset: int, time: int) -> None:
        self._note_tick(time)
        if self.epoch is None:
            return
        for row in list(self._coalesced.values()):
            self._state(row, time)
        if time < self._first_due:
            return
        self._first_due = math.inf
        for row in self.rows.values():
            if (due := self.next_report(row)) is None:
                continue
            if time < due:
                self._first_due = min(self._first_due, due)
            elif row.heartbeat and row.heartbeat.leaving:
                self._recalled.remove(row.node)  # its silence bears out its last word
                self._state(row, time)
            elif row.silent:
                self._state(row, time)
            else:
                row.silent = True
                self._changed(row, offset, time)

    def next_report(self, row: Row) -> int | None:
        """When the node's silence will be news, if it says nothing till then."""
        beat = row.heartbeat
        if beat is None or (beat.leaving and row.node not in self._recalled):
            return None
        first = self._quiet_since(row) + MISSED_INTERVALS * beat.registration.heartbeat_ms
        return self._reminders.get(row.node, first)

    def _row(self, node: str, time: int) -> Row:
        if self.last_tick is None:
            self.last_tick = time  # the first record read shows how far behind we began
        return self.rows.get(node) or self.rows.setdefault(node, Row(node))

    def _quiet_since(self, row: Row) -> int:
        return max(self._heard.get(row.node, 0), self._listening_since)

    def _accept(
        self, row: Row, known: Heartbeat, beat: Heartbeat, offset: int, time: int
    ) -> Heartbeat:
        """The snapshot to believe from now on."""
        if beat.session != known.session or beat.boot_id != known.boot_id:
            if beat.session != known.session:
                former = [each for each in row.former_sessions if each != beat.session]
                row.former_sessions = [*former[1 - REMEMBERED_SESSIONS :], known.session]
        elif beat.counter <= known.counter and beat.last_command <= known.last_command:
            if not row.out_of_sync and not _same_news(known, beat):
                row.out_of_sync = True
                self._changed(row, offset, time)
            return known
        row.out_of_sync = False
        if (pool := known.registration.pool) != beat.registration.pool:
            if beat.replicas:  # a node changes pool only when it is empty
                return replace(beat, registration=replace(beat.registration, pool=pool))
            row.heartbeat, row.former_pool = beat, pool
            self._say_farewell(row, time)
        return beat

    def _changed(self, row: Row, offset: int, time: int, down_since: int | None = None) -> None:
        row.heartbeat_offset = offset
        self.unsaved[row.node] = row
        self._state(row, time, down_since)

    def _state(self, row: Row, time: int, down_since: int | None = None) -> None:
        self._coalesced.pop(row.node, None)
        if row.heartbeat is None or self.epoch is None:
            return
        since = self._quiet_since(row) if row.silent else None
        if since is not None:
            if self._gap_ms is not None and self.last_tick is not None:
                # A fault may be read ahead of the heartbeats, or before a gap has been noticed.
                time = max(min(time, self.last_tick), since)
            # Ever rarer, yet never so rare that a time-out is overshot by more than a tenth.
            wait = min(max((time - since) // 10, TICK_MS), LONGEST_REMINDER_MS)
            self._reminders[row.node] = time + wait
        if (due := self.next_report(row)) is not None:
            self._first_due = min(self._first_due, due)
        self._counter += 1
        faults = list(row.faults.values())
        report = NodeReport(
            self.epoch,
            self._counter,
            time,
            row.heartbeat,
            since,
            row.out_of_sync,
            faults,
            down_since,
            row.node in self._recalled,
        )
        self.outbox.append((row.heartbeat.registration.pool, report))

    def _say_farewell(self, row: Row, time: int) -> None:
        """Tell the pool that the node came from that it has left."""
        if row.heartbeat and row.former_pool is not None and self.epoch is not None:
            self._counter += 1
            farewell = replace(row.heartbeat, leaving=True, replicas=[], last_command=0)
            self.outbox.append(
                (row.former_pool, NodeReport(self.epoch, self._counter, time, farewell))
            )

    def _note_tick(self, time: int) -> None:
        last, self.last_tick = self.last_tick, time
        if last is not None and time < last:
            self._first_due = 0
        if last is None or self._gap_ms is None or abs(time - last) <= self._gap_ms:
            return
        self._listening_since = time
        self._first_due = 0
        self._reminders.clear()
        if time < last:  # the broker's clock was set back
            self._heard.clear()
        pools = {row.heartbeat.registration.pool for row in self.rows.values() if row.heartbeat}
        self.outbox += [(pool, MonitorGap(last, time)) for pool in sorted(pools)]


def _same_news(known: Heartbeat | None, beat: Heartbeat) -> bool:
    return known is not None and replace(beat, counter=known.counter) == known


def _tally(before: FaultTally | None, event: FaultEvent, time: int) -> FaultTally | None:
    if event.kind is FaultKind.RECOVER:
        return before and replace(before, cleared=before.count, ongoing=False, user=event.user)
    before = before or FaultTally(event.device, canonical_code(event.code), 0, 0, False, time, time)
    severity = event.severity
    if before.uncleared and severity is not None:
        severity = None if before.severity is None else max(severity, before.severity)
    ongoing = before.ongoing or event.kind is FaultKind.OCCUR
    return replace(
        before,
        count=before.count + 1,
        ongoing=ongoing,
        last_at=time,
        message=event.message,
        severity=severity,
        user=event.user,
    )


def _make_room(row: Row) -> None:
    if len(row.faults) < limits.FAULT_KINDS_PER_NODE:
        return
    cleared = [tally for tally in row.faults.values() if not tally.uncleared]
    if not cleared:
        raise TooManyFaults(
            f"{row.node} has {len(row.faults)} uncleared faults, which is the limit"
        )
    del row.faults[min(cleared, key=lambda tally: tally.last_at).key]
