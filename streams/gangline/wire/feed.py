"""A node's commands, and the gangs that they point to, as Kafka delivers them."""

from gangline.model.commands import Command, GangChunk
from gangline.model.rendezvous import Member
from gangline.wire.bus import Bus, Consumer
from gangline.wire.topics import Topic


class CommandFeed:
    """`offset` is the place to save, once what was returned is in the ledger."""

    def __init__(self, bus: Bus, consumer: Consumer, node: str) -> None:
        self._bus, self._consumer, self._key = bus, consumer, node.encode()
        self._partition = bus.partition(Topic.COMMANDS, bus.partition_of(node))
        self.offset = self._end = 0

    async def open(self, saved: int | None) -> bool:
        """False if there is no such place, so that commands may have been missed."""
        bus, partition = self._bus, self._partition
        first, self._end = await bus.beginning(partition), (await bus.ends([partition]))[partition]
        self.offset = saved if saved is not None and first <= saved <= self._end else self._end
        self._consumer.assign([partition])
        self._consumer.seek(partition, self.offset)
        return self.offset == saved

    async def backlog(self, wait_ms: int = 0) -> list[Command]:
        """All that there is, since the rest of a backlog may stop what its beginning starts."""
        commands = await self._fetch(wait_ms) if wait_ms else []
        while self.offset < self._end:
            commands += await self._fetch(100)
        return commands

    async def _fetch(self, wait_ms: int) -> list[Command]:
        consumer, partition = self._consumer, self._partition
        fetched = (await consumer.getmany(timeout_ms=wait_ms)).get(partition, ())
        ours = [record for record in fetched if record.key == self._key]
        commands = [await self._bus.decode_own(record, Command) for record in ours]
        self.offset = await consumer.position(partition)
        self._end = max(self._end, consumer.last_stable_offset(partition) or 0)
        return commands


async def read_gang(bus: Bus, pool: int, offset: int) -> list[Member]:
    """A commit does not show on all partitions at once, so this may have to wait."""
    partition = bus.partition(Topic.GANGS, pool)
    members: list[Member] = []
    async with bus.consumer() as consumer:
        consumer.assign([partition])
        consumer.seek(partition, offset)
        while True:
            chunk = await bus.decode_own(await consumer.getone(), GangChunk)
            members += chunk.members
            if chunk.last:
                return members
