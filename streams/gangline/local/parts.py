"""The record of a home's running processes, which `status` reads and `down` acts on."""

import contextlib
import sys
from collections.abc import Iterable

import msgspec
import psutil

from gangline.local.home import Home, write_private

SUPERVISOR, BROKER = "supervisor", "broker"
GANGLINE = [sys.executable, "-P", "-m", "gangline"]
_FILE = "parts.json"


class Part(msgspec.Struct):
    name: str
    pid: int
    # Since boot, so that setting the clock does not change it. It tells a reused pid from ours.
    started: float
    state: str

    @classmethod
    def of(cls, name: str, pid: int, state: str) -> "Part":
        return cls(name, pid, _started(psutil.Process(pid)), state)

    def process(self) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(_started(process) - self.started) < 1.5 and is_alive(process):
                return process
        return None


def _started(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def record_parts(home: Home, parts: Iterable[Part]) -> None:
    write_private(home.path / _FILE, msgspec.json.encode(list(parts)).decode())


def recorded_parts(home: Home) -> list[Part]:
    try:
        return msgspec.json.decode((home.path / _FILE).read_bytes(), type=list[Part])
    except (FileNotFoundError, NotADirectoryError):
        return []


def already_up(home: Home) -> str:
    advice = "run `gangline down`, or set another GANGLINE_HOME"
    return f"a cluster is already up in {home.path}: {advice}"


def supervisor_of(home: Home) -> Part | None:
    parts = recorded_parts(home)
    return next((part for part in parts if part.name == SUPERVISOR and part.process()), None)
