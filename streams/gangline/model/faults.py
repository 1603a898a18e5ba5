"""Faults as they are published, and as the monitor adds them up."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from gangline.model.base import Count, DeviceIndex, Name, Text, Token, Value
from gangline.model.levels import Level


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
    severity: Annotated[
        Annotated[int, Meta(ge=0, le=3)] | None,
        "0 suggestion, 1 minor, 2 major, 3 critical. An unlisted code is harmless only at 0 or 1.",
    ] = None
    user: Annotated[Text, "Who published it through the API; else empty."] = ""


class FaultTally(Value, frozen=True):
    """Every sighting of one code on one device."""

    device: Annotated[DeviceIndex | None, "The device's index; null for the whole node."]
    code: Annotated[str, "The code, in its canonical spelling."]
    count: Annotated[Count, "Occurrences so far."]
    cleared: Annotated[Count, "What `count` was at the latest `recover`."]
    ongoing: Annotated[bool, "Whether an `occur` still awaits its `recover`."]
    first_at: Annotated[Count, "Broker time of the first occurrence."]
    last_at: Annotated[Count, "Broker time of the latest occurrence."]
    message: Annotated[str, "Detail from the latest occurrence."] = ""
    severity: Annotated[int | None, "The worst since it was last cleared; null if unknown."] = None
    user: Annotated[str, "Who published the latest occurrence or `recover`, if known."] = ""

    @property
    def key(self) -> str:
        return fault_key(self.device, self.code)

    @property
    def label(self) -> str:
        return self.code if self.device is None else f"{self.code} on device {self.device}"

    @property
    def uncleared(self) -> bool:
        return self.count > self.cleared


@lru_cache(maxsize=4096)
def canonical_code(code: str) -> str:
    """Lower case with no spaces. Ascend's codes are numbers, however many zeros lead them."""
    code = "".join(code.lower().split()) or "unknown"
    if number := re.fullmatch(r"0x([0-9a-f]+)|([0-9a-f]{7,})", code):
        return (number[1] or number[2]).lstrip("0").zfill(8)
    return code


def fault_key(device: int | None, code: str) -> str:
    return f"{'' if device is None else device}/{canonical_code(code)}"


class Verdict(Value, frozen=True):
    """What the core makes of one code on one device. Its times are the decider's."""

    levels: Annotated[list[Level], "Those in force, mildest first; empty if there is none."] = []
    link: Annotated[bool, "Whether it concerns only the device's network link."] = False
    since: Annotated[int | None, "When the code became active; null while it is not."] = None
    cleared_at: Annotated[int | None, "When it last stopped being active."] = None
    lasting: Annotated[bool, "Whether a duration rule's level applies."] = False
    incidents: Annotated[list[int], "When its latest incidents began."] = []
    counted_from: Annotated[int, "Incidents up to this time were used up by a frequency rule."] = -1
    dismissed: Annotated[int, "Occurrences that a repair or an operator has dealt with."] = 0
    escalated: Annotated[Level | None, "The level that repeats or failed repairs led to."] = None
    why_escalated: Annotated[str, "In words."] = ""
    lifts_after_ms: Annotated[int | None, "Time clear after which that ends; null for never."] = (
        None
    )
    recheck_at: Annotated[int | None, "When time alone will change this verdict."] = None
