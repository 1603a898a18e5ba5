"""Any topic's records, decoded. One that cannot be read is returned as such."""

import contextlib
import difflib
import heapq
import time
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from msgspec import Struct

from gangline.model.base import Refused
from gangline.model.housekeeping import DeadLetter
from gangline.model.nodes import Tick
from gangline.processors.watch import Row
from gangline.wire.bus import Bus, Consumer, Record
from gangline.wire.codec import Unreadable
from gangline.wire.reading import by_time, read_on, read_ranges
from gangline.wire.registry import RegistryTrouble
from gangline.wire.schemas import MESSAGES
from gangline.wire.topics import Topic, shapes

_FIRST_LOOK_BACK = 64
# After the registry fails, so long passes before a record waits for it again.
_REGISTRY_REST_S = 30


class Remains(Struct, frozen=True):
    """What can be made of bytes that were not accepted. One of the last three is set."""

    size: int
    type: str | None = None
    fields: object = None
    text: str | None = None
    hex: str | None = None


class Message(Struct, frozen=True):
    partition: int
    offset: int
    timestamp: int  # the broker's, in milliseconds
    key: str | None
    value: Struct | None  # one of the types in gangline.model; None if it cannot be read
    problem: str | None = None  # why not
    remains: Remains | None = None  # of an unreadable record, or of a dead letter's value


class Wanted(Struct, frozen=True):
    node: str | None = None
    key: str | None = None
    ticks: bool = False


def topic_named(name: str, cluster: str = "") -> Topic:
    short = name.strip().removeprefix(f"{cluster}.").lower().replace("_", "-")
    with contextlib.suppress(ValueError):
        return Topic(short)
    if len(begun := [each for each in Topic if short and each.startswith(short)]) == 1:
        return begun[0]
    close = difflib.get_close_matches(short, list(Topic), 1)
    advice = f"did you mean {close[0]}?" if close else f"there are {', '.join(Topic)}"
    raise Refused(f"no topic is named {name}; {advice}")


class TopicReader:
    def __init__(self, bus: Bus, topic: Topic, wanted: Wanted) -> None:
        self._bus, self._topic, self._wanted = bus, topic, wanted
        self._trouble: tuple[float, RegistryTrouble] | None = None
        # Gangline itself keys these by node, so the rest need not be decoded.
        by_key = topic in (Topic.COMMANDS, Topic.LOG_REQUESTS)
        self._keys = {each.encode() for each in (wanted.key, by_key and wanted.node) if each}

    async def read(self, last: int | None, follow: bool) -> AsyncGenerator[list[Message], None]:
        bus, count = self._bus, shapes(self._bus.layout)[self._topic].partitions
        partitions = [bus.partition(self._topic, number) for number in range(count)]
        ends = await bus.ends(partitions)
        held = {each: range(await bus.beginning(each), ends[each]) for each in partitions}
        async with bus.consumer(fetch_max_wait_ms=100, auto_offset_reset="earliest") as consumer:
            consumer.assign(partitions)
            if last is None:
                async for records in read_ranges(consumer, held):
                    yield await self._messages(records)
            elif last:
                yield await self._last(consumer, held, last)
            if follow:
                async for records in read_on(consumer, ends):
                    yield await self._messages(records)

    async def _last(self, consumer: Consumer, unread: dict[Any, range], most: int) -> list[Message]:
        """Looks further back each time, in the partitions that may still hold one of the last."""
        found: dict[int, list[Message]] = {each.partition: [] for each in unread}
        latest: list[Message] = []
        reach = max(most, _FIRST_LOOK_BACK)
        while unread:
            earlier: dict[int, deque[Message]] = {number: deque(maxlen=most) for number in found}
            reached: dict[int, int] = {}
            ranges = {each: offsets[-reach:] for each, offsets in unread.items()}
            async for records in read_ranges(consumer, ranges):
                for record in records:
                    reached.setdefault(record.partition, record.timestamp)
                for message in await self._messages(records):
                    earlier[message.partition].append(message)
            found = {number: [*earlier[number], *found[number]][-most:] for number in found}
            latest = list(heapq.merge(*found.values(), key=by_time))[-most:]
            since = latest[0].timestamp if len(latest) == most else -1
            unread = {
                each: offsets[:-reach]
                for each, offsets in unread.items()
                if offsets[:-reach] and reached.get(each.partition, since + 1) > since
            }
            reach *= 4
        return latest

    async def _messages(self, records: list[Record]) -> list[Message]:
        keyed = [each for each in records if self._keys <= {each.key}]
        return [message for each in keyed if self._admits(message := await self._message(each))]

    def _admits(self, message: Message) -> bool:
        node, value = self._wanted.node, message.value
        if isinstance(value, Tick) and not self._wanted.ticks:
            return False
        if isinstance(value, DeadLetter) and node and value.key == node.encode():
            return True
        return not node or message.key == node or _names(node, [value, message.remains])

    async def _message(self, record: Record) -> Message:
        key = None if record.key is None else record.key.decode(errors="backslashreplace")
        place = record.partition, record.offset, record.timestamp, key
        try:
            value = await self._decode(record.value)
        except (Unreadable, RegistryTrouble, msgspec.DecodeError) as error:
            return Message(*place, None, str(error), await self._remains(record.value))
        remains = await self._remains(value.value) if isinstance(value, DeadLetter) else None
        return Message(*place, value, None, remains)

    async def _decode(self, data: bytes | None) -> Struct:
        if data is None:
            raise Unreadable("it has no value")
        if self._topic is Topic.MONITOR_TABLE:
            return msgspec.msgpack.decode(data, type=Row)
        return await self._bus.decode(await self._resolve(data), *MESSAGES)

    async def _resolve(self, data: bytes) -> bytes:
        resting = self._trouble and time.monotonic() < self._trouble[0]
        if self._trouble and resting and self._bus.needs_registry(data):
            raise self._trouble[1].with_traceback(None)
        try:
            return await self._bus.resolve(data)
        except RegistryTrouble as trouble:
            self._trouble = time.monotonic() + _REGISTRY_REST_S, trouble
            raise

    async def _remains(self, data: bytes | None) -> Remains | None:
        if data is None:
            return None
        with contextlib.suppress(Unreadable, RegistryTrouble):
            if read := self._bus.fields(await self._resolve(data)):
                return Remains(len(data), *read)
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode()):
                return Remains(len(data), text=text)
        return Remains(len(data), hex=data.hex())


def _names(node: str, value: object) -> bool:
    """Whether a field `node` or `nodes` anywhere in it has this name."""
    if isinstance(value, Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        nodes = value.get("nodes")
        if value.get("node") == node or (isinstance(nodes, list | dict) and node in nodes):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(_names(node, each) for each in value)
