"""The settings that sway decisions. They change by an event, so a replay knows what held when."""

import re
from typing import Annotated

from msgspec import Meta, field

from gangline.model import limits
from gangline.model.base import Count, Name, Token, Value

Duration = Annotated[int, Meta(ge=0, le=limits.DURATION_MS)]

# NVIDIA's Xid catalogue says to ignore these, or to restart only the program that caused them.
_HARMLESS_XIDS = (
    *(8, 11, 13, 25, 31, 32, 37, 38, 39, 40, 41, 43, 44, 45, 63, 68, 69, 70, 71, 72),
    *(75, 76, 77, 80, 92, 93, 94, 121, 137, 157, 160, 161),
)
_POOL_QUEUE = re.compile(r"pool-(\d{1,6})")


class Queue(Value, frozen=True):
    """A place for jobs to wait."""

    pool: Annotated[Count, "The pool whose nodes run its jobs."] = 0


class Policy(Value, frozen=True):
    """Time-outs, retry delays, fault codes and queues."""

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
    backfill: Annotated[bool, "Whether jobs may start ahead of one that does not fit."] = True
    harmless_codes: Annotated[list[Token], "Fault codes that are only recorded."] = field(
        default_factory=lambda: [f"xid-{number}" for number in _HARMLESS_XIDS]
    )
    queues: Annotated[dict[Name, Queue], "If there are any, other names are refused."] = {}

    def pool_of(self, queue: str) -> int | None:
        """Where a queue's jobs run, or None if there is no such queue."""
        if queue in self.queues:
            return self.queues[queue].pool
        if built_in := _POOL_QUEUE.fullmatch(queue):
            return int(built_in[1])
        return 0 if queue == "default" or not self.queues else None
