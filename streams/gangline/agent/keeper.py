"""The parent of one replica. It outlives the agent, so that the exit code is never lost.

It runs as a script in the launch's folder, and imports nothing from Gangline. Standard input
carries the command and environment, which keeps secrets off the disk and out of arguments. Each
line written to the `control` pipe is JSON: an order to stop, word of whether the replica's devices
are busy, or null to renew its lease.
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
from typing import NamedTuple

import psutil

CONTROL, PROCESS, EXIT = Path("control"), Path("process.json"), Path("exit.json")
STOP_REASON, PROGRESS, OUTPUT = Path("stop-reason"), Path("progress"), Path("output.log")
HUNG = 124
CUT_OFF = "stopped itself when its node was cut off"
_PR_SET_CHILD_SUBREAPER = 36
_COULD_NOT_START = 127
# How long word of the devices' use stands. The agent sends it more often, if it can tell.
_USE_KNOWN_S = 30


def _record(path: Path, value: object) -> None:
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(value))
    draft.replace(path)


def _descendants() -> list[psutil.Process]:
    # By descent and not by process group, which a child is free to leave.
    return psutil.Process().children(recursive=True)


def _explain_stop(reason: str) -> None:
    if reason and not STOP_REASON.exists():
        with contextlib.suppress(OSError):  # a full disk must not prevent the stop
            STOP_REASON.write_text(reason + "\n", encoding="utf-8")
            os.write(2, f"gangline: stopping: {reason}\n".encode())


def _listens(process: psutil.Process, number: int) -> bool:
    """Whether it has a handler for the signal."""
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_bytes().splitlines():
            if line.startswith(b"SigCgt:"):
                return bool(int(line.split()[1], 16) >> (number - 1) & 1)
    return False


class HangRule(NamedTuple):
    after_s: float
    by_progress: bool
    real_devices: bool


class HangWatch:
    def __init__(self, rule: HangRule) -> None:
        self._rule = rule
        self._alive_at = time.monotonic()
        self._told_at = -math.inf
        self._written: tuple[int, int] | None = None
        self._cpu_s = 0.0

    def note_use(self, busy: bool) -> None:
        self._told_at = time.monotonic()
        if busy and not self._rule.by_progress:
            self._alive_at = self._told_at

    def verdict(self) -> str:
        """In what way the replica is hung, if it is."""
        rule, now = self._rule, time.monotonic()
        with contextlib.suppress(OSError):
            stat = (PROGRESS if rule.by_progress else OUTPUT).stat()
            if (written := (stat.st_mtime_ns, stat.st_size)) != self._written:
                self._written, self._alive_at = written, now
        quiet_until, lack = now, "no progress" if rule.by_progress else "no output"
        if rule.real_devices and not rule.by_progress:
            if now - self._told_at < _USE_KNOWN_S:
                # They may have become busy since they were last seen idle.
                quiet_until, lack = self._told_at, "no output and idle devices"
            else:
                lack = "no output and no use of the CPU"
                if self._used_cpu():
                    self._alive_at = now
        hung = quiet_until - self._alive_at >= rule.after_s
        return f"hung: {lack} for {rule.after_s:g}s" if hung else ""

    def _used_cpu(self) -> bool:
        before, self._cpu_s = self._cpu_s, 0.0
        for process in _descendants():
            with contextlib.suppress(psutil.Error):
                self._cpu_s += sum(process.cpu_times()[:4])  # its ended children's too
        return self._cpu_s != before


class Keeper:
    def __init__(
        self,
        leader: int,
        control: int,
        grace_s: float,
        lease_s: float | None,
        hang: HangRule | None,
    ) -> None:
        self._leader, self._control, self._grace_s = leader, control, grace_s
        self._hang = hang and HangWatch(hang)
        self._look_every_s = min(2, hang.after_s / 4) if hang else 2
        # After a warning: when the stop itself begins, and with what grace.
        self._stop_at, self._grace_after_warning_s = math.inf, math.inf
        self._kill_at = math.inf
        # Kept here and not in the agent, so that it also runs out if the agent hangs or dies.
        self._lease_s = math.inf if lease_s is None else lease_s
        self._lease_ends = time.monotonic() + self._lease_s
        self._unread = b""
        self.cut_off = False
        self.hung = ""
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
            elif self._hang and not self._stopping and (verdict := self._hang.verdict()):
                self.hung = verdict
                _explain_stop(f"it {verdict}")
                self.stop(self._grace_s)
            if time.monotonic() >= self._stop_at:
                self.stop(self._grace_after_warning_s)
            if time.monotonic() >= self._kill_at:
                self._signal(signal.SIGKILL, _descendants())
            due = min(self._kill_at, self._stop_at, self._lease_ends)
            wait = max(min(due - time.monotonic(), self._look_every_s), 0.02)
            for ready in select.select([self._control, wakeup], [], [], wait)[0]:
                data = os.read(ready, 4096)
                if ready == self._control:
                    self._obey(data)
                elif signal.SIGTERM in data:
                    self.stop(self._grace_s)

    @property
    def _stopping(self) -> bool:
        return min(self._kill_at, self._stop_at) < math.inf

    def _obey(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for order in map(json.loads, lines):
            if order is None:
                self._lease_ends = time.monotonic() + self._lease_s
            elif "busy" in order:
                if self._hang:
                    self._hang.note_use(order["busy"])
            else:
                _explain_stop(order["reason"])
                if order["warn_s"] and self._kill_at == math.inf:
                    self._warn(
                        signal.Signals[f"SIG{order['warning']}"], order["warn_s"], order["grace_s"]
                    )
                else:
                    self.stop(order["grace_s"])

    def _warn(self, number: int, wait_s: float, grace_s: float) -> None:
        if not self._stopping:
            # It would kill a wrapping shell or a data loader, and the checkpoint with them.
            everyone = _descendants()
            listeners = [each for each in everyone if _listens(each, number)]
            self._signal(
                number, listeners or [each for each in everyone if each.pid == self._leader]
            )
        self._stop_at = min(self._stop_at, time.monotonic() + wait_s)
        self._grace_after_warning_s = min(self._grace_after_warning_s, grace_s)

    def stop(self, grace_s: float) -> None:
        self._stop_at = math.inf
        if self._kill_at == math.inf and grace_s > 0:
            self._signal(signal.SIGTERM, _descendants())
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

    def _signal(self, number: int, processes: list[psutil.Process]) -> None:
        for process in processes:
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
    hang = order["hang"] and HangRule(*order["hang"])
    keeper = Keeper(replica.pid, control, order["grace_s"], order["lease_s"], hang)
    keeper.run(wakeup)
    # A hung replica has failed, however politely it took its SIGTERM.
    code = HUNG if keeper.hung else keeper.exit_code
    message = CUT_OFF if keeper.cut_off else keeper.hung
    _record(EXIT, {"code": code, "message": message, "aborted": keeper.cut_off})


if __name__ == "__main__":
    main()
