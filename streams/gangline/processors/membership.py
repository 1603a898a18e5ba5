"""A place in the deciders' consumer group, which says who should decide for which pool.

The group only spreads the work. What keeps two deciders apart is the fence in `pool`.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from aiokafka import ConsumerRebalanceListener
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from aiokafka.errors import KafkaError

from gangline.wire.bus import Bus, Unreachable
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

# A process whose main thread has been stuck this long, as on a dead disk, gives up its pools.
STALL_S = 60
POLL_MS = 100

Claims = dict[int, int]  # for each pool that a member decides for, the offset of its last commit


def spread(pools: int, members: Mapping[str, Claims]) -> dict[str, list[int]]:
    """Evenly, moving as few as can be. Of two that claim a pool, the one behind was replaced."""
    held: dict[str, list[int]] = {member: [] for member in sorted(members)}
    free = []
    for pool in range(pools):
        if claims := [(each[pool], member) for member, each in members.items() if pool in each]:
            held[max(claims)[1]].append(pool)
        else:
            free.append(pool)
    for pool in free:
        min(held.values(), key=len).append(pool)
    while len(most := max(held.values(), key=len)) > len(least := min(held.values(), key=len)) + 1:
        least.append(most.pop())
    return held


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Kept up by a thread, so that a long step does not look like a death.

    Otherwise the successor would be dismissed for the same step, and neither would ever commit it.
    """

    name = "gangline"  # aiokafka takes this object as the group's assignor too

    def __init__(
        self, bus: Bus, claims: Callable[[], Claims], assigned: Callable[[set[int]], None]
    ) -> None:
        self._bus, self._claims, self._assigned = bus, claims, assigned
        self._topic = bus.name(Topic.ADMIN)
        self._main = asyncio.get_running_loop()
        self._main_seen = time.monotonic()
        self._asking, self._leaving = threading.Event(), threading.Event()

    async def run(self) -> None:
        """When cancelled it leaves the group, so that nobody waits for a time-out."""
        thread = asyncio.create_task(asyncio.to_thread(asyncio.run, self._stay()))
        try:
            while not thread.done():
                self._main_seen = time.monotonic()
                await asyncio.wait([thread], timeout=1)
        finally:
            self._leaving.set()
            await thread

    def ask_again(self) -> None:
        """Another call of `assigned` follows."""
        self._asking.set()

    async def _stay(self) -> None:
        joining = asyncio.create_task(self._join_for_ever())
        while not (self._leaving.is_set() or joining.done()):
            await asyncio.wait([joining], timeout=POLL_MS / 1000)
        joining.cancel()
        await asyncio.wait([joining])
        if not joining.cancelled():
            joining.result()

    async def _join_for_ever(self) -> None:
        while True:
            try:
                if not self._stalled():
                    await self._join()
            except (KafkaError, TimeoutError, Unreachable) as error:
                log.warning("joining the group again, after %r", error)
            await asyncio.sleep(0.2)

    async def _join(self) -> None:
        timeout = self._bus.settings.group_timeout_ms
        async with self._bus.consumer(
            group_id=f"{self._bus.settings.cluster}.decider",
            session_timeout_ms=timeout,
            heartbeat_interval_ms=timeout // 12,  # a standby learns of a vacancy only by these
            partition_assignment_strategy=[self],
            auto_offset_reset="latest",
        ) as self._member:
            self._asking.set()
            while not self._stalled():
                if self._asking.is_set():
                    self._asking.clear()
                    self._member.subscribe([self._topic], listener=self)
                await self._member.getmany(timeout_ms=POLL_MS)  # paused: this only raises errors

    def _stalled(self) -> bool:
        return time.monotonic() - self._main_seen > STALL_S

    def on_partitions_revoked(self, revoked: Any) -> None:
        """Deciding goes on through a rebalance, since most pools stay where they are."""

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._member.pause(*assigned)
        self._main.call_soon_threadsafe(self._assigned, {each.partition for each in assigned})

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), msgspec.json.encode(self._claims()))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        claims = {
            member: msgspec.json.decode(each.user_data, type=Claims)
            for member, each in members.items()
        }
        return {
            member: ConsumerProtocolMemberAssignment(0, [(self._topic, pools)], b"")
            for member, pools in spread(self._bus.layout.pools, claims).items()
        }

    def on_assignment(self, assignment: Any) -> None:
        """`on_partitions_assigned` is told the same."""
