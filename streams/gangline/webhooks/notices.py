"""What in a journal record is worth telling, and to whom."""

import hashlib
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

from gangline.core.records import Job, Node
from gangline.core.state import State
from gangline.model import events as e
from gangline.model import reservation_events as r
from gangline.model.jobs import Cause, Outcome
from gangline.model.journal import JournalRecord
from gangline.model.levels import Level
from gangline.model.node_ranges import fold_nodes
from gangline.model.requests import Service


class Kind(StrEnum):
    JOB_SUCCEEDED = "job.succeeded"
    JOB_FAILED = "job.failed"
    JOB_CANCELLED = "job.cancelled"
    JOB_RESTARTED = "job.restarted"
    JOB_PREEMPTED = "job.preempted"
    RESERVATION_BEGAN = "reservation.began"
    RESERVATION_MOVED = "reservation.moved"
    RESERVATION_DROPPED = "reservation.dropped"
    RESERVATION_RESTORED = "reservation.restored"
    NODE_LOST = "node.lost"
    NODE_ISOLATED = "node.isolated"
    NODE_UNHEALTHY = "node.unhealthy"
    NODE_REFUSED = "node.refused"
    REPAIR_HELD = "repair.held"
    OUTAGE_SUSPECTED = "outage.suspected"
    OUTAGE_OVER = "outage.over"


class Notice(NamedTuple):
    kind: str
    # What makes it the same notice, whoever works it out and however often.
    key: str
    time: int
    owner: str | None  # None is for the operator on call
    text: str
    facts: dict[str, object]

    def id(self, cluster: str) -> str:
        return hashlib.sha256(f"{cluster} {self.kind} {self.key}".encode()).hexdigest()[:32]


class Knowledge(NamedTuple):
    """It may be of later steps than the record in hand."""

    state: State
    find_job: Callable[[str], Job | None]  # finished ones too
    is_news: Callable[[str], bool]  # holds once for each text


_ENDINGS = {
    Outcome.SUCCEEDED: Kind.JOB_SUCCEEDED,
    Outcome.FAILED: Kind.JOB_FAILED,
    Outcome.CANCELLED: Kind.JOB_CANCELLED,
}
_REBOOKINGS: dict[type, tuple[Kind, str]] = {
    r.ReservationBegan: (Kind.RESERVATION_BEGAN, "has begun"),
    r.ReservationMoved: (Kind.RESERVATION_MOVED, "has other times"),
    r.ReservationDropped: (Kind.RESERVATION_DROPPED, "was dropped"),
    r.ReservationRestored: (Kind.RESERVATION_RESTORED, "is booked again, as capacity came back"),
}
_EXPECTED_IN_UPKEEP = (Kind.NODE_LOST, Kind.NODE_UNHEALTHY)
_INTERRUPTIONS = {
    Cause.FAULT: Kind.JOB_RESTARTED,
    Cause.NODE_LOST: Kind.JOB_RESTARTED,
    Cause.PREEMPTED: Kind.JOB_PREEMPTED,
}


def notices_of(record: JournalRecord, known: Knowledge) -> Iterator[Notice]:
    place = f"{record.pool} {record.time} {record.previous.hex()}"
    troubles: dict[tuple[Kind, str], list[tuple[str, str]]] = {}
    for number, event in enumerate(record.events):
        if isinstance(event, e.JobEnded | e.AttemptEnded) and (job := known.find_job(event.job)):
            if isinstance(event, e.JobEnded):
                yield from _ended(job, record.time)
            elif event.cause in _INTERRUPTIONS:
                yield from _interrupted(job, event.cause, record.time, known)
        elif isinstance(event, e.NodeEvent) and (trouble := _trouble(event, place)):
            kind, text, episode = trouble
            if kind in _EXPECTED_IN_UPKEEP and _is_in_upkeep(known.state.nodes[event.node]):
                continue
            if episode == place or known.is_news(f"{event.node} {text} {episode}"):
                troubles.setdefault((kind, text), []).append((event.node, episode))
        elif isinstance(event, r.ReservationEvent) and type(event) in _REBOOKINGS:
            yield from _rebooked(event, f"{place} {number}", record.time, known.state)
        elif isinstance(event, e.OutageChanged):
            yield _outage(event, record, place)
    # Nodes that the same befalls in one step make one notice.
    for (kind, text), found in troubles.items():
        names = [name for name, _ in found]
        facts: dict[str, object] = {"nodes": names, "reason": text}
        yield Notice(
            kind, f"{text} {found}", record.time, None, f"{fold_nodes(names)}: {text}", facts
        )


def _ended(job: Job, time: int) -> Iterator[Notice]:
    if job.outcome in _ENDINGS and not job.membership:
        what = "was cancelled" if job.outcome is Outcome.CANCELLED else job.outcome
        yield _about(job, _ENDINGS[job.outcome], str(time), time, what, job.reason)


def _interrupted(job: Job, cause: Cause, time: int, known: Knowledge) -> Iterator[Notice]:
    kind = _INTERRUPTIONS[cause]
    numbers = [
        n for n, each in enumerate(job.attempts) if each.start <= time and each.cause is cause
    ]
    if not numbers or (job.ended == time and numbers[-1] == len(job.attempts) - 1):
        return  # its end is told instead
    what = "is queued again" if kind is Kind.JOB_PREEMPTED else "restarts after a fault"
    detail = job.attempts[numbers[-1]].detail
    if not job.membership:
        yield _about(job, kind, str(numbers[-1]), time, what, detail)
    elif (array := known.find_job(job.membership.array)) and known.is_news(
        f"{array.id} {array.submitted} {kind}"
    ):
        what = f"has a member, {job.membership.index}, that {what} (no later one is told)"
        yield _about(array, kind, "members", time, what, detail)


def _about(job: Job, kind: Kind, episode: str, time: int, what: str, why: str | None) -> Notice:
    spec = job.spec
    text = f"{'array' if spec.array else 'job'} {job.id} ({spec.name}) of {job.user} {what}"
    facts: dict[str, object] = {"job": job.id, "name": spec.name, "user": job.user}
    facts |= {"queue": spec.queue, "project": spec.project, "reason": why}
    key = f"{job.id} {job.submitted} {episode}"
    return Notice(kind, key, time, job.user, f"{text}: {why}" if why else text, facts)


def _rebooked(event: r.ReservationEvent, key: str, time: int, state: State) -> Iterator[Notice]:
    if booked := state.reservations.get(event.reservation):
        kind, what = _REBOOKINGS[type(event)]
        why = event.reason if isinstance(event, r.ReservationMoved | r.ReservationDropped) else None
        text = f"reservation {booked.id} ({booked.spec.name}) of {booked.user} {what}"
        facts: dict[str, object] = {"reservation": booked.id, "name": booked.spec.name}
        facts |= {"user": booked.user, "queue": booked.spec.queue, "reason": why}
        yield Notice(kind, key, time, booked.user, f"{text}: {why}" if why else text, facts)


def _trouble(event: e.NodeEvent, place: str) -> tuple[Kind, str, str] | None:
    """Its kind, its text, and what tells it from a later trouble of the same kind."""
    release = "It takes no work until `gangline release`"
    match event:
        case e.PresenceChanged(presence=e.Presence.LOST):
            return Kind.NODE_LOST, "lost, for want of heartbeats", place
        case e.NodeIsolated():
            return Kind.NODE_ISOLATED, f"isolated: {event.reason}. {release}", place
        case e.FaultChanged() if Level.MANUALLY_SEPARATE in event.verdict.levels:
            why = event.verdict.why_escalated or f"its level is {Level.MANUALLY_SEPARATE}"
            text = f"{event.tally.label} is isolated: {why}. {release}"
            return Kind.NODE_ISOLATED, text, _episode(event)
        case e.FaultChanged() if {Level.SEPARATE, Level.PRE_SEPARATE} & set(event.verdict.levels):
            text = f"{event.tally.label} keeps work away, and no repair is tried for it"
            return Kind.NODE_UNHEALTHY, text, _episode(event)
        case e.HealthChanged(unhealthy=str(why)):
            return Kind.NODE_UNHEALTHY, f"unhealthy: {why}", place
        case e.ShutDownOrdered() if event.session:
            return Kind.NODE_REFUSED, f"its agent was turned away: {event.reason}", event.session
        case e.RepairDeferred(held_back_since=int(since)):
            text = "a repair is held back by the cap `repair_percent` in the policy"
            return Kind.REPAIR_HELD, text, str(since)
    return None


def _is_in_upkeep(node: Node) -> bool:
    return node.service in (Service.DRAINING, Service.DECOMMISSIONED) and not node.replicas


def _episode(event: e.FaultChanged) -> str:
    """Further sightings of a fault that stays active leave this as it is."""
    return f"{event.tally.first_at} {event.verdict.cleared_at}"


def _outage(event: e.OutageChanged, record: JournalRecord, place: str) -> Notice:
    kind, text = Kind.OUTAGE_OVER, f"the suspected outage in pool {record.pool} is over"
    if event.suspected:
        kind = Kind.OUTAGE_SUSPECTED
        text = (
            f"many nodes in pool {record.pool} went silent together, so no job is being restarted."
            " If they are really gone, run `gangline confirm-outage`"
        )
    return Notice(kind, place, record.time, None, text, {"pool": record.pool})
