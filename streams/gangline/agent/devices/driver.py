"""What the agent needs from any vendor's driver."""

import re
import subprocess
import zlib
from pathlib import Path

from msgspec import Struct

MINOR, MAJOR, CRITICAL = 1, 2, 3
_TOOL_TIMEOUT_S = 20


class Finding(Struct, frozen=True):
    """A fault, before it has an id and a node."""

    code: str
    message: str
    severity: int | None = None
    device: int | None = None


class Chip(Struct, frozen=True):
    """What does not change about one device. One that is too broken to say has no `slot`."""

    slot: str = ""  # where it sits, which outlasts the driver's numbering
    handle: str = ""  # what the vendor's runtime and tools call it
    model: str = ""
    bus_id: str = ""
    uuid: str = ""
    memory_mib: int = 0
    board: str = ""
    file: str = ""
    product: str = ""  # the built-in product that it is part of
    address: str = ""  # of its own network port
    super_id: str = ""  # its id within its super pod
    super_pod: str = ""
    kind: str = ""  # as Kubernetes device plugins label a node that has it


class Reading(Struct, frozen=True):
    chip: Chip
    faults: list[Finding] = []
    busy: bool | None = None
    pids: list[int] = []


class DriverError(OSError):
    """The driver as a whole cannot be read."""


class Driver:
    """Every call may block. The defaults suit devices about which nothing can be learnt."""

    name = ""
    visibility: tuple[str, ...] = ("CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")
    missing = Finding("device-missing", "the driver no longer lists it", CRITICAL)

    def read(self) -> list[Reading]:
        raise NotImplementedError

    def xids(self) -> list[tuple[str, int]]:
        """The bus id and number of each Xid since the last call."""
        return []

    def release(self) -> None:
        """Let go of the devices until the next call, since a reset needs them unused."""


class Emulated(Driver):
    name = "emulated"

    def __init__(self, count: int, node: str = "") -> None:
        self._count = count
        self._host = zlib.crc32(node.encode()) % 2**16

    def read(self) -> list[Reading]:
        return [Reading(self._chip(index)) for index in range(self._count)]

    def _chip(self, index: int) -> Chip:
        """With a made-up address and id, so that a rank table can be tried."""
        address = f"10.{self._host >> 8}.{self._host & 255}.{index + 1}"
        super_id = str(self._host << 16 | index)
        return Chip(str(index), str(index), self.name, address=address, super_id=super_id)


class DeviceFiles(Driver):
    """For a host that has devices but not their vendor's tools."""

    name = "device files"

    def __init__(self, folder: Path = Path("/dev")) -> None:
        self._folder = folder

    def read(self) -> list[Reading]:
        for model, prefix in [("nvidia", "nvidia"), ("ascend", "davinci")]:
            files = [
                str(each)
                for each in self._folder.iterdir()
                if re.fullmatch(rf"{prefix}\d+", each.name)
            ]
            if files:
                # Visibility variables number those present from 0, whatever their files say.
                ordered = enumerate(sorted(files, key=lambda file: (len(file), file)))
                return [Reading(Chip(file, str(n), model, file=file)) for n, file in ordered]
        return []


def bus_address(text: str) -> str:
    """One spelling for NVML's `00000000:9B:00.0` and the kernel log's `0000:9b:00`."""
    *domain, bus, device = text.partition(".")[0].lower().split(":")
    return f"{int(domain[0], 16) if domain else 0:04x}:{bus}:{device}"


def output_of(tool: str, *arguments: str) -> str:
    try:
        return subprocess.run(
            [tool, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TOOL_TIMEOUT_S,
        ).stdout  # whatever its status: one sick chip must not hide the table
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DriverError(f"{tool}: {error}") from error
