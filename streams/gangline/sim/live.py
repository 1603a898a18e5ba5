"""Play a workload against a real cluster over Kafka, as a load generator."""

import asyncio
import contextlib
import getpass
import time
import uuid
from collections import deque
from collections.abc import Callable
from heapq import heappush, heapreplace
from typing import Any, get_args

from msgspec.structs import replace

from gangline.agent.host import EMULATED_LABEL
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.commands import Command
from gangline.model.events import GangPlaced, Presence
from gangline.model.faults import FaultEvent
from gangline.model.nodes import Heartbeat
from gangline.model.programs import Program
from gangline.model.requests import (
    AddReservation,
    JobRequest,
    SetService,
    SubmitJob,
    UpdateReservation,
)
from gangline.model.workload import NO_USER
from gangline.sim.bookings import on_real_clock
from gangline.sim.checker import Checker
from gangline.sim.machine import HEARTBEAT_MS, SIMULATED_LABEL, Machine
from gangline.sim.outcome import Outcome
from gangline.sim.simulation import Witness
from gangline.sim.stage import Costs, Stage
from gangline.wire.bus import Bus, Consumer, Producer, Record
from gangline.wire.codec import encode
from gangline.wire.journal import Cursor, fold
from gangline.wire.journal_reading import events_in
from gangline.wire.topics import Topic
from gangline.wire.wall_clock import now_ms

# So that a simulated node never takes the name of a real one.
PREFIX = "sim-"
POLL_MS = 50
FAREWELL_S = 20


class LiveRun:
    def __init__(self, bus: Bus, producer: Producer, pool: int, speed: float, costs: Costs) -> None:
        self._bus, self._producer, self._pool, self._speed = bus, producer, pool, speed
        self._state, self._cursor, self._checker = State(Pool(pool)), Cursor(), Checker()
        self._stage = Stage(costs, f"sim-{uuid.uuid4().hex[:12]}", pool)
        self._journal = bus.partition(Topic.JOURNAL, pool)
        self._witness: Witness | None = None
        self._origin = 0
        self._commands: deque[Command] = deque()
        self._beats: dict[str, tuple[Heartbeat, bytes]] = {}
        self._rota: list[tuple[float, str]] = []  # a heap of when each node next beats
        self._sent: list[asyncio.Future[object]] = []
        self._whole_steps = self.heartbeats = 0

    async def play(
        self, workload: w.Workload, stopping: asyncio.Event, progress: Callable[[], None]
    ) -> Outcome:
        bus, stage = self._bus, self._stage
        async for record in bus.read(self._journal, 0):
            await self._fold(record)
        self._refuse_real_devices()
        kinds: tuple[Any, ...] = (Heartbeat, FaultEvent, *get_args(JobRequest), SetService)
        await bus.publish_schemas(self._producer, *kinds)
        async with bus.consumer() as consumer:
            numbers = range(bus.layout.node_partitions)
            offsets = await bus.ends(bus.partition(Topic.COMMANDS, n) for n in numbers)
            offsets[self._journal] = self._cursor.offset + 1
            consumer.assign(list(offsets))
            for partition, offset in offsets.items():
                consumer.seek(partition, offset)
            origin, began = now_ms(), time.monotonic()
            self._origin = origin
            witness = Witness(stage, _for_live(workload), self._state, self._checker, origin)
            self._witness, witness.speed = witness, self._speed
            # With no work of its own, it keeps the nodes up for other people's.
            has_work = bool(workload.jobs or workload.applications)
            try:
                while not stopping.is_set():
                    now = round(1000 * self._speed * (time.monotonic() - began))
                    await self._turn(consumer, now)
                    progress()
                    if workload.until_ms is not None and now >= workload.until_ms:
                        break
                    if has_work and not stage.busy and stage.agenda.next_time() is None:
                        break
                outcome = witness.outcome("live", now_ms())
                outcome.summary["heartbeats"] = self.heartbeats
                return outcome
            finally:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._withdraw(consumer), FAREWELL_S)

    def progress(self) -> str:
        nodes, jobs = len(self._stage.machines), len(self._stage.runs)
        return f"{nodes:,} nodes, {self.heartbeats:,} heartbeats sent, {jobs:,} jobs active"

    def _refuse_real_devices(self) -> None:
        for node in self._state.nodes.values():
            offer = node.registration
            real = offer.devices and offer.labels.keys().isdisjoint(
                [EMULATED_LABEL, SIMULATED_LABEL]
            )
            if real and node.presence is not Presence.LEFT:
                raise Refused(
                    f"pool {self._pool} has real devices, on {node.name}, and real jobs would be"
                    " placed on simulated nodes; use a pool or a cluster of their own"
                )

    async def _turn(self, consumer: Consumer, now: int) -> None:
        agenda = self._stage.agenda
        while (due := agenda.next_time()) is not None and due <= now:
            agenda.run_stage()
        agenda.now = now
        await self._send_news()
        await self._send_due_heartbeats()
        if len(self._sent) > 20_000:
            await self._flush()
        due = agenda.next_time()
        wait = POLL_MS if due is None else min(POLL_MS, int((due - now) / self._speed))
        await self._receive(consumer, wait)

    async def _receive(self, consumer: Consumer, wait_ms: int) -> None:
        machines = self._stage.machines
        for partition, records in (await consumer.getmany(timeout_ms=wait_ms)).items():
            for record in records:
                if partition == self._journal:
                    await self._fold(record)
                elif record.key and record.key.decode(errors="replace") in machines:
                    self._commands.append(await self._bus.decode_own(record, Command))
        # A start may show before the journal record that says whose job it is.
        while self._commands and (
            self._commands[0].step <= self._whole_steps or self._commands[0].pool != self._pool
        ):
            command = self._commands.popleft()
            machines[command.node].receive(command)

    async def _fold(self, raw: Record) -> None:
        record = await events_in(self._bus, raw)
        fold(self._state, self._cursor, record, raw.value, raw.offset)
        self._whole_steps = record.step - (not record.last)
        self._stage.observe(record.events)
        if self._witness is None:
            self._checker.observe(record.time, record.events)
            return
        self._witness.observe(record.events)
        for event in record.events:
            if isinstance(event, GangPlaced) and (run := self._stage.runs.get(event.job)):
                ranks = self._state.gangs[event.job].ranks.values()
                run.elsewhere = sum(each.node not in self._stage.machines for each in ranks)

    async def _send_news(self) -> None:
        bus, stage, site = self._bus, self._stage, self._stage.site
        changed, site.changed = site.changed, {}
        for machine in changed.values():
            if machine.name not in self._beats:
                # Spread over one interval, as real nodes are.
                phase = (len(self._rota) % 100 + 1) / 100
                heappush(self._rota, (time.monotonic() + phase * HEARTBEAT_MS / 1000, machine.name))
            await self._beat(machine, machine.heartbeat())
        faults, requests = list(site.faults), list(stage.requests)
        site.faults.clear()
        stage.requests.clear()
        for fault in faults:
            await self._send(Topic.FAULTS, encode(fault), bus.partition_of(fault.node), fault.node)
        for request in requests:
            if isinstance(request, SubmitJob):
                request = self._runnable_anywhere(request)
            elif isinstance(request, AddReservation | UpdateReservation):
                request = replace(
                    request, spec=on_real_clock(request.spec, self._origin, self._speed)
                )
            topic = Topic.JOBS if isinstance(request, JobRequest) else Topic.ADMIN
            await self._send(topic, encode(request), self._pool)

    def _runnable_anywhere(self, request: SubmitJob) -> SubmitJob:
        """A replica may land on a real agent with emulated devices, which wants an account."""
        length = self._stage.run_for(request).job.runs_for_ms
        program = Program(
            ["sleep", f"{2**31 if length is None else length / 1000 / self._speed:.3f}"]
        )
        roles = [replace(role, program=program) for role in request.spec.roles]
        user = getpass.getuser() if request.user == NO_USER else request.user
        return replace(request, user=user, spec=replace(request.spec, roles=roles))

    async def _send_due_heartbeats(self) -> None:
        now, rota = time.monotonic(), self._rota
        while rota and rota[0][0] <= now:
            _, name = heapreplace(rota, (now + HEARTBEAT_MS / 1000, rota[0][1]))
            await self._beat(self._stage.machines[name], self._beats[name][0])

    async def _beat(self, machine: Machine, beat: Heartbeat) -> None:
        name = machine.name
        if name not in self._beats or self._beats[name][0] is not beat:
            self._beats[name] = (beat, encode(beat))
        if machine.reachable or beat.leaving:
            self.heartbeats += 1
            await self._send(
                Topic.HEARTBEATS, self._beats[name][1], self._bus.partition_of(name), name
            )

    async def _send(self, topic: Topic, value: bytes, partition: int, key: str = "") -> None:
        name = self._bus.name(topic)
        self._sent.append(await self._producer.send(name, value, key.encode() or None, partition))

    async def _flush(self) -> None:
        sent, self._sent = self._sent, []
        await asyncio.gather(*sent)

    async def _withdraw(self, consumer: Consumer) -> None:
        """Leave no job, fault or capacity of ours behind."""
        stage, self._witness = self._stage, None
        stage.call_off()
        await self._send_news()
        await self._flush()
        for machine in stage.machines.values():
            beat = machine.heartbeat()
            await self._beat(
                machine, replace(beat, counter=beat.counter + 1, replicas=[], leaving=True)
            )
        await self._flush()
        stage.machines.clear()
        self._commands.clear()
        while stage.busy:
            await self._receive(consumer, POLL_MS)
            await self._send_news()


def _for_live(workload: w.Workload) -> w.Workload:
    """The cluster's policy, and what it makes of an outage, are its operator's."""

    def renamed(what: w.Happening) -> w.Happening:
        if isinstance(what, w.Join):
            return replace(what, node=replace(what.node, name=PREFIX + what.node.name))
        if isinstance(what, w.NodeHappening):
            return replace(what, node=PREFIX + what.node)
        if isinstance(what, w.Reserve | w.Rebook):
            nodes = [PREFIX + name for name in what.spec.maintenance]
            return replace(what, spec=replace(what.spec, maintenance=nodes))
        return what

    kept = [h for h in workload.happenings if not isinstance(h, w.PolicyChange | w.Confirmation)]
    ignored = workload.policy or len(kept) < len(workload.happenings)
    return replace(
        workload,
        nodes=[replace(node, name=PREFIX + node.name) for node in workload.nodes],
        happenings=list(map(renamed, kept)),
        policy=None,
        notes=workload.notes + ["the cluster's own policy was left in force"] * bool(ignored),
    )
