"""Hold a replica to its CPU, memory and devices, with either version of cgroups."""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from gangline.agent.launching import device_filter
from gangline.agent.launching.order import Hardware

log = logging.getLogger(__name__)

ROOT = Path("/sys/fs/cgroup")
_PERIOD_US, _LEAST_QUOTA_US = 100_000, 1000
_MEMBERS = "cgroup.procs"
_OOM_COUNTERS = ("memory.oom_control", "memory.events")


class Limits:
    def __init__(self, name: str, hardware: Hardware, forbidden: list[str]) -> None:
        """`forbidden` are the files of the devices that the replica was not given."""
        self._hardware, self._forbidden = hardware, list(_numbers(forbidden))
        self._unified = (ROOT / "cgroup.controllers").exists()
        asked = {"cpu": hardware.cpu_milli, "memory": hardware.memory_mib}
        wanted = [kind for kind, some in (asked | {"devices": self._forbidden}).items() if some]
        self.folders = {kind: self._parent(kind) / name for kind in wanted}

    def _parent(self, kind: str) -> Path:
        if self._unified:
            # Version 2 allows no limits beneath a group that has processes, as the agent's does.
            return ROOT / "gangline"
        with contextlib.suppress(OSError):
            for line in Path("/proc/self/cgroup").read_text().splitlines():
                _, kinds, own = line.split(":", 2)
                if kind in kinds.split(",") and (folder := ROOT / kind / own[1:]).is_dir():
                    return folder
        return ROOT / kind

    def impose(self) -> list[str]:
        """Returns the kinds that hold. A node that allows none still runs its replicas."""
        held = []
        for kind, folder in self.folders.items():
            try:
                (self._impose_v2 if self._unified else self._impose_v1)(kind, folder)
                held.append(kind)
            except OSError as error:
                log.warning("%s is not held to its %s: %s", folder.name, kind, error)
        return held

    @property
    def _quota_us(self) -> int:
        return max(self._hardware.cpu_milli * _PERIOD_US // 1000, _LEAST_QUOTA_US)

    def _impose_v1(self, kind: str, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if kind == "cpu":
            (folder / "cpu.cfs_period_us").write_text(str(_PERIOD_US))
            (folder / "cpu.cfs_quota_us").write_text(str(self._quota_us))
        elif kind == "memory":
            (folder / "memory.limit_in_bytes").write_text(f"{self._hardware.memory_mib}M")
            if (with_swap := folder / "memory.memsw.limit_in_bytes").exists():
                with_swap.write_text(f"{self._hardware.memory_mib}M")
        else:
            for major, minor in self._forbidden:
                (folder / "devices.deny").write_text(f"c {major}:{minor} rwm")

    def _impose_v2(self, kind: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if kind == "devices":
            device_filter.forbid(folder, self._forbidden)
            return
        for above in (ROOT, folder.parent):
            (above / "cgroup.subtree_control").write_text(f"+{kind}")
        if kind == "cpu":
            (folder / "cpu.max").write_text(f"{self._quota_us} {_PERIOD_US}")
        else:
            (folder / "memory.max").write_text(f"{self._hardware.memory_mib}M")
            if (swap := folder / "memory.swap.max").exists():
                swap.write_text("0")


def _numbers(files: list[str]) -> Iterator[tuple[int, int]]:
    for file in files:
        with contextlib.suppress(OSError):  # a lost device has none
            number = Path(file).stat().st_rdev
            yield os.major(number), os.minor(number)


def join(folders: list[str]) -> None:
    for folder in folders:
        if (members := Path(folder, _MEMBERS)).exists():
            members.write_text(str(os.getpid()))


def ran_out_of_memory(folders: list[str]) -> bool:
    files = [Path(each, name) for each in folders for name in _OOM_COUNTERS]
    lines = [line for file in files if file.exists() for line in file.read_text().splitlines()]
    return any(line.startswith("oom_kill ") and line != "oom_kill 0" for line in lines)


def remove(folders: list[str]) -> bool:
    """With whatever still runs in them. Say whether they are gone."""
    deadline = time.monotonic() + 2
    for folder in map(Path, folders):
        while folder.exists() and time.monotonic() < deadline:
            try:
                # 0 stands for a process that we cannot see.
                for pid in set((folder / _MEMBERS).read_text().split()) - {"0"}:
                    os.kill(int(pid), signal.SIGKILL)
                folder.rmdir()
            except OSError:
                time.sleep(0.02)
    return not any(map(os.path.exists, folders))
