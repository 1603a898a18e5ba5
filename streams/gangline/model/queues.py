"""Queues. `team.a` is a child of `team`, and is bound by whatever binds that."""

from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from gangline.model import limits
from gangline.model.base import Count, Duration, Token, Value
from gangline.model.reservations import Terms
from gangline.model.shapes import Labels

MOST_WEIGHT = 1_000_000


class Quota(Value, frozen=True):
    """Amounts of resources. Whatever it does not name is not bound by it."""

    amounts: Annotated[
        dict[Token, Annotated[int, Meta(ge=0)]],
        "`devices` and `cpu` in thousandths, `memory` in MiB, and any other resource by name.",
    ] = {}
    percent: Annotated[
        Annotated[float, Meta(ge=0, le=100)] | None,
        "Or a part of the same quota of the nearest ancestor that has one, or else of the pool.",
    ] = None


class QueueState(StrEnum):
    """`draining` refuses new jobs. `stopped` also starts none of those that wait."""

    OPEN = "open"
    DRAINING = "draining"
    STOPPED = "stopped"


class Queue(Value, frozen=True):
    """A place for jobs to wait. A default that is null comes from the parent."""

    pool: Annotated[Count, "The pool whose nodes run its jobs."] = 0
    guarantee: Annotated[Quota, "What it can take back from queues that borrow."] = Quota()
    limit: Annotated[Quota, "The most that it may hold."] = Quota()
    user_limit: Annotated[Quota, "The most that one user may hold in it."] = Quota()
    weight: Annotated[
        float, Meta(ge=1 / MOST_WEIGHT, le=MOST_WEIGHT), "Its fair share, against its siblings'."
    ] = 1.0
    state: Annotated[QueueState, "Whether it takes and starts jobs."] = QueueState.OPEN
    nodes: Annotated[Labels, "Labels that a node must have to run its jobs."] = {}
    max_priority: Annotated[int | None, "The highest priority that a job may ask for."] = None
    default_time_limit_ms: Annotated[Duration | None, "For a job that states none."] = None
    max_time_limit_ms: Annotated[Duration | None, "The longest that a job may ask for."] = None
    cpu_milli_per_device: Annotated[
        Annotated[int, Meta(ge=0, le=limits.CPU_MILLI)] | None, "For a job that states no CPU."
    ] = None
    memory_mib_per_device: Annotated[
        Annotated[int, Meta(ge=0, le=limits.MEMORY_MIB)] | None, "For a job that states no memory."
    ] = None
    users: Annotated[list[Token] | None, "Who may submit to it, beside those in `groups`."] = None
    groups: Annotated[list[Token] | None, "Unix groups whose members may submit to it."] = None
    reservations: Annotated[Terms | None, "On what terms it may be booked; null for none."] = None


def guardian(queues: Mapping[str, Queue], name: str) -> Queue | None:
    """The queue itself or its nearest ancestor that says who may submit; None if all may."""
    line = (queues[each] for each in reversed(lineage(name)) if each in queues)
    return next((each for each in line if (each.users, each.groups) != (None, None)), None)


@lru_cache(maxsize=4096)
def lineage(queue: str) -> tuple[str, ...]:
    """`a.b.c` gives `a`, `a.b` and `a.b.c`."""
    parts = queue.split(".")
    return tuple(".".join(parts[: depth + 1]) for depth in range(len(parts)))
