"""The production monitor and core, run against a stage in virtual time.

Messages take no time. Each node has a `Watch` of its own, which is ticked only while the node is
silent, so that quiet time costs nothing.
"""

import time
from collections.abc import Callable
from typing import Protocol

from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.core.step import step
from gangline.model.commands import Command
from gangline.model.events import Event, Presence
from gangline.model.journal import Input
from gangline.processors.watch import Watch
from gangline.sim.agenda import MACHINES, Agenda, Entry
from gangline.sim.machine import Machine
from gangline.sim.stage import Stage


class Observer(Protocol):
    def __call__(
        self, inputs: list[Input], events: list[Event], commands: list[Command]
    ) -> None: ...


def decide(state: State, now: int, inputs: list[Input]) -> tuple[list[Event], list[Command]]:
    events = step(state, now, inputs)
    gangs = dict.fromkeys(gangs_to_publish(state, events), state.pool.step)
    return events, issue_commands(state, events, gangs)


class World:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.state = stage, State(Pool(0))
        self.observers: list[Observer] = []
        self.steps = 0
        self.deciding_s = 0.0
        self._watches: dict[str, Watch] = {}
        self._ticks: dict[str, Entry] = {}
        self._unheard: dict[str, None] = {}
        self._reports: list[Input] = []
        self._offset = 0

    @property
    def now(self) -> int:
        return self.stage.agenda.now

    def run(self, until: int | None = None, progress: Callable[[], None] | None = None) -> bool:
        """To `until`, or to when nothing more can happen. Says whether that point was reached."""
        agenda, timers = self.stage.agenda, self.state.timers
        self.settle()
        while True:
            action, timer = agenda.next_time(), timers.next()
            soonest = action if timer is None or (action is not None and action <= timer) else timer
            if soonest is None or (until is not None and soonest > until):
                agenda.now = max(agenda.now, until or 0)
                return soonest is None
            if soonest == action:
                agenda.run_stage()
            agenda.now = max(agenda.now, soonest)
            self.settle(timers_due=soonest != action)
            if progress:
                progress()

    def settle(self, *, timers_due: bool = False) -> None:
        """Pass messages back and forth until there are none."""
        while (inputs := self._gather()) or timers_due:
            timers_due = False
            self.decide(inputs)

    def decide(self, inputs: list[Input]) -> None:
        state, outage = self.state, self.state.pool.outage_since
        began = time.perf_counter()
        events, commands = decide(state, self.now, inputs)
        self.deciding_s += time.perf_counter() - began
        if not events:
            if stuck := state.timers.due(self.now):
                raise RuntimeError(f"the core did nothing about a deadline: {stuck[0]}")
            return
        self.steps += 1
        self.stage.observe(events)
        for observer in self.observers:
            observer(inputs, events, commands)
        for command in commands:
            self.stage.machines[command.node].receive(command)
        if outage is not None and state.pool.outage_since is None:
            for name in self._unheard:
                self._plan_tick(name)

    def _gather(self) -> list[Input]:
        stage, site = self.stage, self.stage.site
        changed, site.changed = site.changed, {}
        for machine in changed.values():
            self._listen(machine)
        for fault in site.faults:
            watch = self._watches[fault.node]
            self._offset += 1
            watch.fault(fault, self._offset, self.now)
            if fault.node not in self._unheard:
                self._hear(stage.machines[fault.node])
            self._tick(fault.node)
        site.faults.clear()
        inputs = [*self._reports, *stage.requests]
        self._reports.clear()
        stage.requests.clear()
        return inputs

    def _listen(self, machine: Machine) -> None:
        name = machine.name
        if name not in self._watches:
            self._watches[name] = Watch([], gap_ms=None)
            self._watches[name].take_over(0, self.now)
            self._hear(machine)
        watch = self._watches[name]
        beat = watch.rows[name].heartbeat
        went_down = not machine.reachable or (beat and beat.boot_id != machine.ledger.boot_id)
        if beat and went_down and name not in self._unheard:
            # It had been repeating its last heartbeat until this moment.
            self._unheard[name] = None
            self._offset += 1
            watch.heartbeat(beat, self._offset, self.now)
            self._plan_tick(name)
        if machine.reachable:
            self._unheard.pop(name, None)
            Agenda.drop(self._ticks.pop(name, None))
            self._hear(machine)

    def _hear(self, machine: Machine) -> None:
        watch = self._watches[machine.name]
        self._offset += 1
        watch.heartbeat(machine.heartbeat(), self._offset, self.now)
        self._collect(watch)

    def _tick(self, name: str) -> None:
        watch = self._watches[name]
        self._offset += 1
        watch.tick(self._offset, self.now)
        self._collect(watch)
        if name in self._unheard:
            self._plan_tick(name)

    def _plan_tick(self, name: str) -> None:
        """Reports of further silence change nothing for a lost node, or during an outage."""
        Agenda.drop(self._ticks.pop(name, None))
        watch, node = self._watches[name], self.state.nodes.get(name)
        row = watch.rows[name]
        settled = self.state.pool.outage_since is not None or (
            node and node.presence is Presence.LOST
        )
        if (due := watch.next_report(row)) is not None and not (row.silent and settled):
            self._ticks[name] = self.stage.agenda.add(due, MACHINES, self._tick, name)

    def _collect(self, watch: Watch) -> None:
        for _, report in watch.outbox:
            self._reports.append(report)
        watch.outbox.clear()
