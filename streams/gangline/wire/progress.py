"""How far each processor has read, as Kafka knows it. No processor opens a port to be asked."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka.errors import for_code

from gangline.wire.bus import Bus, Producer
from gangline.wire.principals import Admin
from gangline.wire.topics import Topic

_INPUTS = {
    "monitor": (Topic.HEARTBEATS, Topic.FAULTS),
    "decider": (Topic.JOBS, Topic.ADMIN, Topic.NODE_CHANGES),
    "notifier": (Topic.JOURNAL,),
}
_MARKS = "decider-inputs"


class Lag(NamedTuple):
    """`offsets` are still to be read, from `read` on."""

    part: str
    topic: str
    partition: int
    offsets: int
    read: int


class Progress(NamedTuple):
    members: dict[str, int]  # how many processes of each part run
    lags: list[Lag]
    dead_letters_end: int


async def mark_read(bus: Bus, producer: Producer, pool: int, positions: dict[str, int]) -> None:
    """For a decider whose last inputs changed nothing, so that the journal does not show them."""
    offsets = {bus.partition(Topic(topic), pool): offset for topic, offset in positions.items()}
    async with producer.transaction():
        await producer.send_offsets_to_transaction(offsets, _group(bus, _MARKS))


async def read_progress(bus: Bus, admin: Admin, journalled: Sequence[dict[str, int]]) -> Progress:
    """`journalled` has, for each pool, the `positions` of its latest journal record."""
    counts = await asyncio.gather(*(_count_members(admin, _group(bus, part)) for part in _INPUTS))
    members, lags = dict(zip(_INPUTS, counts, strict=True)), []
    for part, topics in _INPUTS.items():
        group = _group(bus, _MARKS if part == "decider" else part)
        committed = await admin.list_consumer_group_offsets(group)
        size = bus.layout.node_partitions if part == "monitor" else bus.layout.pools
        places = {bus.partition(topic, n): topic for topic in topics for n in range(size)}
        firsts, ends = await bus.lookup.beginning_offsets(list(places)), await bus.ends(places)
        for place, topic in places.items():
            read = max(firsts[place], committed[place].offset if place in committed else 0)
            if part == "decider":
                read = max(read, journalled[place.partition].get(topic, 0))
            if part != "notifier" or members[part]:  # it need not run at all
                lags.append(Lag(part, topic, place.partition, max(ends[place] - read, 0), read))
    (dead_letters_end,) = (await bus.ends([bus.partition(Topic.DEAD_LETTERS, 0)])).values()
    return Progress(members, lags, dead_letters_end)


async def _count_members(admin: Admin, group: str) -> int:
    responses: list[Any] = await admin.describe_consumer_groups([group])
    code, _, _, _, _, members, *_ = responses[0].groups[0]
    if code:
        raise for_code(code)(group)
    return len(members)


def _group(bus: Bus, name: str) -> str:
    return f"{bus.settings.cluster}.{name}"
