"""Events and inputs in words."""

import re
from collections.abc import Iterable

from msgspec.structs import asdict

from gangline.core.conditions import remedy_text
from gangline.model import events as e
from gangline.model import requests as r
from gangline.model import reservation_events as b
from gangline.model.access import Grant
from gangline.model.faults import FaultTally, Verdict
from gangline.model.journal import Input
from gangline.model.nodes import NodeReport
from gangline.model.reservations import Slot
from gangline.model.units import format_duration, format_span, plural
from gangline.model.wording import format_instant


def event(what: e.Event) -> str:
    match what:
        case e.JobSubmitted(membership=e.Membership() as place):
            return (
                f"job {what.job} ({what.spec.name}) is member {place.index} of array {place.array}"
            )
        case e.JobUpdated():
            limit = format_duration(what.time_limit_ms) if what.time_limit_ms else "none"
            return (
                f"job {what.job} is {'held' if what.held else 'not held'}, in queue {what.queue},"
                f" with priority {what.priority} and time limit {limit}"
            )
        case e.RequestAnswered(refusal=str()):
            return f"the request is refused: {what.refusal}"
        case e.DependencyMet():
            return f"job {what.job} no longer waits for job {what.awaited}"
        case e.TurnCame():
            return f"job {what.job}: its scaling rule lets it start"
        case e.FailuresRequeued():
            return f"array {what.job} is to rerun its failed members"
        case e.TokenChanged(grant=Grant() as grant):
            return f"token {what.id} speaks for {grant.user}, as {grant.clearance}"
        case e.TokenChanged():
            return f"token {what.id} is revoked"
        case e.JobSubmitted():
            return f"job {what.job} ({what.spec.name}) joined queue {what.spec.queue}"
        case e.GangPlaced():
            return f"job {what.job} placed on {_some(each.node for each in what.allotments)}"
        case e.AttemptBlamed():
            return f"job {what.job} interrupted ({what.cause.label}): {what.detail}"
        case e.StopOrdered():
            return (
                f"job {what.job}: "
                + ("all replicas" if what.ranks is None else f"ranks {what.ranks}")
                + (" told to checkpoint and stop" if what.warn else " told to stop")
            )
        case e.AttemptPaused():
            return f"job {what.job} paused; it keeps its place until {what.node} is fit"
        case e.SparesChanged():
            return f"job {what.job} keeps as spares: {_some(what.nodes) or 'none'}"
        case e.RetryRefunded():
            return f"job {what.job} gets a retry back, since a node caused its error"
        case e.NodesClaimed(nodes=[_, *_]):
            if not what.victims:
                return f"job {what.job} claims {_some(what.nodes)}"
            return (
                f"job {what.job} preempts jobs {_some(what.victims)} to run on {_some(what.nodes)}"
            )
        case e.NodesClaimed():
            return f"job {what.job} claims no nodes any more"
        case e.BlameWindowOpened():
            return f"job {what.job}: waiting to see whether a fault explains its error"
        case e.AttemptEnded():
            return f"job {what.job}: attempt ended ({what.cause.label})"
        case e.JobRequeued():
            how = "waits to be placed" if what.not_before is None else "backs off"
            return f"job {what.job} {how}; retries used: {what.retries_used}"
        case e.JobEnding():
            return f"job {what.job} {what.outcome}" + (f": {what.reason}" if what.reason else "")
        case e.JobEnded():
            return f"job {what.job} holds nothing any more"
        case e.ReplicasSeen():
            return (
                f"{_some(what.launches)} {'running' if what.running else 'starting'} on {what.node}"
            )
        case e.ReplicaEnded():
            how = "is gone" if what.exit_code is None else f"exited with code {what.exit_code}"
            return f"{what.launch} on {what.node} {how}"
        case e.ReplicasAbandoned():
            return f"{_some(what.launches)} on {what.node} given up, to be killed if it returns"
        case e.NodeRegistered():
            return f"{what.node} registered with {plural(len(what.registration.devices), 'device')}"
        case e.PresenceChanged():
            return f"{what.node} is {what.presence}"
        case e.ServiceChanged():
            return f"{what.node} is {what.service}" + (f": {what.reason}" if what.reason else "")
        case e.FaultChanged():
            return f"{what.node}: {what.tally.label} {_verdict(what.tally, what.verdict)}"
        case b.ReservationEvent():
            return f"reservation {what.reservation}{_booking(what)}"
        case e.NodeEvent() if words := _health(what):
            return f"{what.node}{words}"
    return _plainly(what)


def _health(what: e.NodeEvent) -> str | None:
    """What follows the node's name."""
    match what:
        case e.RepairChanged(repair=e.RepairState(on_probation=True)):
            return " is watched for a moment before it takes work"
        case e.RepairChanged(repair=e.RepairState() as repair):
            remedy = remedy_text(repair.order) + (" that an operator asked for" * repair.by_hand)
            return f": {remedy} is ordered" if repair.ordered else f" makes way for {remedy}"
        case e.RepairChanged():
            return ": it is no longer under repair"
        case e.RepairDeferred(held_back_since=int()):
            return ": its repair is held back by the cap on repairs"
        case e.RepairDeferred(until=int()):
            return ": its repair waits for a delay to pass"
        case e.RepairDeferred():
            return ": no repair is put off any more"
        case e.RepairEnded():
            return f": its repair failed: {what.error}" if what.error else ": its repair is done"
        case e.NodeIsolated():
            return f" is isolated: {what.reason}"
        case e.NodeReleased():
            return " is released" if what.device is None else f": device {what.device} is released"
        case e.NodeNoted():
            return f", for its history: {what.text}"
        case e.RiskChanged():
            return f" has a risk score of {what.score:.2f}"
        case e.AccusersChanged(jobs=[], proofs=0):
            return " is no longer suspected of making jobs fail"
        case e.AccusersChanged():
            return (
                f": jobs that failed only there: {_some(what.jobs) or 'none'};"
                f" {plural(what.proofs, 'job')} failed there and then succeeded elsewhere"
            )
    return None


def _booking(what: b.ReservationEvent) -> str:
    """What follows the reservation's id."""
    match what:
        case b.ReservationBooked():
            return f" ({what.spec.name}) is booked for {what.user}: {_slots(what.slots)}"
        case b.ReservationRebound():
            return f": slot {what.slot} is now on {_some(what.nodes)}"
        case b.ReservationMoved():
            return f" is {what.reason}"
        case b.ReservationDropped():
            return f" is dropped: {what.reason}"
        case b.ReservationRestored():
            return f" is restored: {_slots(what.slots)}"
        case b.ReservationDeleted():
            return f" is deleted by {what.by}"
        case b.ReservationBegan():
            return " begins"
    return " is over" if isinstance(what, b.ReservationEnded) else " is forgotten"


def _slots(slots: list[Slot]) -> str:
    start, end = min(slot.start for slot in slots), max(slot.end for slot in slots)
    nodes = _some(node for slot in slots for node in slot.nodes)
    return f"{format_instant(start)} to {format_instant(end)}, on {nodes}"


def _verdict(tally: FaultTally, verdict: Verdict) -> str:
    if verdict.levels:
        link = " for its network link" if verdict.link else ""
        why = f": {verdict.why_escalated}" if verdict.escalated else ""
        return f"is at {' and '.join(verdict.levels)}{link}{why}"
    if not tally.uncleared:
        return "is cleared"
    return "is dealt with" if verdict.dismissed >= tally.count else "happened, and is over"


def given(what: Input) -> str:
    match what:
        case r.SubmitJob():
            return f"{what.user} submitted {what.spec.name}"
        case r.CancelJob():
            return f"{what.user} cancelled job {what.job}"
        case r.UpdateJob():
            verb = {None: "updated", True: "held", False: "let go of"}[what.held]
            return f"{what.user} {verb} job {what.job}"
        case r.RequeueJob():
            return f"{what.user} requeued job {what.job}"
        case r.AddReservation():
            return f"{what.user} asked for reservation {what.spec.name}"
        case r.UpdateReservation():
            return f"{what.user} asked to change reservation {what.spec.name}"
        case r.DeleteReservation():
            return f"{what.user} asked to delete reservation {what.reservation}"
        case r.IssueToken():
            return f"{what.user} issued token {what.grant.id}"
        case r.RevokeToken():
            return f"{what.user} revoked token {what.id}"
        case r.SetService():
            return f"{what.user} set {what.node} {what.service}"
        case r.ResetDevice():
            return f"{what.user} asked for a reset of {what.node} device {what.device}"
        case r.Release():
            device = "" if what.device is None else f" device {what.device}"
            return f"{what.user} released {what.node}{device}"
        case r.ApplyPolicy():
            return f"{what.user} applied a policy"
        case NodeReport(silent_since=int() as since):
            silence = format_span((what.as_of - since) / 1000)
            return f"{what.heartbeat.node} had been silent for {silence}"
        case NodeReport(heartbeat=beat):
            faults = [each.label for each in what.faults if each.uncleared]
            replicas = [
                f"{each.launch} {each.state}"
                + (f" {each.exit_code}" if each.state == "exited" else "")
                for each in sorted(beat.replicas, key=lambda each: not each.ended)
            ]
            return f"{beat.node} reported {_some(faults + replicas) or 'no replica and no fault'}"
    return _plainly(what)


def _plainly(what: e.Event | Input) -> str:
    words = re.sub(r"(?<!^)(?=[A-Z])", " ", type(what).__name__).lower()
    return f"{words}: " + ", ".join(f"{key} {value}" for key, value in asdict(what).items())[:200]


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:6]) + (f" and {len(distinct) - 6} more" if len(distinct) > 6 else "")
