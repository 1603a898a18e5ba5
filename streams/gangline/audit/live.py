"""Audit a running cluster. Nothing here writes to it."""

import asyncio

from gangline.audit.verify import CommandKey, Discrepancy, Tally, Verifier
from gangline.model.base import Refused
from gangline.model.commands import Command
from gangline.model.journal import JournalRecord
from gangline.wire.bus import Bus, connect
from gangline.wire.codec import Unreadable
from gangline.wire.journal import digest
from gangline.wire.settings import Settings
from gangline.wire.topics import Topic

# A commit does not show on all partitions at once, and another pool's may hold it back.
COMMANDS_PATIENCE_S = 12


async def verify_cluster(settings: Settings) -> list[Tally]:
    async with connect(settings) as bus:
        return await _verify(bus)


async def _verify(bus: Bus) -> list[Tally]:
    verifiers = [Verifier(pool, keep_commands=True) for pool in range(bus.layout.pools)]
    for pool, verifier in enumerate(verifiers):
        async for record in bus.read(bus.partition(Topic.JOURNAL, pool)):
            try:
                verifier.take(await bus.decode(record.value, JournalRecord), digest(record.value))
            except Unreadable as error:
                raise verifier.failure(f"offset {record.offset} is {error}") from error
        verifier.finish()
    await _CommandCheck(bus, verifiers).run()
    return [verifier.tally for verifier in verifiers]


class _CommandCheck:
    """The `commands` topic must hold each command of the journal once, and no other."""

    def __init__(self, bus: Bus, verifiers: list[Verifier]) -> None:
        self._bus = bus
        self._steps = {each.tally.pool: each.tally.steps for each in verifiers}
        self._expected = {key: value for each in verifiers for key, value in each.commands.items()}
        self._by_digest = {value: key for key, value in self._expected.items() if value}
        self._read: dict[int, int] = {}
        self._first_seen: dict[tuple[int, str], int] = {}

    async def run(self) -> None:
        bus, numbers = self._bus, range(self._bus.layout.node_partitions)
        trimmed = {n for n in numbers if await bus.beginning(bus.partition(Topic.COMMANDS, n))}
        for _ in range(2 * COMMANDS_PATIENCE_S):
            for number in numbers:
                await self._read_on(number)
            missing = [key for key in self._expected if not self._expired(key, trimmed)]
            if not missing:
                return
            await asyncio.sleep(0.5)
        pool, node, sequence = missing[0]
        raise Refused(f"pool {pool}: command {sequence} for {node} is missing from its topic")

    def _expired(self, key: CommandKey, trimmed: set[int]) -> bool:
        pool, node, sequence = key
        first = self._first_seen.get((pool, node))
        return self._bus.partition_of(node) in trimmed and (first is None or sequence < first)

    async def _read_on(self, number: int) -> None:
        partition = self._bus.partition(Topic.COMMANDS, number)
        async for record in self._bus.read(partition, self._read.get(number)):
            self._read[number] = record.offset + 1
            # One that is as decided needs no decoding, which would be most of the cost.
            if key := self._by_digest.pop(digest(record.value), None):
                self._tick_off(key)
            else:
                self._judge(await self._bus.decode_own(record, Command))

    def _judge(self, command: Command) -> None:
        """Its bytes are not those of any command that is still expected."""
        if command.step > self._steps.get(command.pool, command.step):
            return  # decided since the journal was read
        key = (command.pool, command.node, command.sequence)
        if key not in self._expected:
            what = "is doubled, or was never decided"
        elif self._expected[key] is not None:
            what = "differs from what was decided"
        else:
            self._tick_off(key)  # another release decided it
            return
        cause = f"command {command.sequence} for {command.node} {what}"
        raise Discrepancy(command.pool, command.step, cause)

    def _tick_off(self, key: CommandKey) -> None:
        pool, node, sequence = key
        del self._expected[key]
        self._first_seen.setdefault((pool, node), sequence)
