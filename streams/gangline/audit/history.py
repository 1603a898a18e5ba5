"""Every decision about one job, node or reservation, each with the inputs that led to it."""

from collections.abc import Iterable
from typing import Any

from msgspec import to_builtins

from gangline.audit import prose
from gangline.audit.source import Step
from gangline.model import events as e
from gangline.model import requests as r
from gangline.model.base import Refused
from gangline.model.journal import JournalInput
from gangline.model.nodes import NodeReport
from gangline.model.reservation_events import (
    ReservationBegan,
    ReservationBooked,
    ReservationEnded,
    ReservationEvent,
)

MOST_CAUSES = 8


def job_history(steps: Iterable[Step], name_or_id: str) -> list[dict[str, Any]]:
    """A name stands for every job that has had it."""
    jobs: set[str] = set()
    entries = []
    for step in steps:
        for event in step.events:
            if isinstance(event, e.JobSubmitted | e.JobRejected):
                name = event.spec.name if isinstance(event, e.JobSubmitted) else event.name
                if name_or_id in (name, event.job):
                    jobs.add(event.job)
        if not jobs or not (events := [each for each in step.events if _jobs_of(each) & jobs]):
            continue
        answered = {
            each.request
            for each in step.events
            if isinstance(each, e.RequestAnswered) and each.job in jobs
        }
        details = [each.detail for each in events if isinstance(each, e.AttemptBlamed)]
        nodes = {each.node for each in events if isinstance(each, e.NodeEvent)}
        nodes |= {word for detail in details for word in detail.split()}
        causes = [each for each in step.inputs if _concerns(each, answered, nodes)]
        # A placement or preemption with no input of its own came of whatever else the step brought.
        placed = any(
            isinstance(each, e.GangPlaced | e.AttemptBlamed | e.NodesClaimed) for each in events
        )
        entries.append(_entry(step, events, causes or (step.inputs if placed else [])))
    if not jobs:
        raise Refused(f"no job in the journal has the name or id {name_or_id}")
    return entries


def node_history(steps: Iterable[Step], node: str) -> list[dict[str, Any]]:
    entries = []
    for step in steps:
        events = [each for each in step.events if node in _nodes_of(each)]
        if events:
            causes = [each for each in step.inputs if _concerns(each, set(), {node})]
            placed = any(isinstance(each, e.GangPlaced) for each in events)
            entries.append(_entry(step, events, causes or (step.inputs if placed else [])))
    if not entries:
        raise Refused(f"no node in the journal is named {node}")
    return entries


def reservation_history(steps: Iterable[Step], name_or_id: str) -> list[dict[str, Any]]:
    """A name stands for every reservation that has had it. Refusals are included."""
    known: set[str] = set()
    entries = []
    for step in steps:
        for event in step.events:
            if isinstance(event, ReservationBooked) and name_or_id in (
                event.spec.name,
                event.reservation,
            ):
                known.add(event.reservation)
        asked = {
            message.request
            for message in (each.message for each in step.inputs)
            if isinstance(message, r.ReservationRequest)
            and (
                message.spec.name == name_or_id
                if isinstance(message, r.AddReservation)
                else message.reservation in known
            )
        }
        events: list[e.Event] = [
            each
            for each in step.events
            if (isinstance(each, ReservationEvent) and each.reservation in known)
            or (isinstance(each, e.RequestAnswered) and each.refusal and each.request in asked)
        ]
        if events:
            causes = [each for each in step.inputs if _concerns(each, asked, set())]
            by_time = all(isinstance(each, ReservationBegan | ReservationEnded) for each in events)
            entries.append(_entry(step, events, causes or ([] if by_time else step.inputs)))
    if not entries:
        raise Refused(f"no reservation in the journal has the name or id {name_or_id}")
    return entries


def _jobs_of(event: e.Event) -> set[str]:
    if isinstance(event, e.JobEvent):
        return {event.job}
    if isinstance(event, e.ReplicasSeen | e.ReplicasAbandoned):
        return {launch.partition(".")[0] for launch in event.launches}
    return (
        {event.launch.partition(".")[0]}
        if isinstance(event, e.ReplicaEnded | e.StrayFound)
        else set()
    )


def _nodes_of(event: e.Event) -> list[str]:
    if isinstance(event, e.GangPlaced):
        return [allotment.node for allotment in event.allotments]
    return (
        [event.node]
        if isinstance(event, e.NodeEvent) and not isinstance(event, e.NodeHeard)
        else []
    )


def _concerns(given: JournalInput, requests: set[str], nodes: set[str]) -> bool:
    message = given.message
    if isinstance(message, NodeReport):
        return message.heartbeat.node in nodes
    if isinstance(message, r.SetService | r.ResetDevice | r.Release):
        return message.node in nodes
    return isinstance(message, r.Request) and message.request in requests


def _entry(step: Step, events: list[e.Event], causes: list[JournalInput]) -> dict[str, Any]:
    """With no cause among the inputs, a timer ran out."""
    return {
        "time": step.time / 1000,
        "pool": step.pool,
        "step": step.number,
        "decisions": [{"text": prose.event(each), "event": to_builtins(each)} for each in events],
        "causes": [
            {
                "text": prose.given(each.message),
                "topic": each.topic,
                "offset": each.offset,
                "input": to_builtins(each.message),
            }
            for each in causes[:MOST_CAUSES]
        ],
        "more_causes": max(len(causes) - MOST_CAUSES, 0),
    }
