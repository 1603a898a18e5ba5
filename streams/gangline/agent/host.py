"""What this machine has."""

import os
import re
from pathlib import Path

import psutil

from gangline.model.nodes import Device

EMULATED_LABEL = "gangline.emulated"


def boot_id() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if psutil.LINUX else str(psutil.boot_time())


def cpu_milli() -> int:
    return 1000 * (os.cpu_count() or 1)


def memory_mib() -> int:
    return psutil.virtual_memory().total >> 20


def find_devices(folder: Path = Path("/dev")) -> list[Device]:
    """Visibility variables number the devices that are present from 0, whatever their files say."""
    for model, prefix in [("nvidia", "nvidia"), ("ascend", "davinci")]:
        if files := [each for each in folder.iterdir() if re.fullmatch(rf"{prefix}\d+", each.name)]:
            return [Device(index, model) for index in range(len(files))]
    return []


def emulated_devices(count: int) -> list[Device]:
    return [Device(index, "emulated") for index in range(count)]
