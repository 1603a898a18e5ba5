"""The parent of one replica. It outlives the agent, so that the exit code is never lost.

It runs as a script in the launch's folder, and imports nothing from Gangline. Standard input
carries the command and environment, which keeps secrets off the disk and out of arguments. Each
line written to the `control` pipe is JSON: an order to stop, or null to renew the replica's lease.
"""

import contextlib
import ctypes
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

CONTROL, PROCESS, EXIT = Path("control"), Path("process.json"), Path("exit.json")
STOP_REASON = Path("stop-reason")
CUT_OFF = "stopped itself when its node was cut off"
_PR_SET_CHILD_SUBREAPER = 36
_COULD_NOT_START = 127


def _record(path: Path, value: object) -> None:
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(value))
    draft.replace(path)


class Keeper:
    def __init__(self, leader: int, control: int, grace_s: float, lease_s: float | None) -> None:
        self._leader, self._control, self._grace_s = leader, control, grace_s
        self._kill_at = math.inf
        # Kept here and not in the agent, so that it also runs out if the agent hangs or dies.
        self._lease_s = math.inf if lease_s is None else lease_s
        self._lease_ends = time.monotonic() + self._lease_s
        self._unread = b""
        self.cut_off = False
        self.exit_code: int | None = None

    def run(self, wakeup: int) -> None:
        """Returns once the replica and every process that it started are gone."""
        while self._reap():
            if self.exit_code is not None or not CONTROL.exists():
                # Leftover children go too, as does a replica that no agent could find again.
                self.stop(self._grace_s)
            elif time.monotonic() >= self._lease_ends:
                self.cut_off = True
                self.stop(0)
            if time.monotonic() >= self._kill_at:
                self._signal(signal.SIGKILL)
            wait = min(max(min(self._kill_at, self._lease_ends) - time.monotonic(), 0.02), 2)
            for ready in select.select([self._control, wakeup], [], [], wait)[0]:
                data = os.read(ready, 4096)
                if ready == self._control:
                    self._obey(data)
                elif signal.SIGTERM in data:
                    self.stop(self._grace_s)

    def _obey(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for order in map(json.loads, lines):
            if order is None:
                self._lease_ends = time.monotonic() + self._lease_s
                continue
            if order["reason"] and not STOP_REASON.exists():
                with contextlib.suppress(OSError):  # a full disk must not prevent the stop
                    STOP_REASON.write_text(order["reason"] + "\n", encoding="utf-8")
                    os.write(2, f"gangline: stopping: {order['reason']}\n".encode())
            self.stop(order["grace_s"])

    def stop(self, grace_s: float) -> None:
        if self._kill_at == math.inf and grace_s > 0:
            self._signal(signal.SIGTERM)
        self._kill_at = min(self._kill_at, time.monotonic() + grace_s)

    def _reap(self) -> bool:
        """Say whether any child is left. Orphans become ours, so that covers every descendant."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._leader:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.exit_code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def _signal(self, number: int) -> None:
        # By descent and not by process group, which a child is free to leave.
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)


def main() -> None:
    control, order = int(sys.argv[1]), json.load(sys.stdin)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    # Written before the start, so that whatever crashes next, the launch never runs twice.
    _record(PROCESS, {"session": os.getpid(), "since": psutil.Process().create_time()})
    try:
        replica = subprocess.Popen(
            order["command"],
            cwd=order["workdir"],
            env=order["env"],
            stdin=subprocess.DEVNULL,
            process_group=0,
        )
    except OSError as error:
        what = "workdir" if error.filename == order["workdir"] else "command"
        message = f"{what} {error.filename}: {error.strerror}"
        print(f"gangline: {message}", flush=True)
        _record(EXIT, {"code": _COULD_NOT_START, "message": message})
        return
    keeper = Keeper(replica.pid, control, order["grace_s"], order["lease_s"])
    keeper.run(wakeup)
    _record(
        EXIT,
        {"code": keeper.exit_code, "message": CUT_OFF * keeper.cut_off, "aborted": keeper.cut_off},
    )


if __name__ == "__main__":
    main()
