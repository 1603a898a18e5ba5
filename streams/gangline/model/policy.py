"""The settings that sway decisions. They change by an event, so a replay knows what held when."""

import re
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, field

from gangline.model import limits
from gangline.model.base import Count, Duration, Name, Token, Value
from gangline.model.levels import FaultTables
from gangline.model.products import SLICINGS, Product, Slicing
from gangline.model.queues import Queue
from gangline.model.units import DAY, HOUR, MINUTE

_POOL_QUEUE = re.compile(r"pool-(\d{1,6})")
SUPER_POD = "super-pod"


class Order(StrEnum):
    """`balanced` holds capacity for overdue jobs; `greedy` never does; in `strict` none passes."""

    BALANCED = "balanced"
    GREEDY = "greedy"
    STRICT = "strict"


class Packing(StrEnum):
    """Which of the nodes that fit is taken."""

    LEAST_STRANDED = "least_stranded"
    BEST_FIT = "best_fit"
    FIRST_FIT = "first_fit"


class RingStrategy(StrEnum):
    """Who is paused for a reset: none, the replicas on the faulty device, or all on its ring."""

    NEVER = "never"
    SINGLE = "singleRecover"
    RING = "ringRecover"


class Policy(Value, frozen=True):
    """Time-outs, retry delays, fault codes, scheduling and queues."""

    node_timeout_ms: Annotated[Duration, "Silence after which a node is lost."] = 30_000
    start_timeout_ms: Annotated[Duration, "Time that a gang may spend starting."] = 600_000
    blame_window_ms: Annotated[Duration, "Wait for a fault to explain an error exit."] = 5000
    backoff_ms: Annotated[Duration, "Delay before the first retry; it then doubles."] = 5000
    max_backoff_ms: Annotated[Duration, "Longest delay before a retry."] = 300_000
    outage_percent: Annotated[
        int, Meta(ge=0, le=100), "Share of silent nodes at which the fault is presumed ours."
    ] = 30
    outage_nodes: Annotated[
        int, Meta(ge=1, le=2**31), "Fewest silent nodes at which the fault is presumed ours."
    ] = 10
    faults: Annotated[FaultTables, "Which code is how grave."] = field(default_factory=FaultTables)
    ring_strategy: Annotated[RingStrategy, "What a reset may stop."] = RingStrategy.NEVER
    repair_percent: Annotated[
        int,
        Meta(ge=0, le=100),
        "Most nodes under automatic repair at once, rounded up; 0 for none.",
    ] = 10
    idle_timeout_ms: Annotated[Duration, "Wait for jobs to end before a repair moves them."] = (
        4 * HOUR
    )
    reboot_timeout_ms: Annotated[Duration, "How long a reboot may take."] = 20 * MINUTE
    most_resets: Annotated[Count, "Of one device within `repair_window`."] = 3
    most_reboots: Annotated[Count, "Of one node within `repair_window`."] = 2
    most_incidents: Annotated[Count, "Of one fault, or losses of one node, likewise."] = 3
    repair_window_ms: Annotated[Duration, "Past these counts in this time, it is isolated."] = DAY
    keep_nodes: Annotated[bool, "Whether a restart keeps its healthy nodes, ranks and place."] = (
        True
    )
    replace_timeout_ms: Annotated[Duration, "Survivors wait this long for a replacement."] = (
        5 * MINUTE
    )
    grow_after_ms: Annotated[Duration, "A shrunken job runs this long before it grows."] = (
        10 * MINUTE
    )
    lend_spares_from: Annotated[
        Count, "A gang of this many nodes recovers by preempting small jobs; 0 for none."
    ] = 16
    risk: Annotated[bool, "Whether gangs avoid nodes that failed lately."] = True
    order: Annotated[Order, "When a job may pass one that does not fit."] = Order.BALANCED
    packing: Annotated[Packing, "How nodes are chosen."] = Packing.LEAST_STRANDED
    hold_after_ms: Annotated[
        Duration | None, "Wait after which a job is overdue; null to go by recent run times."
    ] = None
    hold_horizon_ms: Annotated[Duration, "Nodes further than this from free are not held."] = DAY
    preemption: Annotated[bool, "Whether jobs may be preempted at all."] = True
    min_run_time_ms: Annotated[Duration, "An attempt is not preempted before this age."] = MINUTE
    usage_half_life_ms: Annotated[Duration, "How long fair share remembers use."] = DAY
    levels: Annotated[list[Token], "Node labels of the network, narrowest first."] = field(
        default_factory=lambda: ["switch", "rack", SUPER_POD]
    )
    spare_nodes: Annotated[Count, "Blocks go first where they leave this many nodes free."] = 2
    products: Annotated[dict[Token, Product], "Added to the built-in ones, or in their place."] = {}
    slicings: Annotated[list[Slicing], "Legal virtual NPUs."] = field(
        default_factory=lambda: list(SLICINGS)
    )
    queues: Annotated[dict[Name, Queue], "If there are any, other names are refused."] = {}
    priority_classes: Annotated[
        dict[Name, Annotated[int, Meta(ge=-limits.PRIORITY, le=limits.PRIORITY)]],
        "The priorities that jobs may ask for by name.",
    ] = {}
    enforcement_window_ms: Annotated[
        Duration, "A loss of capacity moves or drops only reservations that start this soon."
    ] = HOUR

    def queue_named(self, name: str) -> str | None:
        """Its full name. The last part will do if only one queue has it."""
        if (
            not self.queues
            or name in self.queues
            or name == "default"
            or _POOL_QUEUE.fullmatch(name)
        ):
            return name
        alike = [
            full
            for full in self.queues
            if f"root.{full}".endswith(f".{name}") or name == f"root.{full}"
        ]
        return alike[0] if len(alike) == 1 else None

    def pool_of(self, queue: str) -> int | None:
        """Where a queue's jobs run, or None if there is no such queue."""
        if (name := self.queue_named(queue)) is None:
            return None
        if name in self.queues:
            return self.queues[name].pool
        return int(built_in[1]) if (built_in := _POOL_QUEUE.fullmatch(name)) else 0
