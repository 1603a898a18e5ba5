"""A program's place in the cluster as a node: heartbeats go out, and orders come in."""

import asyncio
import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from aiokafka.errors import KafkaError, OffsetOutOfRangeError, TopicAuthorizationFailedError

from gangline.agent import host
from gangline.agent.ledger import STARTING, Held, Ledger
from gangline.agent.storage import store
from gangline.client.link import Link, checked
from gangline.client.orders import Order, Orders, Saved
from gangline.local.home import read_record
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.nodes import Heartbeat, Registration, RepairResult
from gangline.wire.bus import Unreachable
from gangline.wire.feed import CommandFeed, read_gang
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import Topic
from gangline.wire.wall_clock import now_ms

log = logging.getLogger(__name__)

FAREWELL_S = 10


class Node:
    """Get one from `Cluster.join`. Any thread may call its methods."""

    def __init__(self, link: Link, name: str, offer: Registration, state: Path | None) -> None:
        self.name, self._link, self._state = name, link, state
        self._session, self._offer = uuid.uuid4().hex, self._checked(offer)
        if offer.pool >= link.bus.layout.pools:
            raise Refused(f"there is no pool {offer.pool}: the cluster has {link.bus.layout.pools}")
        self._saved = _restore(name, offer.pool, state)
        self._ledger, self._orders = self._saved.ledger, Orders(self._saved)
        self._lock = threading.Condition()
        self._beat: Heartbeat | None = None
        self._changed, self._gangs_wanted = asyncio.Event(), asyncio.Event()
        self._heard = False
        self._save()
        self._running = link.start(self._stay_connected())
        self._running.add_done_callback(lambda _: self._wake())
        with self._lock:
            self._lock.wait_for(lambda: self._running.done() or self._heard)
        self._raise_failure()

    def orders(self) -> Iterator[Order]:
        """Each as it comes. It ends once the node has left."""
        while order := self.next_order():
            yield order

    def next_order(self, timeout: float | None = None) -> Order | None:
        """None after so many seconds, or once the node has left."""
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._lock:
            while not self._running.done():
                if order := self._orders.take():
                    self._save()
                    return order
                if not self._lock.wait(deadline and deadline - time.monotonic()):
                    return None
        self._raise_failure()
        return None

    @property
    def launches(self) -> list[str]:
        """The ids of those that the program was told to start, and has not reported as ended."""
        with self._lock:
            return sorted(self._saved.given)

    @property
    def shut_down(self) -> str | None:
        """Why the node is leaving or has left, if it is."""
        return self._ledger.shut_down

    def started(self, launch: str) -> None:
        with self._changing():
            if (held := self._live(launch)) and held.status.state is STARTING:
                held.started()

    def exited(self, launch: str, code: int = 0, message: str = "") -> None:
        """Any code but 0 is the job's error, unless it was told to stop."""
        with self._changing():
            if held := self._live(launch):
                at = now_ms() if held.stop_grace_ms is None else 0
                held.ended(int(code), message, at=at)

    def aborted(self, launch: str, reason: str) -> None:
        """It ended for the node's own reasons, which costs its job no retry."""
        with self._changing():
            if held := self._live(launch):
                held.gone(reason)

    def repaired(self, repair: str, error: str | None = None) -> None:
        with self._changing():
            if self._ledger.repair and self._ledger.repair.id == repair:
                result = RepairResult(repair, error and error[: limits.TEXT_LENGTH])
                self._ledger.repair, self._ledger.repaired = None, result

    def offer(self, registration: Registration) -> None:
        """Change what the node has, as when a device vanishes."""
        if registration.pool != self._offer.pool:
            raise Refused("to change its pool, a node must leave and join again")
        with self._changing():
            self._offer = self._checked(registration)

    def leave(self) -> None:
        """Say that the node and its replicas are gone, so that their jobs move at once."""
        with self._changing():
            self._ledger.shut_down = self._ledger.shut_down or "its program left"
            for held in self._ledger.held.values():
                if not held.status.ended:
                    held.gone("was stopped when its node left")
        with self._lock:
            self._lock.wait_for(self._running.done, FAREWELL_S)
        self._running.cancel()

    def close(self) -> None:
        """With a state file, fall silent and expect to be back. Without one, leave."""
        if self._state is None:
            self.leave()
        self._running.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _checked(self, offer: Registration) -> Registration:
        return checked(Heartbeat(self.name, "boot", "session", 0, offer)).registration

    def _live(self, launch: str) -> Held | None:
        """A report that comes twice, or too late, changes nothing."""
        held = self._ledger.held.get(launch)
        return held if held and not held.status.ended else None

    def _raise_failure(self) -> None:
        if self._running.done() and not self._running.cancelled():
            self._running.result()

    def _wake(self) -> None:
        with self._lock:
            self._lock.notify_all()

    def _save(self) -> None:
        if self._state:
            try:
                store(self._state, self._saved)
            except OSError as error:
                raise Refused(f"cannot write {self._state}: {error.strerror}") from error

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            self._orders.settle()
            self._save()
            self._lock.notify_all()
        if not self._link.loop.is_closed():
            self._link.loop.call_soon_threadsafe(self._changed.set)
            self._link.loop.call_soon_threadsafe(self._gangs_wanted.set)

    async def _stay_connected(self) -> None:
        while True:
            try:
                async with self._link.bus.consumer() as consumer:
                    feed = CommandFeed(self._link.bus, consumer, self.name)
                    # The place to read from is fixed before a heartbeat can draw an answer.
                    if not await feed.open(self._saved.offset):
                        # A session's plea is answered once, and that answer may be gone.
                        self._ledger.wants_resync, self._session = True, uuid.uuid4().hex
                    await self._take_backlog(feed, 0)
                    return await until_first_ends(
                        self._send_heartbeats(), self._obey(feed), self._fetch_gangs()
                    )
            except (KafkaError, TimeoutError, Unreachable) as error:
                if not self._heard or isinstance(error, TopicAuthorizationFailedError):
                    raise
                log.warning("%s connects again after: %r", self.name, error)
                await asyncio.sleep(1)

    async def _obey(self, feed: CommandFeed) -> None:
        while True:
            await self._take_backlog(feed, 10_000)

    async def _take_backlog(self, feed: CommandFeed, wait_ms: int) -> None:
        if commands := await feed.backlog(wait_ms):
            with self._changing():
                for command in commands:
                    self._ledger.apply(command)
                self._saved.offset = feed.offset
        self._saved.offset = feed.offset

    async def _send_heartbeats(self) -> None:
        while True:
            self._changed.clear()
            with self._lock:
                beat = self._beat = self._ledger.heartbeat(self._session, self._offer, self._beat)
            await self._link.send(Topic.HEARTBEATS, beat)
            if not self._heard:
                self._heard = True
                self._wake()
            if beat.leaving:
                return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), self._offer.heartbeat_ms / 1000)

    async def _fetch_gangs(self) -> None:
        while True:
            self._gangs_wanted.clear()
            with self._lock:
                wanted = self._orders.wanted_gangs()
            for offset in sorted(wanted):
                try:
                    members = await read_gang(self._link.bus, self._ledger.pool, offset)
                except OffsetOutOfRangeError:
                    members = None
                with self._changing():
                    self._orders.gangs[offset] = members
            await self._gangs_wanted.wait()


def _restore(name: str, pool: int, state: Path | None) -> Saved:
    """A program that remembers nothing has no replicas, which is what a new boot id says."""
    saved = read_record(state, Saved) if state else None
    if saved and saved.ledger.node != name:
        raise Refused(f"{state} is the state of node {saved.ledger.node}, not of {name}")
    boot = host.boot_id()
    if saved and saved.ledger.boot_id.startswith(boot) and not saved.ledger.may_leave:
        if saved.ledger.pool != pool:
            raise Refused(f"{name} must leave pool {saved.ledger.pool} before it joins another")
        return saved
    return Saved(Ledger(name, f"{boot}/{uuid.uuid4().hex[:12]}", pool))
