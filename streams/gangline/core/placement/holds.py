"""Keep nodes for a gang that cannot start yet, so that smaller jobs do not pass it for ever.

A hold is worked out afresh whenever one is needed. It stays on the same nodes by itself, since
those that it has drained are the nearest to free.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gangline.core.placement.demand import Demand, Need
from gangline.core.placement.index import Bucket
from gangline.core.placement.plan import Plan, plan_gang
from gangline.core.placement.room import Room, tidy
from gangline.core.records import ABANDONED, Replica
from gangline.core.state import State
from gangline.model.shapes import WHOLE
from gangline.model.units import MINUTE

# Run times are heavy-tailed: a job with no limit is likely to run as long again, or at least this.
YOUNG_MS = 10 * MINUTE
LEAST_SAMPLE = 128


class Wait(NamedTuple):
    """What must end before a node has room."""

    limited_ms: int  # until the last of those that have a time limit
    ages_ms: list[int]  # of those that have none


class Hold(NamedTuple):
    plan: Plan
    nodes: set[str]
    waits: list[Wait]

    @property
    def certain_ms(self) -> int | None:
        """Until the gang starts at the latest, if time limits tell."""
        if any(wait.ages_ms for wait in self.waits):
            return None
        return max(wait.limited_ms for wait in self.waits)

    @property
    def oldest_ms(self) -> int | None:
        return max((age for wait in self.waits for age in wait.ages_ms), default=None)

    @property
    def distance_ms(self) -> int:
        return max(self.oldest_ms or 0, *(wait.limited_ms for wait in self.waits))


def find_hold(
    state: State, demand: Demand, closed: dict[str, Room | None], horizon: int, held_for: int
) -> Hold | None:
    """The nodes that will soonest be free for it; None if the usable ones could never hold it."""
    supply, policy = state.supply(state.capacity.usable).but(closed), state.pool.policy
    if not plan_gang(demand, supply, policy):
        return None

    # Jobs younger than the hold count alike, or it would keep moving to newly filled nodes.
    youngest = max(held_for, YOUNG_MS)

    def price(need: Need, name: str, count: int) -> float:
        limited, ages = wait_for(state, need, name, count)
        beyond = max([limited, *ages]) > horizon
        return (limited + sum(max(age, youngest) for age in ages)) / count + beyond * 1e15

    sample = None if demand.topology else _likely_nodes(state, demand)
    plan = plan_gang(demand, supply, policy, price, sample)
    if plan is None and (plan := plan_gang(demand, supply, policy, price)) is None:
        return None
    waits = [wait_for(state, spot.need, spot.node, spot.replicas) for spot in plan]
    return Hold(plan, {spot.node for spot in plan}, waits)


def leftovers(state: State, plan: Plan) -> dict[str, Room | None]:
    """What others may have of the held nodes: only what the gang would not miss."""
    supply, rooms = state.supply(state.capacity.free), dict[str, Room | None]()
    for _, need, name, count in plan:
        room = rooms[name] if name in rooms else supply.room(name)
        if room and supply.packer.fit(need, Bucket(room))[0] >= count:
            rooms[name] = supply.packer.after(need, room, count)
        elif room is None or _is_intricate(need, room):
            rooms[name] = None
        else:
            cards = [0] * len(room.cards) if need.devices else list(room.cards)
            rooms[name] = room._replace(
                devices=sum(cards),
                cards=tidy(cards, room.kind),
                cpu_milli=max(room.cpu_milli - count * need.cpu_milli, 0),
                memory_mib=max(room.memory_mib - count * need.memory_mib, 0),
            )
    return rooms


def wait_for(state: State, need: Need, name: str, count: int) -> Wait:
    bucket, now = state.capacity.free.by_name[name], state.pool.time
    if state.packer.fit(need, bucket)[0] >= count:
        return Wait(0, [])
    room = bucket.room
    short = [count * amount - free for amount, free in zip(need.size, room.size, strict=True)]
    # Where plain sums do not tell what is in the way, everything is taken to be.
    everything = (
        max(short) <= 0 or _is_intricate(need, room) or any(0 < free < WHOLE for free in room.cards)
    )
    limited, ages = 0, {}
    leaving = [
        (_remaining(state, replica, now), replica)
        for replica in state.nodes[name].replicas.values()
    ]
    for (unknown, ms), replica in sorted(leaving, key=lambda each: each[0]):
        gives = (len(replica.devices) * replica.share, replica.cpu_milli, replica.memory_mib)
        if everything or any(
            given and lacking > 0 for given, lacking in zip(gives, short, strict=True)
        ):
            short = [lacking - given for lacking, given in zip(short, gives, strict=True)]
            if unknown:
                ages[replica.job] = ms
            else:
                limited = max(limited, ms)
    return Wait(limited, list(ages.values()))


def _is_intricate(need: Need, room: Room) -> bool:
    in_rings = room.kind.product and need.devices
    return bool(
        in_rings or need.share < WHOLE or need.resources or (need.rules and need.rules.locks)
    )


def _remaining(state: State, replica: Replica, now: int) -> tuple[bool, int]:
    """False and the most time that it has left, or else True and its age."""
    if replica.phase is ABANDONED:
        return True, 0
    job = state.jobs[replica.job]
    attempt, limit = job.attempts[-1], job.spec.time_limit_ms
    if attempt.cause is not None and not state.gangs[job.id].wanted:
        return False, 0
    return (
        (True, now - attempt.start)
        if limit is None
        else (False, max(attempt.start + limit - now, 0))
    )


def _likely_nodes(state: State, demand: Demand) -> list[str] | None:
    """In a large pool: the emptiest nodes, and those of the jobs that reach their limits first."""
    size = max(LEAST_SAMPLE, 3 * sum(options[0].replicas for options in demand.roles))
    if len(state.capacity.hardware) <= 2 * size:
        return None

    def of_ending_jobs() -> Iterator[str]:
        for job in state.timers.soonest_jobs():
            yield from sorted({replica.node for replica in state.gangs[job].ranks.values()})

    return sorted({*islice(state.capacity.free.roomiest(), size), *islice(of_ending_jobs(), size)})
