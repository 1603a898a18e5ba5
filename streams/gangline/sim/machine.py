"""A simulated node. Its ledger is the real agent's; only its processes and hardware are not."""

from collections.abc import Callable

from gangline.agent.keeper import CUT_OFF
from gangline.agent.ledger import STARTING, Held, Ledger
from gangline.core.health.verdicts import base_level
from gangline.model.commands import Command, Repair, Start
from gangline.model.faults import FaultEvent, FaultKind, FaultTally, canonical_code, fault_key
from gangline.model.levels import EVICTS, FaultTables
from gangline.model.nodes import Device, Heartbeat, Registration, RepairResult
from gangline.model.shapes import WHOLE
from gangline.model.workload import Fault, SimNode
from gangline.sim.agenda import MACHINES, REPORTS, Agenda
from gangline.sim.runs import COULD_NOT_START, ERROR, KILLED, TERMINATED, Process, Run

HEARTBEAT_MS = 5000
SIMULATED_LABEL = "gangline.simulated"
RESET_MS = 10_000
REBOOT_MS = 120_000


class Site:
    """What the machines of one simulation share, and where they leave what they send."""

    def __init__(self, agenda: Agenda, run_of: Callable[[Start], Run], tag: str, pool: int) -> None:
        self.agenda, self.run_of, self.tag, self.pool = agenda, run_of, tag, pool
        self.changed: dict[str, Machine] = {}
        self.faults: list[FaultEvent] = []
        self.collisions: list[tuple[int, str]] = []
        self.tables = FaultTables()
        self._serial = 0

    def kills(self, fault: Fault) -> bool:
        if fault.kills is not None:
            return fault.kills
        code = canonical_code(fault.code)
        tally = FaultTally(fault.device, code, 1, 0, True, 0, 0, severity=fault.severity)
        return code not in self.tables.links and base_level(self.tables, tally) in EVICTS

    def fresh_id(self) -> str:
        self._serial += 1
        return f"{self.tag}-{self._serial}"


class Machine:
    def __init__(self, site: Site, node: SimNode) -> None:
        self._site, self.name = site, node.name
        self._processes: dict[str, Process] = {}
        self._faults: dict[str, Fault] = {}
        self._deadly: dict[str, int | None] = {}
        self._backlog: list[Command] = []
        self._cuts = self._power_cuts = 0
        self._cut_since = 0
        self._boot()
        # Its first boot has missed nothing, unless a live cluster knows the name from before.
        self.ledger.wants_resync = False
        self.equip(node)

    @property
    def reachable(self) -> bool:
        return not (self._cuts or self._power_cuts)

    def equip(self, node: SimNode) -> None:
        self._offer = Registration(
            node.address or node.name,
            node.cpu_milli,
            node.memory_mib,
            [
                Device(index, node.model, node.npu_cores, node.board)
                for index in range(node.devices)
            ],
            node.labels | {SIMULATED_LABEL: "true"},
            self._site.pool,
            HEARTBEAT_MS,
            resources=node.resources,
            dedicated=node.dedicated,
            queues=node.queues,
            production_only=node.production_only,
            can_reset=node.can_reset,
            can_reboot=node.can_reboot,
        )
        self._site.changed[self.name] = self

    def heartbeat(self) -> Heartbeat:
        self._beat: Heartbeat | None = self.ledger.heartbeat(self._session, self._offer, self._beat)
        return self._beat

    def receive(self, command: Command) -> None:
        self._backlog.append(command)
        if self.reachable:
            self._obey()

    def go_down(self, *, reboot: bool) -> None:
        now = self._site.agenda.now
        if self.reachable:
            self._cut_since = now
        self._site.changed[self.name] = self
        if reboot:
            self._power_cuts += 1
            processes, self._processes = self._processes, {}
            for process in processes.values():
                process.alive = False
                process.run.broke(process)
            return
        self._cuts += 1
        for held in self.ledger.held.values():
            if held.start.cut_off_ms is not None:
                self._site.agenda.add(now + held.start.cut_off_ms, MACHINES, self._notice_cut)

    def come_back(self, *, reboot: bool) -> None:
        if reboot:
            self._power_cuts -= 1
            self._boot()
        else:
            self._cuts -= 1
        if self.reachable:
            self._obey()

    def suffer(self, fault: Fault) -> None:
        key = fault_key(fault.device, fault.code)
        if not fault.clear:
            self._faults[key] = fault
            if self._site.kills(fault):
                self._deadly[key] = fault.device
                for process in list(self._processes.values()):
                    self._check_devices(process)
        begun = self._faults.get(key, fault)
        if fault.clear or fault.once:
            self._faults.pop(key, None)
            self._deadly.pop(key, None)
        if not begun.silent:
            self._report(fault)

    def _report(self, fault: Fault) -> None:
        site, kind = self._site, FaultKind.ONCE if fault.once else FaultKind.OCCUR
        kind = FaultKind.RECOVER if fault.clear else kind
        event = FaultEvent(
            site.fresh_id(), self.name, fault.device, fault.code, kind, severity=fault.severity
        )
        site.agenda.add(site.agenda.now, REPORTS, site.faults.append, event)

    def recoveries(self) -> list[FaultEvent]:
        return [
            FaultEvent(self._site.fresh_id(), self.name, each.device, each.code, FaultKind.RECOVER)
            for each in self._faults.values()
        ]

    def _boot(self) -> None:
        self._session, self._beat = self._site.fresh_id(), None
        self.ledger = Ledger(self.name, self._session, self._site.pool)

    def _obey(self) -> None:
        ledger = self.ledger
        for command in self._backlog:
            ledger.apply(command)
        self._backlog.clear()
        self._reconcile()
        if repair := ledger.repair:
            ledger.repair, agenda = None, self._site.agenda
            if repair.reboot:
                self.go_down(reboot=True)
            done = agenda.now + (REBOOT_MS if repair.reboot else RESET_MS)
            agenda.add(done, MACHINES, self._repaired, repair)

    def _repaired(self, repair: Repair) -> None:
        """Only a fault that `heals` is cured."""
        error = None
        for fault in list(self._faults.values()):
            if fault.silent or not (repair.reboot or fault.device in repair.devices):
                continue
            if fault.heals:
                self.suffer(Fault(0, self.name, fault.device, fault.code, clear=True))
            elif repair.reboot:
                self._report(fault)  # it shows again as the node comes up
            elif fault.device == repair.devices[0]:
                error = f"{fault.code} is still there"
        if repair.reboot:
            self.come_back(reboot=True)
        else:
            self.ledger.repaired = RepairResult(repair.id, error)
            self._site.changed[self.name] = self

    def _reconcile(self) -> None:
        self._site.changed[self.name] = self
        for launch, held in self.ledger.held.items():
            if held.stop_grace_ms is None:
                if held.status.state is STARTING:
                    self._launch(held)
            elif process := self._processes.get(launch):
                if held.warn_ms and not process.ending:
                    process.run.progress.save(self._site.agenda.now)
                code = TERMINATED if held.stop_grace_ms else KILLED
                heeded = held.warn_ms and process.run.job.spec.warning_ms
                process.run.stop(process, 0 if heeded else code)
            else:
                held.skip_if_unstarted()

    def _launch(self, held: Held) -> None:
        run = self._site.run_of(held.start)
        if run.job.fails_to_start:
            held.ended(COULD_NOT_START, "its node refused to start it")
            return
        for device in held.launch.devices:
            others = [
                each.held for each in self._processes.values() if device in each.held.launch.devices
            ]
            if others and sum(each.start.share for each in [held, *others]) > WHOLE:
                what = f"{held.launch.id} ran on a device of {self.name} that had no room for it"
                self._site.collisions.append((self._site.agenda.now, what))
        process = self._processes[held.launch.id] = Process(run, held, self._exited)
        held.started()
        run.launched(process)
        if self._deadly:
            self._check_devices(process)

    def _check_devices(self, process: Process) -> None:
        devices = process.held.launch.devices
        if any(device is None or device in devices for device in self._deadly.values()):
            process.run.broke(process)
            process.run.stop(process, ERROR)

    def _exited(self, process: Process, code: int) -> None:
        del self._processes[process.held.launch.id]
        process.held.ended(code)
        self._site.changed[self.name] = self

    def _notice_cut(self) -> None:
        if self._cuts and not self._power_cuts:
            for held in self.ledger.held.values():
                if (
                    lease := held.start.cut_off_ms
                ) and self._site.agenda.now - self._cut_since >= lease:
                    held.abort(CUT_OFF)
            self._reconcile()
