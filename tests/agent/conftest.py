"""Stand-ins for the hardware. None of these tests has seen a real device."""

import ctypes
import os
from types import SimpleNamespace

import pynvml
import pytest

from gangline.agent import repairs
from gangline.agent.devices import nvidia
from gangline.agent.health import checks, device_watch
from tests.agent.host import Host


class FakeNvml:
    """Four GPUs. Its errors and constants are those of the real binding."""

    def __init__(self):
        self.gpus = [
            SimpleNamespace(
                bus=bus, uuid=f"GPU-{bus}", lost=False, rows=(0, 0, 0, 0), use=0, pids=[]
            )
            for bus in ("1B", "3C", "9B", "DA")
        ]
        self.users, self.events, self.broken = 0, [], False

    def __getattr__(self, name):
        real = getattr(pynvml, name)  # so that a misspelt name fails
        return self._functions()[name] if name.startswith("nvml") and callable(real) else real

    def _functions(self):
        def of_gpu(answer):
            def query(handle, *_):
                gpu = self.gpus[handle.value - 1]
                code = (
                    pynvml.NVML_ERROR_GPU_IS_LOST if gpu.lost else pynvml.NVML_ERROR_NOT_SUPPORTED
                )
                if gpu.lost or (value := answer(gpu)) is None:
                    raise pynvml.NVMLError(code)
                return value

            return query

        return {
            "nvmlInit": lambda: setattr(self, "users", self.users + 1),
            "nvmlShutdown": lambda: setattr(self, "users", self.users - 1),
            "nvmlDeviceGetCount": self._count,
            "nvmlDeviceGetHandleByIndex": lambda index: ctypes.c_void_p(index + 1),
            "nvmlDeviceGetPciInfo": of_gpu(
                lambda gpu: SimpleNamespace(busId=f"00000000:{gpu.bus}:00.0")
            ),
            "nvmlDeviceGetUUID": of_gpu(lambda gpu: gpu.uuid),
            "nvmlDeviceGetName": of_gpu(lambda _: "NVIDIA H100 80GB HBM3"),
            "nvmlDeviceGetMemoryInfo": of_gpu(lambda _: SimpleNamespace(total=80 << 30)),
            "nvmlDeviceGetMinorNumber": of_gpu(lambda gpu: int(gpu.bus, 16)),
            "nvmlDeviceGetRemappedRows": of_gpu(lambda gpu: gpu.rows),
            "nvmlDeviceGetUtilizationRates": of_gpu(lambda gpu: SimpleNamespace(gpu=gpu.use)),
            "nvmlDeviceGetComputeRunningProcesses": of_gpu(
                lambda gpu: [SimpleNamespace(pid=pid) for pid in gpu.pids]
            ),
            "nvmlDeviceGetGraphicsRunningProcesses": of_gpu(lambda _: None),
            "nvmlDeviceRegisterEvents": of_gpu(lambda _: True),
            "nvmlEventSetCreate": object,
            "nvmlEventSetFree": lambda _: None,
            "nvmlEventSetWait_v2": self._next_event,
        }

    def _count(self):
        if self.broken:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        return len(self.gpus)

    def _next_event(self, *_):
        if not self.events:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT)
        index, number = self.events.pop(0)
        return SimpleNamespace(device=ctypes.c_void_p(index + 1), eventData=number)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "INFINIBAND", tmp_path / "infiniband")
    monkeypatch.setattr(device_watch, "KMSG", tmp_path / "kmsg")
    monkeypatch.setattr(repairs, "SETTLE_S", 0.5)
    return Host(tmp_path)


@pytest.fixture
def nvml(monkeypatch):
    monkeypatch.setattr(nvidia, "nvml", fake := FakeNvml())
    return fake


@pytest.fixture
def npu_smi(tmp_path, monkeypatch, nvml):
    """The file that the tool prints for `info`."""
    nvml.broken, table, tool = True, tmp_path / "table", tmp_path / "npu-smi"
    tool.write_text(
        f'#!/bin/sh\nif [ "$3" = board ]; then echo "\tBoard ID   : 0x3C"; else cat {table}; fi\n'
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return table
