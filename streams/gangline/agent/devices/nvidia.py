"""NVIDIA's GPUs, through NVML."""

import contextlib
import ctypes
import re
from collections.abc import Callable
from typing import Any

import pynvml as nvml

from gangline.agent.devices.driver import (
    CRITICAL,
    MINOR,
    Chip,
    Driver,
    DriverError,
    Finding,
    Reading,
    bus_address,
)

REMAP_PENDING = Finding("row-remap-pending", "a memory row awaits a reset to be remapped", MINOR)
REMAP_FAILED = Finding("row-remap-failed", "a memory row could not be remapped", CRITICAL)
_NEEDS_RESET = Finding("xid-154-reset", "NVML says that it needs a reset")
_EVENTS_AT_ONCE = 1000


class Nvidia(Driver):
    name = "nvml"
    visibility = ("CUDA_VISIBLE_DEVICES",)
    # The kernel log's code for the same fault, so that the two make one incident.
    missing = Finding("xid-79", "NVML cannot reach it")

    def __init__(self) -> None:
        self._open = False
        self._events: Any = None
        self._watched: dict[int | None, str] = {}

    def read(self) -> list[Reading]:
        try:
            self._connect()
            return [self._read_one(index) for index in range(nvml.nvmlDeviceGetCount())]
        except nvml.NVMLError as error:
            self.release()
            raise DriverError(f"NVML: {error}") from error

    def xids(self) -> list[tuple[str, int]]:
        found: list[tuple[str, int]] = []
        # NVML says that there are no more by timing out. `read` reports its other errors.
        with contextlib.suppress(nvml.NVMLError):
            if self._events is None:
                self._subscribe()
            for _ in range(_EVENTS_AT_ONCE):
                event = nvml.nvmlEventSetWait_v2(self._events, 0)
                if bus_id := self._watched.get(_pointer(event.device)):
                    found.append((bus_id, event.eventData))
        return found

    def release(self) -> None:
        if self._events is not None:
            with contextlib.suppress(nvml.NVMLError):
                nvml.nvmlEventSetFree(self._events)
        if self._open:
            with contextlib.suppress(nvml.NVMLError):
                nvml.nvmlShutdown()
        self._open, self._events, self._watched = False, None, {}

    def _connect(self) -> None:
        if not self._open:
            nvml.nvmlInit()
            self._open = True

    def _subscribe(self) -> None:
        self._connect()
        self._events = nvml.nvmlEventSetCreate()
        for index in range(nvml.nvmlDeviceGetCount()):
            with contextlib.suppress(nvml.NVMLError):
                gpu = nvml.nvmlDeviceGetHandleByIndex(index)
                # Noted now, because a GPU that has just been lost cannot be asked where it is.
                self._watched[_pointer(gpu)] = bus_address(nvml.nvmlDeviceGetPciInfo(gpu).busId)
                nvml.nvmlDeviceRegisterEvents(gpu, nvml.nvmlEventTypeXidCriticalError, self._events)

    def _read_one(self, index: int) -> Reading:
        try:
            return _reading(nvml.nvmlDeviceGetHandleByIndex(index))
        except nvml.NVMLError as error:
            if error.value == nvml.NVML_ERROR_RESET_REQUIRED:
                return Reading(Chip(), [_NEEDS_RESET])
            if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_UNKNOWN):
                return Reading(Chip(), [self.missing])
            return Reading(Chip(), [Finding("device-unreadable", f"NVML: {error}", CRITICAL)])


def _reading(gpu: Any) -> Reading:
    bus_id, uuid = bus_address(nvml.nvmlDeviceGetPciInfo(gpu).busId), nvml.nvmlDeviceGetUUID(gpu)
    memory, minor = (
        _ask(nvml.nvmlDeviceGetMemoryInfo, gpu),
        _ask(nvml.nvmlDeviceGetMinorNumber, gpu),
    )
    chip = Chip(
        bus_id,
        uuid,  # CUDA numbers devices in an order of its own, and skips those that are lost
        short_model(nvml.nvmlDeviceGetName(gpu)),
        bus_id,
        uuid,
        memory.total >> 20 if memory else 0,
        file="" if minor is None else f"/dev/nvidia{minor}",
        kind="nvidia-gpu",
    )
    _, _, pending, failed = _ask(nvml.nvmlDeviceGetRemappedRows, gpu) or (0, 0, False, False)
    use = _ask(nvml.nvmlDeviceGetUtilizationRates, gpu)
    lists = (nvml.nvmlDeviceGetComputeRunningProcesses, nvml.nvmlDeviceGetGraphicsRunningProcesses)
    return Reading(
        chip,
        [REMAP_PENDING] * bool(pending) + [REMAP_FAILED] * bool(failed),
        None if use is None else use.gpu > 0,
        [process.pid for each in lists for process in _ask(each, gpu) or ()],
    )


def _ask(query: Callable[[Any], Any], gpu: Any) -> Any:
    """None for what this model or driver cannot tell. That a GPU is broken is still raised."""
    try:
        return query(gpu)
    except nvml.NVMLError as error:
        if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED):
            raise
        return None


def _pointer(gpu: Any) -> int | None:
    return ctypes.cast(gpu, ctypes.c_void_p).value


def short_model(name: str) -> str:
    """`NVIDIA H100 80GB HBM3` is `h100`, and `NVIDIA GeForce RTX 4090` is `rtx-4090`."""
    words = [
        each
        for each in re.split(r"[\s-]+", name.lower())
        if each not in ("nvidia", "tesla", "geforce")
    ]
    last = next((n for n, word in enumerate(words) if re.search(r"\d", word)), len(words))
    return "-".join(words[: last + 1])
