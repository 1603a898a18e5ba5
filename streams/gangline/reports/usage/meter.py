"""Turn one pool's steps into spans of time in which a job held devices, or lost their work."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from gangline.core.records import Attempt, Job
from gangline.core.state import Changes, State
from gangline.model.events import AttemptBlamed, AttemptEnded, Event
from gangline.model.jobs import Cause
from gangline.model.shapes import DEVICES


class Kind(IntEnum):
    """A loss lies within held spans. `UNKNOWN` is the instant of a loss of unknown size."""

    HELD = 0
    FAULT = 1
    PREEMPTION = 2
    UNKNOWN = 3


_LOSSES = {Cause.FAULT: Kind.FAULT, Cause.NODE_LOST: Kind.FAULT, Cause.PREEMPTED: Kind.PREEMPTION}


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    devices: int  # in thousandths
    job: str
    user: str
    queue: str
    project: str

    def within(self, start: int, end: int, kind: Kind) -> Iterator["Span"]:
        start, end = max(start, self.start), min(end, self.end)
        if start < end and self.devices:
            yield Span(start, end, kind, *self[3:])


class Tab(Struct):
    """A job that has started and not ended."""

    open: Span
    attempt: int = 0
    # The spans closed since an attempt last ended, which a loss may yet reach back into.
    recent: list[Span] = []
    blamed_at: int | None = None
    # What it is recovering from, and which attempt is to end that.
    recovery: tuple[Kind, int] | None = None
    lost_until: int = 0


class Meter:
    def __init__(self, state: State, tabs: dict[str, Tab] | None = None) -> None:
        self.state, self.tabs = state, tabs or {}
        state.changes = Changes()

    def observe(self, events: Iterable[Event]) -> list[Span]:
        """Call after each step. Returns the spans that it closed."""
        state, now, tabs = self.state, self.state.pool.time, self.tabs
        changed = (state.changes or Changes()).jobs
        state.changes, spans = Changes(), []
        for event in events:
            if type(event) is AttemptBlamed and (tab := tabs.get(event.job)):
                tab.blamed_at = now if tab.blamed_at is None else tab.blamed_at
            elif type(event) is AttemptEnded and (tab := tabs.get(event.job)):
                spans += _end_attempt(tab, changed[event.job], event.cause, now)
        for job in changed.values():
            if job.attempts:
                spans += self._hold(job, now)
        return spans

    def open_spans(self, now: int) -> list[Span]:
        """What would be closed if every job ended now."""
        jobs = self.state.jobs
        return [span for job, tab in self.tabs.items() for span in _spans(tab, jobs[job], now)]

    def _hold(self, job: Job, now: int) -> list[Span]:
        devices = self.state.usage.jobs.get(job.id, {}).get(DEVICES, 0)
        span = Span(
            now, now, Kind.HELD, devices, job.id, job.user, job.spec.queue, job.spec.project
        )
        tab, spans = self.tabs.setdefault(job.id, Tab(span)), []
        if span[3:] != tab.open[3:] or job.ended is not None:
            spans, tab.open = _close(tab, job, now), span
        if tab.attempt != len(job.attempts) - 1:
            tab.attempt, tab.blamed_at = len(job.attempts) - 1, None
        if job.ended is not None:
            del self.tabs[job.id]
        return spans


def _spans(tab: Tab, job: Job, now: int) -> list[Span]:
    span = tab.open._replace(end=now)
    spans = list(span.within(span.start, now, Kind.HELD))
    if tab.recovery:
        kind, number = tab.recovery
        resumed = _work_began(job, number) if number < len(job.attempts) else None
        spans += span.within(span.start, now if resumed is None else resumed, kind)
    return spans


def _close(tab: Tab, job: Job, now: int) -> list[Span]:
    spans = _spans(tab, job, now)
    tab.recent += spans[:1]
    tab.lost_until = spans[1].end if spans[1:] else tab.lost_until
    tab.open = tab.open._replace(start=now, end=now)
    return spans


def _end_attempt(tab: Tab, job: Job, cause: Cause, now: int) -> list[Span]:
    spans, kind = _close(tab, job, now), _LOSSES.get(cause)
    if kind:
        attempt, began = job.attempts[tab.attempt], _work_began(job, tab.attempt)
        stopped = now if tab.blamed_at is None else tab.blamed_at
        if began is None or began >= stopped:
            saved = attempt.start
        elif (unsaved := _unsaved(job, attempt, stopped - began)) is None:
            saved = stopped
            if tab.recent:
                spans.append(tab.recent[-1]._replace(start=now - 1, end=now, kind=Kind.UNKNOWN))
        else:
            saved = stopped - unsaved
        for span in tab.recent:
            spans += span.within(max(saved, tab.lost_until), now, kind)
    tab.recent, tab.recovery = [], (kind, tab.attempt + 1) if kind else None
    return spans


def _work_began(job: Job, number: int) -> int | None:
    if (running := job.attempts[number].running_at) is None:
        return None
    return running + ((job.spec.restart_cost_ms or 0) if number else 0)


def _unsaved(job: Job, attempt: Attempt, worked: int) -> int | None:
    """The time since its last checkpoint, if that can be told."""
    interval = job.spec.checkpoint_ms
    if interval == 0 or (attempt.warned and not attempt.unclean):
        return 0
    # A gang that has shrunk takes longer from one checkpoint to the next.
    return None if interval is None else worked % (interval * job.spec.replicas // attempt.size)
