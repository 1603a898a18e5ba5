"""Who held what and for how long, kept step by step from the core's state."""

from typing import NamedTuple

from gangline.core.records import Job
from gangline.core.reservations.calendar import Reservation
from gangline.core.state import Changes, State
from gangline.model.events import Event, NodeRegistered
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE
from gangline.model.workload import AMPLE

MOST_POINTS = 2000


class Amount(NamedTuple):
    devices: int = 0  # in thousandths
    cpu_milli: int = 0
    memory_mib: int = 0
    replicas: int = 0


class Point(NamedTuple):
    """Totals from the start until `time`, in units times milliseconds."""

    time: int
    held: int
    installed: int
    waiting: int


class Accounts:
    """The unit is the thousandth of a device or, on a cluster that has none, of a core."""

    def __init__(self, state: State, origin: int = 0) -> None:
        self.state, self.origin = state, origin
        state.changes = Changes()
        self.jobs: dict[str, Job] = {}
        self.reservations: dict[str, Reservation] = {}
        self.held_ms: dict[str, tuple[int, int]] = {}  # by job: devices and CPU, times time
        self.held, self.installed = Amount(), Amount()
        self.by_queue: dict[str, Amount] = {}
        self._holdings: dict[str, tuple[int, Amount]] = {}
        self._offers: dict[str, Amount] = {}
        self._waiting = 0
        self._totals = [0, 0, 0, 0, 0]
        self._time = self._last_end = origin
        self._totals_at_last_end = self._totals
        self._points = [(origin, self._totals)]
        self._spacing = 1
        for name in state.nodes:
            self._install(name)

    @property
    def unit(self) -> int:
        """An index into an `Amount`."""
        return 0 if self.installed.devices else 1

    def observe(self, events: list[Event]) -> list[Job]:
        """Call after each step. Returns the jobs that ended in it."""
        state, now = self.state, self.state.pool.time
        self._advance(now)
        changes, state.changes = state.changes or Changes(), Changes()
        for event in events:
            if type(event) is NodeRegistered:
                self._install(event.node)
        for key in filter(state.reservations.__contains__, changes.reservations):
            self.reservations[key] = state.reservations[key]
        ended = []
        for job in changes.jobs.values():
            self.jobs[job.id] = job
            self._hold(job, now, self._holding(job))
            if job.ended is not None:
                ended.append(job)
                self._last_end, self._totals_at_last_end = now, self._totals
        self._waiting = len(state.waiting.line_of)
        return ended

    def close(self, end: int | None) -> list[Point]:
        """At `end`, or else when the last job ended. Returns the course of the run."""
        if end is None:
            end, totals = self._last_end, self._totals_at_last_end
        else:
            self._advance(end)
            totals = self._totals
        for job_id, (_, amount) in list(self._holdings.items()):
            self._hold(self.jobs[job_id], end, amount, force=True)
        unit = self.unit
        points = [each for each in self._points if each[0] < end] + [(end, totals)]
        return [Point(time - self.origin, t[unit], t[2 + unit], t[4]) for time, t in points]

    def _advance(self, now: int) -> None:
        if (span := now - self._time) <= 0:
            return
        held, installed, totals = self.held, self.installed, self._totals
        self._time, self._totals = (
            now,
            [
                totals[0] + span * held[0],
                totals[1] + span * held[1],
                totals[2] + span * installed[0],
                totals[3] + span * installed[1],
                totals[4] + span * self._waiting,
            ],
        )
        if now - self._points[-1][0] >= self._spacing:
            self._points.append((now, self._totals))
            if len(self._points) > MOST_POINTS:
                self._thin(now)

    def _thin(self, now: int) -> None:
        self._spacing = 1 + 2 * (now - self.origin) // MOST_POINTS
        kept = self._points[:1]
        for point in self._points:
            if point[0] - kept[-1][0] >= self._spacing:
                kept.append(point)
        self._points = kept

    def _install(self, name: str) -> None:
        offer = self.state.nodes[name].registration
        stated = (
            0 if amount == AMPLE else amount for amount in (offer.cpu_milli, offer.memory_mib)
        )
        amount = Amount(WHOLE * len(offer.devices), *stated)
        self.installed = _changed(self.installed, self._offers.get(name, _NOTHING), amount)
        self._offers[name] = amount

    def _holding(self, job: Job) -> Amount:
        if (held := self.state.usage.jobs.get(job.id)) is None:
            return _NOTHING
        return Amount(held[DEVICES], held[CPU], held[MEMORY], len(self.state.gangs[job.id].ranks))

    def _hold(self, job: Job, now: int, amount: Amount, *, force: bool = False) -> None:
        since, before = self._holdings.get(job.id, (now, _NOTHING))
        if amount == before and not force:
            return
        if now > since:
            devices, cpu = self.held_ms.get(job.id, (0, 0))
            self.held_ms[job.id] = (
                devices + (now - since) * before[0],
                cpu + (now - since) * before[1],
            )
        if amount.replicas:
            self._holdings[job.id] = (now, amount)
        else:
            del self._holdings[job.id]
        queue = job.spec.queue
        self.held = _changed(self.held, before, amount)
        self.by_queue[queue] = _changed(self.by_queue.get(queue, _NOTHING), before, amount)

    @property
    def placed_jobs(self) -> int:
        return len(self._holdings)


_NOTHING = Amount()


def _changed(total: Amount, old: Amount, new: Amount) -> Amount:
    return Amount(
        total[0] - old[0] + new[0],
        total[1] - old[1] + new[1],
        total[2] - old[2] + new[2],
        total[3] - old[3] + new[3],
    )
