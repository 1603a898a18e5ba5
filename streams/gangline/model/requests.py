"""What people and trusted programs ask of a pool. Partition p of a topic is pool p."""

from enum import StrEnum
from typing import Annotated

from gangline.model.access import Grant
from gangline.model.base import Count, DeviceIndex, Duration, Name, Text, Token, Variant
from gangline.model.jobs import JobSpec
from gangline.model.policy import Policy
from gangline.model.reservations import ReservationSpec


class Request(Variant, frozen=True):
    request: Annotated[
        Token, "Minted by the sender. Sent again within an hour and 100,000 requests, it acts once."
    ]
    user: Annotated[Token, "Who asks."]


class SubmitJob(Request, frozen=True):
    """Queue a job. Topic `jobs`."""

    spec: Annotated[JobSpec, "The job."]


class CancelJob(Request, frozen=True):
    """End a job. Topic `jobs`."""

    job: Annotated[Token, "The job's id."]


class UpdateJob(Request, frozen=True):
    """Change a job or an array in place. Null leaves a field as it is. Topic `jobs`."""

    job: Annotated[Token, "The job's id."]
    time_limit_ms: Annotated[Duration | None, "Its new time limit."] = None
    priority: Annotated[int | None, "Its new priority."] = None
    queue: Annotated[Name | None, "Its new queue, which must be in the same pool."] = None
    held: Annotated[bool | None, "Whether it is kept from starting; a running one runs on."] = None


class RequeueJob(Request, frozen=True):
    """Stop a job and queue it again at no cost, or rerun an array's failures. Topic `jobs`."""

    job: Annotated[Token, "The job's id."]


class AddReservation(Request, frozen=True):
    """Book capacity. Asked again with the same name and spec, it changes nothing. Topic `jobs`."""

    spec: Annotated[ReservationSpec, "What is wanted."]
    admin: Annotated[bool, "Whether the user is an administrator."] = False


class UpdateReservation(Request, frozen=True):
    """Plan a reservation afresh, or leave it as it was. Topic `jobs`."""

    reservation: Annotated[Token, "The reservation's id."]
    spec: Annotated[ReservationSpec, "What is wanted now, whole."]
    admin: Annotated[bool, "Whether the user is an administrator."] = False


class DeleteReservation(Request, frozen=True):
    """Give a reservation up. Topic `jobs`."""

    reservation: Annotated[Token, "The reservation's id."]
    admin: Annotated[bool, "Whether the user is an administrator."] = False


class Service(StrEnum):
    """What an operator allows a node to do."""

    OPEN = "open"
    CORDONED = "cordoned"
    DRAINING = "draining"
    DECOMMISSIONED = "decommissioned"


class SetService(Request, frozen=True):
    """Cordon, drain, decommission or reopen a node. Topic `admin`."""

    node: Annotated[Name, "The node's name."]
    service: Annotated[Service, "What it may do from now on."]
    reason: Annotated[Text, "For people."] = ""
    deadline_ms: Annotated[Duration, "When draining: how long its jobs may go on first."] = 0


class ResetDevice(Request, frozen=True):
    """Reset a faulty device that nothing holds. Topic `admin`."""

    node: Annotated[Name, "The node's name."]
    device: Annotated[DeviceIndex, "The device's index."]


class Release(Request, frozen=True):
    """End the isolation of a device or a node, and dismiss its faults. Topic `admin`."""

    node: Annotated[Name, "The node's name."]
    device: Annotated[DeviceIndex | None, "The device's index; null for the whole node."] = None


class ConfirmOutage(Request, frozen=True):
    """The nodes that went silent together are really gone. Topic `admin`."""


class ApplyPolicy(Request, frozen=True):
    """Replace the pool's policy. Topic `admin`."""

    policy: Annotated[Policy, "The new policy, whole."]


class IssueToken(Request, frozen=True):
    """Let a token in, or replace the one with its id. Topic `admin`, pool 0."""

    grant: Annotated[Grant, "The token, without its secret."]


class RevokeToken(Request, frozen=True):
    """Topic `admin`, pool 0."""

    id: Annotated[Token, "The token's id."]


class NoteRestore(Request, frozen=True):
    """The topics were put back from a copy, so ids given out since are unknown. Topic `admin`."""

    skip: Annotated[Count, "More than the jobs or reservations that may have been lost."]


ReservationRequest = AddReservation | UpdateReservation | DeleteReservation
JobRequest = SubmitJob | CancelJob | UpdateJob | RequeueJob | ReservationRequest
AdminRequest = (
    SetService
    | ResetDevice
    | Release
    | ConfirmOutage
    | ApplyPolicy
    | IssueToken
    | RevokeToken
    | NoteRestore
)
