"""Decide for the pools that the deciders' group hands out, and follow the journal of the rest."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from gangline.model.base import Refused
from gangline.model.commands import Command, GangChunk
from gangline.model.housekeeping import DeadLetter, SnapshotChunk
from gangline.model.journal import JournalRecord
from gangline.processors.follower import Follower
from gangline.processors.membership import Claims, Membership
from gangline.processors.pool import Outrun, decide_for
from gangline.processors.store import Store
from gangline.wire.announcing import announce_framing
from gangline.wire.bus import Bus, Unreachable
from gangline.wire.logs import current_pool
from gangline.wire.readiness import announce_ready
from gangline.wire.tasks import until_first_ends

log = logging.getLogger(__name__)

_PASSING = (KafkaError, TimeoutError, Unreachable, Outrun)
RETRY_S, LONGEST_RETRY_S = 0.2, 30


class _Seat:
    """This process's part in one pool: its decider, or a standby with the same state."""

    def __init__(self, bus: Bus, pool: int, store: Store, skip_expired: bool) -> None:
        self._bus, self._skip_expired = bus, skip_expired
        self.pool, self.follower = pool, Follower(bus, pool, store)
        self.warm = asyncio.Event()
        self.held, self._released = asyncio.Event(), asyncio.Event()

    def hold(self, held: bool) -> None:
        (self.held if held else self._released).set()
        (self._released if held else self.held).clear()

    async def run(self, ask_again: Callable[[], None]) -> None:
        current_pool.set(self.pool)
        raised_at, delay_s = None, RETRY_S
        while True:
            try:
                await self._stand_by()
            except _PASSING as error:
                log.warning("pool %d: reading its journal again, after %r", self.pool, error)
                await asyncio.sleep(RETRY_S)
                continue
            wary = raised_at == self.follower.cursor.offset
            try:
                await until_first_ends(
                    decide_for(
                        self._bus, self.follower, skip_expired=self._skip_expired, wary=wary
                    ),
                    self._released.wait(),
                )
            except Exception as error:
                if isinstance(error, _PASSING) and not isinstance(error, MessageSizeTooLargeError):
                    log.warning("pool %d: asking the group again, after %r", self.pool, error)
                elif isinstance(error, Refused):
                    raise
                else:
                    log.exception("pool %d: a step raised; looking for the cause", self.pool)
                    again = raised_at == self.follower.cursor.offset
                    delay_s = min(2 * delay_s, LONGEST_RETRY_S) if again else RETRY_S
                    raised_at = self.follower.cursor.offset
                    await asyncio.sleep(delay_s)
                # Starting a producer without asking the group again could fence our own successor.
                self.hold(False)
                await asyncio.sleep(RETRY_S)
                ask_again()

    async def _stand_by(self) -> None:
        if not self.follower.sound:
            await self.follower.restore(use_snapshot=True)
            self.warm.set()
        if not self.held.is_set():
            log.info("standing by for pool %d", self.pool)
            await until_first_ends(self.follower.keep_warm(), self.held.wait())


async def serve(bus: Bus, folder: Path, *, skip_expired: bool = False) -> None:
    await announce_framing(bus)
    async with bus.producer() as producer:
        kinds = (JournalRecord, Command, GangChunk, DeadLetter, SnapshotChunk)
        await bus.publish_schemas(producer, *kinds)
    seats: list[_Seat] = []

    def claims() -> Claims:
        return {seat.pool: seat.follower.cursor.offset for seat in seats if seat.held.is_set()}

    def assigned(pools: set[int]) -> None:
        for seat in seats:
            seat.hold(seat.pool in pools)
        if not pools:
            announce_ready()

    async def join_when_warm() -> None:
        # A newcomer takes no pool from a working decider until it can go on at once.
        for seat in seats:
            await seat.warm.wait()
        await membership.run()

    membership = Membership(bus, claims, assigned)
    with contextlib.ExitStack() as stores:
        for pool in range(bus.layout.pools):
            store = Store(folder / f"pool-{pool}", keep_finished=False)
            stores.callback(store.close)
            seats.append(_Seat(bus, pool, store, skip_expired))
        await until_first_ends(
            join_when_warm(), *(seat.run(membership.ask_again) for seat in seats)
        )
