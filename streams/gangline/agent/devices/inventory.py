"""A node's devices, under indexes that stay the same when one of them is lost."""

import asyncio
import contextlib
import itertools
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gangline.agent.devices.ascend import Ascend
from gangline.agent.devices.ascend_links import Link
from gangline.agent.devices.driver import Chip, DeviceFiles, Driver, Emulated, Reading
from gangline.agent.devices.holders import holders
from gangline.agent.devices.nvidia import Nvidia
from gangline.agent.host import boot_id
from gangline.agent.storage import load, try_to_store
from gangline.agent.worker import Worker
from gangline.model.policy import SUPER_POD
from gangline.model.products import PRODUCT_LABEL

DRIVER_TIMEOUT_S = 60
KIND_LABEL = "accelerator"


class _Roster(Struct):
    driver: str
    boot_id: str
    chips: list[Chip]


class Inventory:
    """Its calls raise OSError if the driver fails or hangs."""

    def __init__(self, driver: Driver, chips: list[Chip]) -> None:
        self.driver, self.chips = driver, chips
        self.emulated = isinstance(driver, Emulated)
        self._worker = Worker(DRIVER_TIMEOUT_S)

    async def read(self) -> list[Reading]:
        """One for each of `chips`, in order."""
        seated = _seat(self.chips, await self._worker.call(self.driver.read))
        for index, chip in enumerate(self.chips):
            if not chip.slot and index in seated:  # it was broken when the agent started
                self.chips[index] = seated[index].chip
        return [
            replace(
                reading, chip=chip, faults=[replace(each, device=index) for each in reading.faults]
            )
            for index, chip in enumerate(self.chips)
            for reading in [seated.get(index) or Reading(chip, [self.driver.missing])]
        ]

    async def xids(self) -> list[tuple[str, int]]:
        return await self._worker.call(self.driver.xids)

    async def release(self) -> None:
        await self._worker.call(self.driver.release)

    async def holders(
        self, devices: Collection[int], ignored: Collection[str], *, ask_driver: bool = True
    ) -> list[str]:
        readings = await self.read() if ask_driver else []
        listed = [pid for n, each in enumerate(readings) if n in devices for pid in each.pids]
        files = {chip.file for chip in self.select(devices) if chip.file}
        return await asyncio.to_thread(holders, files, listed, ignored)

    def select(self, devices: Collection[int]) -> list[Chip]:
        return [self.chips[index] for index in devices if index < len(self.chips)]

    def labels(self) -> dict[str, str]:
        """What the devices say of their node. A lost one says nothing, so any other will do."""
        said = (
            {PRODUCT_LABEL: chip.product, KIND_LABEL: chip.kind, SUPER_POD: chip.super_pod}
            for chip in reversed(self.chips)
        )
        return {label: value for each in said for label, value in each.items() if value}

    def index_at(self, bus_id: str) -> int | None:
        return next((n for n, chip in enumerate(self.chips) if chip.bus_id == bus_id), None)

    def variables(self, devices: Collection[int]) -> dict[str, str]:
        """What makes the vendor's runtime see these devices and no others."""
        handles = ",".join(chip.handle for chip in self.select(devices))
        return dict.fromkeys(self.driver.visibility, handles)


def emulate(count: int, node: str = "") -> Inventory:
    driver = Emulated(count, node)
    return Inventory(driver, [reading.chip for reading in driver.read()])


async def discover(roster_file: Path | None) -> Inventory:
    """The roster remembers the devices, so that one which is gone is missed and not forgotten."""
    roster = load(roster_file, _Roster)
    for driver in (Nvidia(), Ascend()):
        if roster and roster.driver != driver.name:
            continue
        worker, readings = Worker(DRIVER_TIMEOUT_S), []
        with contextlib.suppress(OSError):
            readings = await worker.call(driver.read)
            await worker.call(driver.release)
        if readings or roster:
            chips = _enrol(roster, readings)
            if roster_file:
                try_to_store(roster_file, _Roster(driver.name, boot_id(), chips))
            return Inventory(driver, chips)
    files = DeviceFiles()
    return Inventory(files, [reading.chip for reading in files.read()])


def _enrol(roster: _Roster | None, readings: list[Reading]) -> list[Chip]:
    chips = dict(enumerate(roster.chips if roster else []))
    rebooted = roster is None or roster.boot_id != boot_id()
    for index, reading in _seat(list(chips.values()), readings).items():
        # Until a reboot, the runtime goes on using the numbers that it gave out.
        if index not in chips or (reading.chip.slot and (rebooted or not chips[index].slot)):
            chips[index] = reading.chip
        else:  # an operator may set these at any time
            links = {name: getattr(reading.chip, name) for name in Link._fields}
            chips[index] = replace(chips[index], **{k: v for k, v in links.items() if v})
    return [chips[index] for index in sorted(chips)]


def _seat(chips: list[Chip], readings: list[Reading]) -> dict[int, Reading]:
    """Each at the index that its slot had. The rest fill the gaps in order, and then go last."""
    known = {chip.slot: index for index, chip in enumerate(chips) if chip.slot}
    seated = {known[each.chip.slot]: each for each in readings if each.chip.slot in known}
    gaps = (index for index in itertools.count() if index not in seated)
    others = [each for each in readings if each.chip.slot not in known]
    return seated | dict(zip(gaps, others, strict=False))
