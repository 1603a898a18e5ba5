"""A simulated node whose agent reads a partition, keeps its ledger on disk, and can die."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from gangline.agent.keeper import CUT_OFF
from gangline.agent.ledger import Held, Ledger
from gangline.model.commands import Command
from gangline.model.faults import fault_key
from gangline.model.nodes import Heartbeat
from gangline.model.units import HOUR
from gangline.model.workload import Fault, SimNode
from gangline.sim.machine import Machine, Site
from gangline.sim.runs import Process
from gangline.sim.torture.delivery import Link, Network, Partition, Reader
from gangline.sim.torture.truth import Truth

_LEDGER = msgspec.msgpack.Decoder(Ledger)
# An agent gives up on a send after this long, and the broker may yet take what it gave up on.
SEND_TIMEOUT_MS = 10_000


class Moment(StrEnum):
    """When an agent dies, counted from its next command."""

    APPLIED = "before it saves its ledger"
    SAVED = "before it acts"
    ACTED = "before it reports"


class Death(NamedTuple):
    moment: Moment
    lasts_ms: int
    loses_ledger: bool


class Agent(Machine):
    def __init__(
        self,
        site: Site,
        node: SimNode,
        network: Network,
        truth: Truth,
        heartbeats: Partition,
        commands: Partition,
        stir: Callable[[], None],
    ) -> None:
        self._network, self._truth, self._stir = network, truth, stir
        self._heartbeats, self._commands = heartbeats, commands
        self._link, self.reader = Link(network), Reader(network, self._fetch)
        self._clock_offset = network.rng.choice([0, 0, HOUR, 2 * HOUR])
        self.death: Death | None = None
        self._dead = False
        self._landed: Heartbeat | None = None
        # What the folders of its launches hold, and outlives a ledger.
        self._ended: dict[str, Held] = {}
        self._slow: dict[str, int] = {}
        self._last_repair = ""
        self._onset: str | None = None
        super().__init__(site, node)
        self._obey()

    def send_heartbeat(self) -> None:
        if not self.reachable:
            return
        beat, network = self.heartbeat(), self._network
        self._link.send(self._land, beat)
        if network.chance(network.roughness / 4):
            late = network.rng.randrange(SEND_TIMEOUT_MS)
            network.after(late, self._land_late, beat)

    def repeat_heartbeat(self) -> None:
        """At once, for one that has been sending the same all along."""
        if self._landed:
            self._land(self._landed)

    def go_down(self, *, reboot: bool) -> None:
        self._stir()
        super().go_down(reboot=reboot)

    def suffer(self, fault: Fault) -> None:
        self._onset = None if fault.silent else fault_key(fault.device, fault.code)
        super().suffer(fault)
        self._onset = None

    def die(self, lasts_ms: int, loses_ledger: bool) -> None:
        if not self._dead:
            what = " and its ledger is lost" if loses_ledger else ""
            self._truth.note(self.name, f"its agent dies for {lasts_ms} ms{what}")
            self._dead = True
            self._link.cut()
            self.go_down(reboot=False)
            self._network.after(lasts_ms, self._restart, loses_ledger)

    def _land(self, beat: Heartbeat) -> None:
        self._landed = beat
        self._truth.heard(self.name)
        self._heartbeats.append(beat)

    def _land_late(self, beat: Heartbeat) -> None:
        if self._network.up:
            self._stir()
            self._truth.note(self.name, f"heartbeat {beat.session}/{beat.counter} arrives again")
            self._truth.heard(self.name)
            self._heartbeats.append(beat)

    def _boot(self) -> None:
        super()._boot()
        self._truth.booted(self.name, self.ledger.boot_id)
        self._offset: int | None = None
        self._saved: tuple[bytes, int | None] | None = None

    def _begin_session(self) -> None:
        self._session, self._beat = self._site.fresh_id(), None
        self._truth.note(self.name, f"begins session {self._session}")

    def _save(self) -> None:
        self._saved = msgspec.msgpack.encode(self.ledger), self._offset

    def _restart(self, loses_ledger: bool) -> None:
        before, self._dead = self.ledger, False
        self._begin_session()
        if self._saved and not loses_ledger:
            self.ledger, self._offset = _LEDGER.decode(self._saved[0]), self._saved[1]
        else:
            self.ledger, self._offset = Ledger(self.name, before.boot_id, before.pool), None
            self.ledger.held = {launch: replace(held) for launch, held in self._ended.items()}
        ledger = self.ledger
        if ledger.repair and ledger.repair.id == self._last_repair:
            ledger.repair, ledger.repaired = None, before.repaired
        for launch, process in self._processes.items():
            old = process.held
            process.held = ledger.held.setdefault(launch, Held(old.start, old.launch, old.status))
            process.held.started()
            if old.abort_reason == CUT_OFF:
                process.held.abort(CUT_OFF)
        for launch, held in ledger.held.items():
            held.status = self._ended.get(launch, held).status
        self.come_back(reboot=False)

    def _fetch(self) -> None:
        if self.reachable:
            self._obey()

    def _obey(self) -> None:
        ledger, commands = self.ledger, self._commands
        if self._offset is None or self._offset < commands.first:
            self._offset, ledger.wants_resync = commands.end, True
            self._begin_session()
        backlog: list[Command] = [each.message for each in commands.records[self._offset :]]
        self._offset = commands.end
        ours = [command for command in backlog if command.node == self.name]
        for command in ours:
            self._truth.note(self.name, command)
            ledger.apply(command)
        death = self.death if ours else None
        if death and death.moment is Moment.APPLIED:
            self.send_heartbeat()
        else:
            self._save()
            if not (death and death.moment is Moment.SAVED):
                self._last_repair = ledger.repair.id if ledger.repair else self._last_repair
                super()._obey()
        if death:
            self.death = None
            self.die(death.lasts_ms, death.loses_ledger)

    def _reconcile(self) -> None:
        for launch, process in self._processes.items():
            held = process.held
            if held.stop_grace_ms is not None and held.abort_reason != CUT_OFF:
                self._truth.stopping(self.name, launch)
        super()._reconcile()

    def _launch(self, held: Held) -> None:
        launch, network = held.launch.id, self._network
        if launch not in self._slow:
            wait = network.rng.choice([2000, 15_000]) if network.chance(0.1) else 0
            self._slow[launch] = network.agenda.now + wait
            if wait:
                network.after(wait, self._reconcile_if_alive)
        if self._dead or network.agenda.now < self._slow[launch]:
            return
        super()._launch(held)
        if process := self._processes.get(launch):
            self._truth.launched(self.name, process)
        else:
            self._save()
            self._truth.exited(self.name, held.status, own_error=True)

    def _reconcile_if_alive(self) -> None:
        if not (self._dead or self._power_cuts):
            self._reconcile()

    def _check_devices(self, process: Process) -> None:
        was_ending = process.ending
        super()._check_devices(process)
        if process.ending and not was_ending:
            self._truth.struck(self.name, process.held.launch.id, self._onset)

    def _exited(self, process: Process, code: int) -> None:
        super()._exited(process, code)
        held = process.held
        held.ended(code, at=self._network.agenda.now + self._clock_offset)
        self._ended[held.launch.id] = Held(held.start, held.launch, held.status)
        self._truth.exited(self.name, held.status, own_error=bool(code) and not process.ending)
