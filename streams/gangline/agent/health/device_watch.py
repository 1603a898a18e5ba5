"""Turn what the driver and the kernel say about devices into faults."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path

from gangline.agent.devices.driver import Finding
from gangline.agent.devices.inventory import Inventory
from gangline.agent.devices.nvidia import Nvidia
from gangline.agent.health.checker import failure
from gangline.agent.health.checks import DEVICES
from gangline.agent.health.kernel_log import KMSG, KernelLog
from gangline.agent.health.outbox import Outbox
from gangline.agent.health.xids import LOST, Xid
from gangline.agent.node import Node

log = logging.getLogger(__name__)

POLL_S = 10
XID_POLL_S = 0.25
# A repair dismisses the faults that it finds, so those that outlast it must be told again.
RESTATE_S = 60
FAILED_READS_ALLOWED = 2


class DeviceWatch:
    def __init__(
        self, node: Node, outbox: Outbox, inventory: Inventory, position_file: Path
    ) -> None:
        self._node, self._outbox, self._inventory = node, outbox, inventory
        self._position_file = position_file
        # A repair holds this, since devices vanish for a while as they are reset.
        self.undisturbed = asyncio.Lock()
        self._failed_reads = 0
        self._restate_at = 0.0

    async def poll(self, *, patient: bool = False) -> list[Finding]:
        """All that is wrong now. If `patient`, a driver may fail a few times before it counts."""
        known = self._outbox.ongoing.get(DEVICES, [])
        try:
            readings = await self._inventory.read()
        except OSError as error:
            self._failed_reads += 1
            if patient and self._failed_reads <= FAILED_READS_ALLOWED:
                return known
            # No news of a device is not news of its recovery.
            findings = [each for each in known if each.device is not None]
            findings += failure(DEVICES, f"the driver cannot be read: {error}")
        else:
            self._failed_reads = 0
            findings = [fault for reading in readings for fault in reading.faults]
            self._node.report_use([reading.busy for reading in readings])
        if findings != known or time.monotonic() >= self._restate_at:
            self._restate_at = time.monotonic() + RESTATE_S
            self._outbox.settle(DEVICES, findings)
        return findings

    async def poll_periodically(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            async with self.undisturbed:
                await self.poll(patient=True)

    async def follow_xids(self) -> None:
        """From one source only, so that none counts twice. The log says more, and keeps history."""
        if not isinstance(self._inventory.driver, Nvidia):
            await asyncio.Event().wait()
        try:
            kernel = KernelLog(KMSG, self._position_file, self._node.ledger.boot_id)
            with contextlib.closing(kernel):
                while True:
                    await asyncio.sleep(0 if kernel.read(self._report) else XID_POLL_S)
        except OSError as error:
            log.warning("taking Xids from NVML, which has no SXids: %s", error)
        while True:
            async with self.undisturbed:
                with contextlib.suppress(OSError):  # `poll` reports a driver that hangs
                    for bus_id, number in await self._inventory.xids():
                        self._report(None, Xid(f"xid-{number}", bus_id, None, "reported by NVML"))
            await asyncio.sleep(XID_POLL_S)

    def _report(self, identity: str | None, xid: Xid) -> None:
        device = self._inventory.index_at(xid.bus_id) if xid.bus_id else None
        # A GPU that NVML never listed is someone else's, unless that is because it is lost.
        if device is not None or xid.bus_id is None or xid.code == LOST:
            self._outbox.happened(Finding(xid.code, xid.message, xid.severity, device), identity)
