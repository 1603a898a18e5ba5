"""A pool's three input partitions, merged into one list of inputs a step."""

import heapq
import logging
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from aiokafka.errors import OffsetOutOfRangeError
from msgspec.structs import replace

from gangline.model.base import Refused
from gangline.model.journal import Garbage, Input, JournalInput
from gangline.model.nodes import MonitorGap, NodeReport
from gangline.model.requests import AdminRequest, JobRequest
from gangline.wire.bus import Bus, Consumer, Record, dead_letter
from gangline.wire.codec import Unreadable
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

KINDS: dict[Topic, tuple[Any, ...]] = {
    Topic.JOBS: get_args(JobRequest),
    Topic.ADMIN: get_args(AdminRequest),
    Topic.NODE_CHANGES: (NodeReport, MonitorGap),
}


# So that a flood on one topic keeps steps short, and the other topics are heard in each.
STEP_INPUTS = 5000


class Batch(NamedTuple):
    inputs: list[JournalInput]
    records: list[Record | None]  # for each input, as it was read
    dead_letters: list[bytes]
    positions: dict[str, int]

    @property
    def messages(self) -> list[Input]:
        return [each.message for each in self.inputs]

    def extend(self, later: "Batch") -> None:
        self.inputs.extend(later.inputs)
        self.records.extend(later.records)
        self.dead_letters.extend(later.dead_letters)
        self.positions.update(later.positions)

    def put_first(self, own: list[JournalInput]) -> None:
        self.inputs[:0], self.records[:0] = own, [None] * len(own)

    def set_aside(self, place: int, garbage: Garbage) -> None:
        if record := self.records[place]:
            self.dead_letters.append(dead_letter(record, garbage.reason))
        self.inputs[place] = replace(self.inputs[place], message=garbage)
        self.records[place] = None


class Inbox:
    def __init__(self, bus: Bus, consumer: Consumer, pool: int) -> None:
        self._bus, self._consumer = bus, consumer
        self._topics = {bus.partition(topic, pool): topic for topic in KINDS}
        self._by_name = {bus.name(topic): topic for topic in KINDS}

    async def open(self, positions: dict[str, int], *, skip_expired: bool) -> Batch:
        """Return all the news of nodes and operators, so that no timer fires on old news."""
        self._consumer.assign(list(self._topics))
        for partition, topic in self._topics.items():
            position, first = positions.get(topic, 0), await self._bus.beginning(partition)
            # Node reports are whole statements, so a later one makes up for any that is gone.
            if position < first and topic is not Topic.NODE_CHANGES and not skip_expired:
                raise Refused(
                    f"offsets {position} to {first - 1} of {partition.topic} expired before any"
                    " decider read them; to go on without those requests, pass --skip-expired"
                )
            self._consumer.seek(partition, max(position, first))
        backlog: dict[Any, list[Record]] = {partition: [] for partition in self._topics}
        for partition, end in (await self._bus.ends(self._topics)).items():
            while await self._consumer.position(partition) < end:
                backlog[partition] += (await self._fetch(20, partition)).get(partition, [])
                if self._topics[partition] is Topic.JOBS and len(backlog[partition]) >= STEP_INPUTS:
                    break
        return await self._batch(backlog)

    def fetch_ahead(self) -> None:
        """Call when the step is all but over.

        aiokafka holds one fetch at a time. Sent any sooner, it would miss what arrives during the
        step, and that would wait for the step after next.
        """
        self._consumer.resume(*self._topics)

    async def take(self, timeout_ms: int) -> Batch:
        self.fetch_ahead()
        fetched = await self._fetch(timeout_ms)
        if sum(map(len, fetched.values())) == STEP_INPUTS:
            for partition in self._topics:
                if partition not in fetched:
                    fetched |= await self._fetch(0, partition)
        if fetched:
            self._consumer.pause(*self._topics)
        return await self._batch(fetched)

    async def _fetch(self, timeout_ms: int, *partitions: Any) -> dict[Any, list[Record]]:
        try:
            getmany = self._consumer.getmany
            return dict(await getmany(*partitions, timeout_ms=timeout_ms, max_records=STEP_INPUTS))
        except OffsetOutOfRangeError as error:
            raise Refused(f"Kafka no longer has the inputs that come next: {error}") from error

    async def _batch(self, fetched: dict[Any, list[Record]]) -> Batch:
        positions = {
            topic.value: await self._consumer.position(partition)
            for partition, topic in self._topics.items()
        }
        batch = Batch([], [], [], positions)
        for record in heapq.merge(*fetched.values(), key=attrgetter("timestamp")):
            topic = self._by_name[record.topic]
            try:
                message = await self._bus.decode(record.value, *KINDS[topic])
            except Unreadable as reason:
                batch.dead_letters.append(dead_letter(record, reason))
                message = Garbage(str(reason))
            batch.inputs.append(JournalInput(topic.value, record.offset, message))
            batch.records.append(None if isinstance(message, Garbage) else record)
        return batch
