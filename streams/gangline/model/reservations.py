"""Capacity booked ahead of time, and the terms on which a queue allows that."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from gangline.model import limits
from gangline.model.base import Duration, Value
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Amounts, Shape
from gangline.model.units import DAY, HOUR, MINUTE, SECOND

WEEK = 7 * DAY
SHORTEST_PERIOD_MS = MINUTE
MOST_STAGES = 32
MOST_REPLICAS = 10_000_000
MOST_SLOTS = 1000
MOST_USERS = 1000
EVERYONE = "*"

_Percent = Annotated[float, Meta(ge=0, le=100)]
_Span = Annotated[int, Meta(ge=1, le=limits.DURATION_MS)]


class Terms(Value, frozen=True):
    """What may be booked in a queue. Percentages are of the capacity of the queue's plan."""

    peak_percent: Annotated[_Percent, "The most that one user may have booked at an instant."] = 100
    average_percent: Annotated[_Percent, "The same, averaged over any `window_ms`."] = 50
    window_ms: Annotated[_Span, "The length of that sliding window."] = WEEK
    step_ms: Annotated[_Span, "Starts and durations are multiples of this."] = SECOND
    lend_after_ms: Annotated[Duration, "How long after a start idle capacity is lent again."] = (
        MINUTE
    )
    ahead_ms: Annotated[_Span, "How far away a deadline may be, but for administrators."] = (
        400 * DAY
    )
    shortest_period_ms: Annotated[_Span, "How often one may recur, likewise."] = HOUR


class Interpreter(StrEnum):
    """One stage; all, anywhere in the window; all in order; or all in order with no idle time."""

    ANY = "R_ANY"
    ALL = "R_ALL"
    ORDER = "R_ORDER"
    ORDER_NO_GAP = "R_ORDER_NO_GAP"

    @property
    def ordered(self) -> bool:
        return self in (Interpreter.ORDER, Interpreter.ORDER_NO_GAP)


class Planner(StrEnum):
    """`greedy` takes the first room, `aligned` the least loaded, and `auto` tries both."""

    AUTO = "auto"
    GREEDY = "greedy"
    ALIGNED = "aligned"


class Stage(Shape, frozen=True):
    """Replicas of one shape. Each gang of them is held unbroken, but gangs may take turns."""

    duration_ms: Annotated[int, "How long each gang is held."]
    replicas: Annotated[int, "How many there are."] = 1
    gang: Annotated[int | None, "How many must be held at once; null for all."] = None
    is_total: Annotated[
        bool, "The shape is the sum of the replicas, which are cut to the size of the nodes."
    ] = False

    @property
    def gang_size(self) -> int:
        return self.gang or self.replicas

    @property
    def each(self) -> Amounts:
        """What one replica takes, without the resources of which it takes none."""
        sizes = {DEVICES: self.devices * WHOLE, CPU: self.cpu_milli, MEMORY: self.memory_mib}
        return {name: amount for name, amount in (sizes | self.resources).items() if amount}


class ReservationSpec(Value, frozen=True):
    """What is wanted, and the window within which any time will do."""

    name: Annotated[str, "Jobs join by it. It may be used again once this one is over."]
    stages: Annotated[list[Stage], "At least one."]
    arrival: Annotated[int, "The earliest start."]
    deadline: Annotated[int, "The latest end."]
    queue: Annotated[str, "The queue whose plan it is in."] = "default"
    interpreter: Annotated[Interpreter, "How its stages go together."] = Interpreter.ALL
    period_ms: Annotated[int, "It recurs this often until it is deleted; 0 for never."] = 0
    priority: Annotated[int, "Larger is kept for longer when capacity is lost."] = 0
    planner: Annotated[Planner, "How times are chosen."] = Planner.AUTO
    late: Annotated[bool, "Whether to plan back from the deadline."] = False
    users: Annotated[list[str], "Who else may run jobs in it; `*` is everyone."] = []
    maintenance: Annotated[
        list[str], "Nodes to keep wholly empty. Its one stage then gives only a duration."
    ] = []
    note: Annotated[str, "For people."] = ""


class Slot(Value, frozen=True):
    """Replicas of one stage, booked from `start` up to `end` on these nodes."""

    stage: Annotated[int, "Index into the stages."]
    start: Annotated[int, "If the reservation recurs, that of its first occurrence."]
    end: Annotated[int, "Likewise."]
    replicas: Annotated[int, "How many."]
    each: Annotated[Amounts, "What one takes: `devices` and `cpu` in thousandths, `memory` in MiB."]
    nodes: Annotated[dict[str, int], "How many are on each node. Others may take their place."]


class Standing(StrEnum):
    """A reservation that has run its course is still `accepted`."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"
    DROPPED = "dropped"
    DELETED = "deleted"


def span_of(interpreter: Interpreter, durations: list[int]) -> int:
    """The shortest window that could hold stages of these durations."""
    if interpreter.ordered:
        return sum(durations)
    return min(durations) if interpreter is Interpreter.ANY else max(durations)
