"""Which processes have a device open."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

import psutil


def holders(files: Collection[str], listed: Collection[int], ignored: Collection[str]) -> list[str]:
    """Those that the driver has `listed`, and those with one of `files` open, but not the agent."""
    pids = {*listed, *(pid for pid in psutil.pids() if files and _has_open(pid, files))}
    named = {pid: _name(pid) for pid in sorted(pids - {os.getpid()})}
    return [f"{name} ({pid})" for pid, name in named.items() if name not in ignored]


def _has_open(pid: int, files: Collection[str]) -> bool:
    # psutil lists only regular files, and would touch each of them, even on a hung mount.
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if str(descriptor.readlink()) in files:
                    return True
    return False


def _name(pid: int) -> str:
    try:
        return psutil.Process(pid).name()
    except psutil.Error:
        return "a process"  # perhaps of another container, so it still counts
