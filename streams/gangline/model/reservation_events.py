"""What the core decided about reservations."""

from typing import Annotated

from gangline.model.base import Variant
from gangline.model.reservations import ReservationSpec, Slot


class ReservationEvent(Variant, frozen=True):
    reservation: Annotated[str, "The reservation's id."]


class ReservationBooked(ReservationEvent, frozen=True):
    """It was accepted, or an update of it was."""

    user: Annotated[str, "Its owner."]
    spec: Annotated[ReservationSpec, "What it asks for."]
    slots: Annotated[list[Slot], "What it was given."]


class ReservationRebound(ReservationEvent, frozen=True):
    """One slot keeps its time and size, on other nodes."""

    slot: Annotated[int, "Index into its slots."]
    nodes: Annotated[dict[str, int], "How many replicas are on each node."]


class ReservationMoved(ReservationEvent, frozen=True):
    """Capacity was lost, so it has other times within its window, or skips an occurrence."""

    slots: Annotated[list[Slot], "What it has now."]
    reason: Annotated[str, "Why, for its owner."]


class ReservationDropped(ReservationEvent, frozen=True):
    """Capacity was lost, and neither other nodes nor other times would do."""

    reason: Annotated[str, "Why, for its owner."]


class ReservationRestored(ReservationEvent, frozen=True):
    """It had been dropped, and capacity came back before its deadline."""

    slots: Annotated[list[Slot], "What it has now."]


class ReservationDeleted(ReservationEvent, frozen=True):
    """Its owner or an administrator gave it up."""

    by: Annotated[str, "Who."]


class ReservationBegan(ReservationEvent, frozen=True):
    """The time of one or more of its slots has come."""

    start: Annotated[int, "That time."]


class ReservationEnded(ReservationEvent, frozen=True):
    """Its last slot is over, or its deadline if it was dropped. Its name is free again."""


class ReservationForgotten(ReservationEvent, frozen=True):
    """It ended too long ago to count towards an average, and leaves the core's state."""


class ReviewSet(Variant, frozen=True):
    """When reservations next need seeing to, though nothing happens."""

    at: Annotated[int | None, "Null for never."]


AboutReservations = (
    ReservationBooked
    | ReservationRebound
    | ReservationMoved
    | ReservationDropped
    | ReservationRestored
    | ReservationDeleted
    | ReservationBegan
    | ReservationEnded
    | ReservationForgotten
    | ReviewSet
)
