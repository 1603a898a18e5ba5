"""What runs on the nodes now, and by when it can be gone."""

from gangline.core.placement.room import Room
from gangline.core.records import ABANDONED, Job, Replica
from gangline.core.reservations.calendar import FOREVER, Reservation
from gangline.core.reservations.loads import Rises, surplus
from gangline.core.sharing.usage import add
from gangline.core.state import State
from gangline.model.jobs import JobSpec
from gangline.model.policy import Policy
from gangline.model.shapes import Amounts
from gangline.model.units import HOUR, SECOND

# For the order to stop to reach a node, and its answer to come back.
MARGIN_MS = 2 * SECOND
# A job that takes longer than this to stop is not counted on to make way.
LONGEST_STOP_MS = HOUR


def can_be_preempted(spec: JobSpec, policy: Policy) -> bool:
    return spec.preemptible and policy.preemption and spec.stop_ms <= LONGEST_STOP_MS


def gives_way(spec: JobSpec, policy: Policy) -> bool:
    """A job that names a reservation may outstay it, so it must make way for the next."""
    return spec.reservation is not None or can_be_preempted(spec, policy)


def reservation_of(state: State, job: Job) -> Reservation | None:
    return state.calendar.joined(job.spec.reservation, job.user)


def is_member(job: Job, reservation: Reservation) -> bool:
    """The name is not enough: it may have been another's, or the owner may have shut a user out."""
    return job.spec.reservation == reservation.spec.name and reservation.admits(job.user)


def is_sheltered(state: State, job: Job) -> bool:
    """Whether it runs in a reservation whose time it is, and is no larger than that is now."""
    if (reservation := reservation_of(state, job)) is None:
        return False
    now, replicas = state.pool.time, state.gangs[job.id].ranks.values()
    bookings = list(reservation.bookings(now, now + 1))
    if not any(replica.node in each.slot.nodes for each in bookings for replica in replicas):
        return False
    booked: Amounts = {}
    for each in bookings:
        add(booked, each.load[2])
    held = state.usage.jobs.get(job.id, {})
    # What one slot leaves unnamed is not limited on its nodes, and so not in all.
    named = (name for name in booked if all(name in each.slot.each for each in bookings))
    return all(held.get(name, 0) <= booked[name] for name in named)


def latest_end(spec: JobSpec, start: int) -> int:
    return FOREVER if spec.time_limit_ms is None else start + spec.time_limit_ms + spec.grace_ms


def is_leaving(state: State, job: Job) -> bool:
    """Whether it has only to be waited for."""
    attempt = job.attempts[-1]
    paused = attempt.pause and attempt.pause[1] > state.pool.time and not job.outcome
    return attempt.cause is not None and not (paused or state.gangs[job.id].wanted)


def ends_by(state: State, job: Job) -> int:
    """If it is left alone."""
    attempt = job.attempts[-1]
    if is_leaving(state, job):
        return attempt.gone_by
    if attempt.pause and not state.gangs[job.id].wanted:
        return attempt.pause[1]
    return latest_end(job.spec, attempt.start)


def must_go_for(state: State, job: Job, time: int) -> bool:
    """Whether it would have to be told to stop, to be out of the way then."""
    return not is_leaving(state, job) and ends_by(state, job) > time


def occupants(state: State, node: str) -> dict[str, list[Replica]]:
    """By job. What belongs to none is being killed."""
    found: dict[str, list[Replica]] = {}
    for replica in state.nodes[node].replicas.values():
        if replica.phase is not ABANDONED:
            found.setdefault(replica.job, []).append(replica)
    return found


class Occupancy:
    """Good until a job starts or stops."""

    def __init__(self, state: State, *, patient: bool = False) -> None:
        """If `patient`, a job that can be stopped counts as gone, however long that takes."""
        self._state, self._patient = state, patient
        self._gone: dict[str, int] = {}
        self._leavers: dict[str, list[tuple[int, Replica]]] = {}

    def gone_by(self, job_id: str) -> int:
        if job_id not in self._gone:
            state, now = self._state, self._state.pool.time
            job = state.jobs[job_id]
            time = ends_by(state, job)
            if is_leaving(state, job):
                time = now if self._patient else time
            elif gives_way(job.spec, state.pool.policy):
                # What a job holds within its reservation is counted as that reservation's.
                at_once = self._patient or is_sheltered(state, job)
                time = min(time, now if at_once else now + job.spec.stop_ms)
            self._gone[job_id] = time
        return self._gone[job_id]

    def suppose(self, job_id: str, gone_by: int) -> None:
        self._gone[job_id] = gone_by

    def leavers(self, node: str) -> list[tuple[int, Replica]]:
        if node not in self._leavers:
            self._leavers[node] = [
                (self.gone_by(replica.job), replica)
                for replica in self._state.nodes[node].replicas.values()
                if replica.phase is not ABANDONED
            ]
        return self._leavers[node]

    def staying(self, node: str, time: int) -> list[Replica]:
        time = max(time, self._state.pool.time)
        return [replica for gone, replica in self.leavers(node) if gone > time]

    def room_at(self, node: str, time: int) -> Room:
        """Of a node that accepts work, with all gone that can be."""
        return room_beside(self._state, node, self.staying(node, time))

    def unbooked(self, node: str, rises: Rises) -> Amounts:
        """The least that the bookings leave, of each resource that they name."""
        least: Amounts = {}
        for time, booked in rises:
            for name, amount in surplus(self.room_at(node, time), booked).items():
                least[name] = min(amount, least.get(name, amount))
        return least


def room_beside(state: State, node: str, replicas: list[Replica]) -> Room:
    if not replicas:
        return state.capacity.usable.by_name[node].room
    return state.capacity.hardware[node].beside(replicas)[0]
