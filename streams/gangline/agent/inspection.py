"""What an agent would find on this host. Nothing is written, and no cluster is needed."""

import os
from typing import Any

from msgspec import structs

from gangline.agent.devices.driver import Reading
from gangline.agent.devices.inventory import Inventory
from gangline.agent.devices.nvidia import Nvidia
from gangline.agent.health.checks import DEVICES, CheckOptions, When, build_checks
from gangline.agent.health.kernel_log import KMSG
from gangline.model.nodes import Registration


async def inspect_host(
    inventory: Inventory, offer: Registration, options: CheckOptions
) -> dict[str, Any]:
    problems: dict[str, str | None] = {DEVICES: None}
    try:
        readings = await inventory.read()
    except OSError as error:
        readings, problems[DEVICES] = [Reading(chip) for chip in inventory.chips], str(error)
    for check in build_checks(options, None):
        problems[check.name] = await check.run({"GANGLINE_CHECK": When.PERIODIC.value})
    return {
        "driver": inventory.driver.name,
        "xids_from": _xid_source() if isinstance(inventory.driver, Nvidia) else None,
        "cpu_milli": offer.cpu_milli,
        "memory_mib": offer.memory_mib,
        "labels": offer.labels,
        "devices": [
            {"index": index}
            | structs.asdict(each.chip)
            | {
                "busy": each.busy,
                "pids": each.pids,
                "faults": [fault.code for fault in each.faults],
            }
            for index, each in enumerate(readings)
        ],
        "checks": [{"name": name, "problem": problem} for name, problem in problems.items()],
    }


def _xid_source() -> str:
    try:
        os.close(os.open(KMSG, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return Nvidia.name
    return str(KMSG)
