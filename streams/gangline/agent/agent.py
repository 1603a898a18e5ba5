"""The agent's side of the node protocol: heartbeats out, commands in."""

import asyncio
import contextlib
import logging
import time
import uuid
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from msgspec.structs import replace

from gangline.agent import host
from gangline.agent.devices.inventory import Inventory
from gangline.agent.health.checker import Checker
from gangline.agent.health.checks import CheckOptions, When, build_checks
from gangline.agent.health.device_watch import DeviceWatch
from gangline.agent.health.outbox import Outbox
from gangline.agent.launcher import LaunchOptions
from gangline.agent.ledger import Ledger
from gangline.agent.node import Node
from gangline.agent.repairs import Repairer, RepairOptions
from gangline.agent.sessions.switchboard import Switchboard
from gangline.model.base import Refused
from gangline.model.faults import FaultEvent
from gangline.model.nodes import Heartbeat, Registration
from gangline.wire.bus import Bus, Producer, Unreachable, connect
from gangline.wire.feed import CommandFeed, read_gang
from gangline.wire.readiness import announce_ready
from gangline.wire.settings import Settings
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

SEND_TIMEOUT_S = 10
SAVE_POSITION_S = 60
PRUNE_EVERY_S = 60


class AgentOptions(NamedTuple):
    name: str
    registration: Registration
    folder: Path
    launching: LaunchOptions
    repairs: RepairOptions
    checks: CheckOptions
    status_file: Path | None


class Agent:
    def __init__(self, settings: Settings, options: AgentOptions, inventory: Inventory) -> None:
        self._settings = settings
        folder, offer = options.folder, options.registration
        fresh = Ledger(options.name, host.boot_id(), offer.pool)
        node = self._node = Node(
            folder, options.launching, fresh, offer.heartbeat_ms, inventory, options.status_file
        )
        self._outbox = Outbox(options.name, folder / "faults.json")
        checks = build_checks(options.checks, folder / "ports.json")
        self._checker = Checker(node, self._outbox, checks, options.checks.every_s)
        self._watch = DeviceWatch(node, self._outbox, inventory, folder / "kernel-log.json")
        self._repairer = Repairer(
            node, inventory, self._checker, self._watch, options.repairs, folder / "repair"
        )
        self._switchboard = Switchboard(node, folder)
        self._offer = replace(offer, key_digest=self._switchboard.key_digest)
        self._session = uuid.uuid4().hex
        self._beat: Heartbeat | None = None
        self._work = node.subscribe()
        self._may_connect = asyncio.Event()
        # What was sent while the agent was away may stop what it has yet to start.
        self._caught_up = False
        node.gates.append(lambda _: self._caught_up)

    async def run(self) -> None:
        """Returns when told to shut down. Any other end leaves the replicas running."""
        await until_first_ends(
            self._repairer.run(),  # first, so that nothing looks at devices in mid-reset
            self._check_now_and_then(),
            self._checker.check_before_jobs(),
            self._checker.check_after_jobs(),
            self._watch.follow_xids(),
            self._stay_connected(),
            self._keep_house(),
        )
        log.info("shut down: %s", self._node.ledger.shut_down)

    async def _check_now_and_then(self) -> None:
        # An idle node is checked before it offers itself. A busy one must not fall silent.
        busy = self._node.live() or self._node.ledger.repair
        if busy:
            self._may_connect.set()
        async with self._checker.undisturbed, self._watch.undisturbed:
            await self._watch.poll(patient=bool(busy))
            await self._checker.run(When.PERIODIC if busy else When.RETURN)
        self._may_connect.set()
        await until_first_ends(self._checker.check_periodically(), self._watch.poll_periodically())

    async def _keep_house(self) -> None:
        while True:
            await asyncio.to_thread(self._node.prune_logs)
            await asyncio.sleep(PRUNE_EVERY_S)

    async def _stay_connected(self) -> None:
        await self._may_connect.wait()
        while True:
            try:
                await self._converse()
                return
            except (KafkaError, TimeoutError, Unreachable) as error:
                log.warning("connecting again after: %s", str(error) or type(error).__name__)
                await asyncio.sleep(1)

    async def _converse(self) -> None:
        async with (
            connect(self._settings) as bus,
            bus.producer(enable_idempotence=False, acks="all") as producer,
            bus.consumer() as commands,
        ):
            if (pool := self._offer.pool) >= bus.layout.pools:
                raise Refused(f"there is no pool {pool}: the cluster has {bus.layout.pools}")
            await bus.publish_schemas(producer, Heartbeat, FaultEvent)
            # The place to read from is fixed before the first heartbeat can draw an answer.
            await self._position(feed := CommandFeed(bus, commands, self._node.ledger.node))
            send_fault = partial(self._send, bus, producer, Topic.FAULTS)
            await self._outbox.flush(send_fault)  # what is wrong goes before the offer of work
            await until_first_ends(
                self._send_heartbeats(bus, producer),
                self._outbox.deliver(send_fault),
                self._obey(feed),
                self._fetch_gangs(bus),
                self._switchboard.listen(bus),
            )

    async def _send(
        self, bus: Bus, producer: Producer, topic: Topic, message: Heartbeat | FaultEvent
    ) -> None:
        async with asyncio.timeout(SEND_TIMEOUT_S):
            await bus.send_for_node(producer, topic, message.node, message)

    async def _send_heartbeats(self, bus: Bus, producer: Producer) -> None:
        node, offer = self._node, self._offer
        while True:
            node.changed.clear()
            first = self._beat is None
            beat = self._beat = node.ledger.heartbeat(self._session, offer, self._beat)
            await self._send(bus, producer, Topic.HEARTBEATS, beat)
            if first:
                self._outbox.restate()  # news of a reboot dismisses the faults from before it
            node.renew_leases()
            if not beat.wants_resync:
                announce_ready()
            if beat.leaving:
                node.save()
                return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(node.changed.wait(), offer.heartbeat_ms / 1000)

    async def _position(self, feed: CommandFeed) -> None:
        node = self._node
        if not await feed.open(node.offset):
            node.offset, node.ledger.wants_resync = feed.offset, True
            # The decider answers a session's plea once, and that answer may be among what is gone.
            self._session, self._beat = uuid.uuid4().hex, None
        await self._take_backlog(feed, 0)
        self._caught_up = True
        node.act()

    async def _obey(self, feed: CommandFeed) -> None:
        saved_at = time.monotonic()
        while True:
            news = await self._take_backlog(feed, 10_000)
            if news or time.monotonic() - saved_at > SAVE_POSITION_S:
                self._node.act()
                saved_at = time.monotonic()

    async def _take_backlog(self, feed: CommandFeed, wait_ms: int) -> bool:
        """Enter it in the ledger, and say whether there was any."""
        commands = await feed.backlog(wait_ms)
        for command in commands:
            self._node.ledger.apply(command)
        self._node.offset = feed.offset
        return bool(commands)

    async def _fetch_gangs(self, bus: Bus) -> None:
        """Apart from the rest, since it must not hold up heartbeats or stops."""
        node = self._node
        while True:
            self._work.clear()
            wanted = node.wanted_gangs()
            node.gangs = {offset: node.gangs[offset] for offset in node.gangs if offset in wanted}
            for offset in sorted(wanted - node.gangs.keys()):
                try:
                    node.gangs[offset] = await read_gang(bus, node.ledger.pool, offset)
                except OffsetOutOfRangeError:
                    node.give_up_gang(offset)
                node.act()
            await self._work.wait()
