"""The agent's side of the node protocol: heartbeats out, commands in."""

import asyncio
import contextlib
import logging
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import httpx
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from gangline.agent import host
from gangline.agent.ledger import Ledger
from gangline.agent.logs import send_log
from gangline.agent.node import Node
from gangline.model.base import Refused
from gangline.model.commands import Command, GangChunk, Member, Reset, Start
from gangline.model.faults import FaultEvent, FaultKind
from gangline.model.housekeeping import LogRequest
from gangline.model.nodes import Heartbeat, Registration
from gangline.wire.bus import Bus, Consumer, Producer, Unreachable, connect
from gangline.wire.codec import Unreadable
from gangline.wire.readiness import announce_ready
from gangline.wire.settings import Settings
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

SEND_TIMEOUT_S = 10
RESET_TIMEOUT_S = 300
SAVE_POSITION_S = 60


class AgentOptions(NamedTuple):
    name: str
    registration: Registration
    folder: Path
    secrets: Path
    # The device's index is appended. Without one, only emulated devices can be reset.
    reset_command: list[str]


class Agent:
    def __init__(self, settings: Settings, options: AgentOptions) -> None:
        self._settings, self._options = settings, options
        fresh = Ledger(options.name, host.boot_id(), options.registration.pool)
        self._node = Node(options.folder, options.secrets, fresh, options.registration.heartbeat_ms)
        self._session = uuid.uuid4().hex
        self._beat: Heartbeat | None = None
        self._work = asyncio.Event()

    async def run(self) -> None:
        """Returns when told to shut down. Any other end leaves the replicas running."""
        await until_first_ends(self._stay_connected(), self._keep_house())
        log.info("shut down: %s", self._node.ledger.shut_down)

    async def _keep_house(self) -> None:
        while True:
            self._node.prune_logs()
            await asyncio.sleep(3600)

    async def _stay_connected(self) -> None:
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
            if (pool := self._options.registration.pool) >= bus.layout.pools:
                raise Refused(f"there is no pool {pool}: the cluster has {bus.layout.pools}")
            await bus.publish_schemas(producer, Heartbeat, FaultEvent)
            # The place to read from is fixed before the first heartbeat can draw an answer.
            await self._position(bus, commands)
            await until_first_ends(
                self._send_heartbeats(bus, producer),
                self._obey(bus, commands),
                self._do_slow_work(bus, producer),
                self._serve_logs(bus),
            )

    async def _send_heartbeats(self, bus: Bus, producer: Producer) -> None:
        node, offer = self._node, self._options.registration
        while True:
            node.changed.clear()
            beat = self._beat = node.ledger.heartbeat(self._session, offer, self._beat)
            async with asyncio.timeout(SEND_TIMEOUT_S):
                await bus.send_for_node(producer, Topic.HEARTBEATS, beat.node, beat)
            node.renew_leases()
            if not beat.wants_resync:
                announce_ready()
            if beat.leaving:
                node.save()
                return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(node.changed.wait(), offer.heartbeat_ms / 1000)

    async def _position(self, bus: Bus, commands: Consumer) -> None:
        node = self._node
        partition = bus.partition(Topic.COMMANDS, bus.partition_of(node.ledger.node))
        first, end = await bus.beginning(partition), (await bus.ends([partition]))[partition]
        if node.offset is None or not first <= node.offset <= end:
            node.offset, node.ledger.wants_resync = end, True
        commands.assign([partition])
        commands.seek(partition, node.offset)
        while node.offset < end:
            await self._read_commands(bus, commands, 100)
        self._act()

    async def _obey(self, bus: Bus, commands: Consumer) -> None:
        (partition,) = commands.assignment()
        node, saved_at = self._node, time.monotonic()
        while True:
            news = await self._read_commands(bus, commands, 10_000)
            while (node.offset or 0) < (commands.last_stable_offset(partition) or 0):
                news |= await self._read_commands(bus, commands, 100)
            if news or time.monotonic() - saved_at > SAVE_POSITION_S:
                self._act()
                saved_at = time.monotonic()

    async def _read_commands(self, bus: Bus, commands: Consumer, timeout_ms: int) -> bool:
        """Enter one fetch in the ledger, and say whether any of it was for this node."""
        (partition,) = commands.assignment()
        key = self._node.ledger.node.encode()
        fetched = (await commands.getmany(timeout_ms=timeout_ms)).get(partition, ())
        ours = [record for record in fetched if record.key == key]
        for record in ours:
            self._node.ledger.apply(await bus.decode_own(record, Command))
        self._node.offset = await commands.position(partition)
        return bool(ours)

    def _act(self) -> None:
        self._node.save()  # on disk before anything is done about it
        self._node.reconcile()
        self._node.changed.set()
        self._work.set()

    async def _do_slow_work(self, bus: Bus, producer: Producer) -> None:
        """What must not hold up heartbeats or stops."""
        node = self._node
        while True:
            self._work.clear()
            for held in node.unstarted():
                if (offset := held.start.gang_offset) is not None and offset not in node.gangs:
                    try:
                        node.gangs = {offset: await self._read_gang(bus, held.start)}
                    except OffsetOutOfRangeError:
                        held.gone("could not start, because its gang's members have expired")
                    self._act()
            if node.ledger.resets:
                reset = node.ledger.resets.pop(0)
                self._act()  # struck off first: a crash must not reset a device twice
                if await self._reset(reset):
                    for code in reset.codes:
                        name = node.ledger.node
                        event = FaultEvent(
                            uuid.uuid4().hex, name, reset.device, code, FaultKind.RECOVER
                        )
                        await bus.send_for_node(producer, Topic.FAULTS, name, event)
            await self._work.wait()

    async def _read_gang(self, bus: Bus, start: Start) -> list[Member]:
        """A commit does not show on all partitions at once, so this may have to wait."""
        partition = bus.partition(Topic.GANGS, self._node.ledger.pool)
        members: list[Member] = []
        async with bus.consumer() as consumer:
            consumer.assign([partition])
            consumer.seek(partition, start.gang_offset)
            while True:
                chunk = await bus.decode_own(await consumer.getone(), GangChunk)
                members += chunk.members
                if chunk.last:
                    return members

    async def _reset(self, reset: Reset) -> bool:
        options = self._options
        live = [held for held in self._node.ledger.held.values() if not held.status.ended]
        if any(reset.device in held.launch.devices for held in live):
            log.error("not resetting device %d, which a replica holds", reset.device)
            return False
        if not options.reset_command:
            if host.EMULATED_LABEL in options.registration.labels:
                return True
            log.error("cannot reset device %d: the agent has no --reset-command", reset.device)
            return False
        try:
            process = await asyncio.create_subprocess_exec(
                *options.reset_command, str(reset.device)
            )
        except OSError as error:
            log.error("cannot run the reset command: %s", error)
            return False
        try:
            status = await asyncio.wait_for(process.wait(), RESET_TIMEOUT_S)
        except TimeoutError:
            process.kill()
            status = await process.wait()
        log.info("the reset of device %d ended with status %d", reset.device, status)
        return status == 0

    async def _serve_logs(self, bus: Bus) -> None:
        name = self._node.ledger.node
        async with (
            bus.consumer(auto_offset_reset="latest") as requests,
            httpx.AsyncClient(trust_env=False, verify=self._settings.ssl_context() or True) as http,
        ):
            requests.assign([bus.partition(Topic.LOG_REQUESTS, bus.partition_of(name))])
            async for record in requests:
                if record.key == name.encode():
                    with contextlib.suppress(Unreadable):
                        request = await bus.decode(record.value, LogRequest)
                        await send_log(http, self._node.launches, request)
