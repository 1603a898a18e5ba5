"""Faults as they are published, and as the monitor adds them up."""

from enum import StrEnum
from typing import Annotated

from gangline.model.base import Count, DeviceIndex, Name, Text, Token, Value


class FaultKind(StrEnum):
    """`occur` begins a condition, `recover` ends it, and `once` is an event with no duration."""

    OCCUR = "occur"
    RECOVER = "recover"
    ONCE = "once"


class FaultEvent(Value, frozen=True):
    """One sighting of a fault. Topic `faults`, keyed by node name."""

    id: Annotated[Token, "Unique to this sighting; a repeat of a recent id counts once."]
    node: Annotated[Name, "The node it was seen on."]
    device: Annotated[DeviceIndex | None, "The device's index; null for the whole node."]
    code: Annotated[Token, "What went wrong, such as `xid-79`. Letter case is ignored."]
    kind: Annotated[FaultKind, "Whether it began, ended or happened."] = FaultKind.OCCUR
    message: Annotated[Text, "Detail for people."] = ""


class FaultTally(Value, frozen=True):
    """Every sighting of one code on one device."""

    device: Annotated[DeviceIndex | None, "The device's index; null for the whole node."]
    code: Annotated[str, "The code, in lower case."]
    count: Annotated[Count, "Occurrences so far."]
    cleared: Annotated[Count, "What `count` was at the latest `recover`."]
    ongoing: Annotated[bool, "Whether an `occur` still awaits its `recover`."]
    first_at: Annotated[Count, "Broker time of the first occurrence."]
    last_at: Annotated[Count, "Broker time of the latest occurrence."]
    message: Annotated[str, "Detail from the latest occurrence."] = ""

    @property
    def key(self) -> str:
        return fault_key(self.device, self.code)

    @property
    def label(self) -> str:
        return self.code if self.device is None else f"{self.code} on device {self.device}"

    @property
    def uncleared(self) -> bool:
        return self.count > self.cleared


def fault_key(device: int | None, code: str) -> str:
    return f"{'' if device is None else device}/{code.lower()}"
