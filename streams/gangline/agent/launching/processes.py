"""Which of a replica's processes a signal should reach."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import psutil

from gangline.agent.launching import apptainer, docker
from gangline.agent.launching.order import Order

# Told to stop, torchrun gives its workers only this long.
TORCHRUN_PATIENCE_S = 30
_OF_A_WORKER, _DATA_LOADER = "TORCHELASTIC_RUN_ID", "pt_data_worker"


def descendants() -> list[psutil.Process]:
    # By descent and not by process group, which a child is free to leave.
    return psutil.Process().children(recursive=True)


def send(number: int, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def variable(process: psutil.Process, name: str) -> str | None:
    with contextlib.suppress(psutil.Error):
        return process.environ().get(name)
    return None


class Processes:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._init: psutil.Process | None = None

    def own(self) -> list[psutil.Process]:
        """The job's, parents first, without those of a container engine once it has started."""
        everyone = descendants()
        if self._order.traces.container:
            return self._in_container() or everyone
        if self._order.program.container:
            inside: dict[int, psutil.Process] = {}
            for each in everyone:
                if _parent(each) in inside or variable(each, apptainer.INSIDE):
                    inside[each.pid] = each
            return list(inside.values()) or everyone
        return everyone

    def _in_container(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error, ValueError):
            if not self._init:
                pid = int(docker.inspect(self._order.traces, "Pid", self._order.agent_env))
                self._init = psutil.Process(pid) if pid else None
            return self._init.children(recursive=True) if self._init else []
        return []


def without_torchrun(processes: list[psutil.Process]) -> list[psutil.Process]:
    """It ends by itself once its workers have."""
    workers = {each.pid: _parent(each) for each in processes if variable(each, _OF_A_WORKER)}
    launchers = set(workers.values()) - workers.keys()
    return [each for each in processes if each.pid not in launchers]


def listeners(processes: list[psutil.Process], number: int) -> list[psutil.Process]:
    """Those that would take a warning as one. It would kill a shell, and a checkpoint with it."""
    found = []
    for process in without_torchrun(processes):
        with contextlib.suppress(OSError, psutil.Error):
            # A loader only has the handlers of the trainer that it was forked from.
            if _handles(process, number) and process.name() != _DATA_LOADER:
                found.append(process)
    return found


def _handles(process: psutil.Process, number: int) -> bool:
    for line in Path(f"/proc/{process.pid}/status").read_bytes().splitlines():
        if line.startswith(b"SigCgt:"):
            return bool(int(line.split()[1], 16) >> (number - 1) & 1)
    return False


def _parent(process: psutil.Process) -> int | None:
    with contextlib.suppress(psutil.Error):
        return process.ppid()
    return None
