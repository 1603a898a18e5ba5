"""Carry out the ledger's repair: once, only on devices that nothing holds, and with an answer.

The command runs under a keeper, like a replica. So it outlives the agent, its time-out holds
without one, and the next agent learns how it ended.
"""

import asyncio
import contextlib
import logging
import os
import time
from pathlib import Path
from typing import NamedTuple

from gangline.agent.devices.driver import MINOR
from gangline.agent.devices.inventory import Inventory
from gangline.agent.devices.nvidia import REMAP_PENDING
from gangline.agent.health.checker import Checker
from gangline.agent.health.checks import When
from gangline.agent.health.device_watch import DeviceWatch
from gangline.agent.keeper import CUT_OFF
from gangline.agent.launching.order import OUTPUT, Order, sendable
from gangline.agent.ledger import Held
from gangline.agent.node import Node
from gangline.agent.runner import KILLED, Replica, last_words
from gangline.agent.storage import load, store
from gangline.model import limits
from gangline.model.commands import Repair
from gangline.model.nodes import RepairResult
from gangline.model.programs import Program

log = logging.getLogger(__name__)

# A driver takes a moment to notice that a process has gone, or that a device is back.
SETTLE_S = 10
_KEEPER_LATE_S = 10
_TERMINATED = 143


class RepairOptions(NamedTuple):
    reset_command: list[str]
    reboot_command: list[str]
    timeout_s: float
    ignored_holders: list[str]


class Repairer:
    def __init__(
        self,
        node: Node,
        inventory: Inventory,
        checker: Checker,
        watch: DeviceWatch,
        options: RepairOptions,
        folder: Path,
    ) -> None:
        self._node, self._inventory, self._options = node, inventory, options
        self._checker, self._watch = checker, watch
        self._command, self._order_file = Replica(folder), folder / "order.json"
        self._current: Repair | None = None
        node.gates.append(self._is_clear_of_repairs)

    async def run(self) -> None:
        node, news = self._node, self._node.subscribe()
        while True:
            while repair := node.ledger.repair:
                self._current = repair
                async with self._checker.undisturbed, self._watch.undisturbed:
                    error = await self._carry_out(repair)
                log.info("repair %s: %s", repair.id, error or "done")
                node.ledger.repaired = RepairResult(
                    repair.id, error and error[: limits.TEXT_LENGTH]
                )
                self._current = None
                if node.ledger.repair == repair:
                    node.ledger.repair = None
                node.act()
            news.clear()
            await news.wait()

    def _is_clear_of_repairs(self, held: Held) -> bool:
        repairs = (self._current, self._node.ledger.repair)
        return not any(repair and _hits(repair, held) for repair in repairs)

    async def _carry_out(self, repair: Repair) -> str | None:
        """Returns what went wrong."""
        options, what = self._options, "reboot" if repair.reboot else "reset"
        command = options.reboot_command if repair.reboot else options.reset_command
        try:
            if self._command.attach() and not await self._command_ends():
                return "an earlier repair command will not end"
            if not (self._command.was_started and load(self._order_file, Repair) == repair):
                if obstacle := await self._obstacle(repair):
                    return obstacle
                if not command:
                    pretend = self._inventory.emulated and not repair.reboot
                    return (
                        await self._verify(repair)
                        if pretend
                        else f"the agent has no --{what}-command"
                    )
                self._start(repair, command)
            if problem := await self._outcome(repair):
                return f"the {what} command {problem}"
        except OSError as error:
            return f"the {what} could not be done: {error}"
        if repair.reboot:
            await asyncio.sleep(options.timeout_s)  # if it works, this agent ends first
            return f"the node is still up {options.timeout_s:g}s after the reboot command"
        return await self._verify(repair)

    async def _obstacle(self, repair: Repair) -> str | None:
        inventory, ignored = self._inventory, self._options.ignored_holders
        if live := [held.launch.id for held in self._node.live() if _hits(repair, held)]:
            return f"replica {live[0]} is still there"
        every = range(len(inventory.chips))
        if not repair.reboot and not (repair.devices and set(repair.devices) <= set(every)):
            return "the node has no such devices"
        devices = every if repair.reboot else repair.devices
        deadline = time.monotonic() + SETTLE_S
        while True:
            try:
                holders = await inventory.holders(devices, ignored)
                await inventory.release()
            except OSError:
                if not repair.reboot:
                    raise
                # A dead driver is what a reboot is for, and open files still show who is there.
                holders = await inventory.holders(devices, ignored, ask_driver=False)
            if not holders:
                return None
            if time.monotonic() >= deadline:
                return f"a device is held by {', '.join(holders)}"
            await asyncio.sleep(1)

    def _start(self, repair: Repair, command: list[str]) -> None:
        chips = self._inventory.select(repair.devices)
        if not repair.reboot:
            if not chips[0].handle:
                raise OSError("the device has never told the driver its name")
            command = [*command, chips[0].handle]
        variables = {
            "GANGLINE_NODE": self._node.ledger.node,
            "GANGLINE_DEVICES": ",".join(map(str, repair.devices)),
            "GANGLINE_BUS_IDS": ",".join(chip.bus_id for chip in chips if chip.bus_id),
        }
        self._command.prepare()
        store(self._order_file, repair)
        program = Program(command, str(Path.cwd()), sendable(os.environ) | variables)
        self._command.start(Order(program, lease_s=self._options.timeout_s))

    async def _command_ends(self) -> bool:
        """Its keeper kills it in time, but a process that is stuck in a driver cannot die."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._command.wait(), self._options.timeout_s + _KEEPER_LATE_S)
            return True
        return False

    async def _outcome(self, repair: Repair) -> str | None:
        if not await self._command_ends():
            return "timed out, and cannot be killed"
        ending = self._command.finish()
        if self._command.is_unswept:
            self._command.kill()
        if ending and ending.aborted:
            timed_out = f"timed out after {self._options.timeout_s:g}s"
            return timed_out if ending.message == CUT_OFF else ending.message
        if not self._command.was_started:
            return "could not be started"
        if repair.reboot and (ending is None or ending.code in (KILLED, _TERMINATED)):
            return None  # a shutdown ends every process, the one that asked for it included
        if ending is None:
            return "was killed, so its result is unknown"
        with (self._command.folder / OUTPUT).open("rb") as output:
            return f"ended with status {ending.code}{last_words(output)}" if ending.code else None

    async def _verify(self, repair: Repair) -> str | None:
        deadline = time.monotonic() + SETTLE_S
        while await self._unfit(repair) and time.monotonic() < deadline:
            await asyncio.sleep(1)
        # Only now, since a device that was still starting would have been reported lost.
        await self._watch.poll()
        problems = await self._unfit(repair) or await self._checker.run(When.RETURN, repair.devices)
        return f"after the reset, {'; '.join(problems)}" if problems else None

    async def _unfit(self, repair: Repair) -> list[str]:
        try:
            readings = await self._inventory.read()
        except OSError as error:
            return [f"the driver cannot be read: {error}"]
        return [
            f"device {fault.device} has {fault.code}"
            for reading in readings
            for fault in reading.faults
            if fault.device in repair.devices
            and (fault.severity != MINOR or fault.code == REMAP_PENDING.code)
        ]


def _hits(repair: Repair, held: Held) -> bool:
    return repair.reboot or not set(repair.devices).isdisjoint(held.launch.devices)
