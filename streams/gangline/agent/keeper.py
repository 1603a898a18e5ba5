"""The parent of one replica. It outlives the agent, so that the exit code is never lost.

It runs in the launch's folder, with the agent's rights, and standard input carries its
`Order`. Each line written to the `control` pipe is JSON: an order to stop, word of whether the
replica's devices are busy, or null to renew its lease.
"""

import contextlib
import ctypes
import gc
import json
import math
import os
import select
import signal
import socket
import sys
import time
from pathlib import Path

import msgspec
import psutil

from gangline.agent.launching import accounts, docker, nursery, output, processes, spawn, traces
from gangline.agent.launching.door import Door
from gangline.agent.launching.folders import Channels
from gangline.agent.launching.hangs import HangWatch
from gangline.agent.launching.order import (
    CONTROL,
    COULD_NOT_START,
    EXIT,
    PROCESS,
    Exit,
    Order,
    failed_by_node,
)
from gangline.agent.launching.secrets import Secrets
from gangline.model.base import Refused
from gangline.wire.wall_clock import now_ms

HUNG = 124
CUT_OFF = "stopped itself when its node was cut off"
_PR_SET_CHILD_SUBREAPER = 36
_ENGINE_FAILED = 125
_EXIT_BYTES = 16 * 1024
# What a replica can write in this time is how far it can overstep the limit of its output.
_LOOK_EVERY_S = 0.25


def _record(path: Path, value: object) -> None:
    """Over any draft that is there already, whose room on the disk it so keeps."""
    (draft := _draft_of(path)).touch()
    with draft.open("r+b") as file:
        file.write(msgspec.json.encode(value))
        file.truncate()
    draft.replace(path)


def _draft_of(path: Path) -> Path:
    return path.with_suffix(".tmp")


class Keeper:
    def __init__(self, order: Order, control: int) -> None:
        self._order, self._control, self._grace_s = order, control, order.grace_s
        self._channels, self._processes = Channels(order.traces.home), processes.Processes(order)
        hang = order.hang
        self._hang = hang and HangWatch(hang, self._channels, self._processes)
        self._look_every_s = min(_LOOK_EVERY_S, hang.after_s / 4) if hang else _LOOK_EVERY_S
        # After a warning: who got it, when the stop itself begins, and with what grace.
        self._warned: list[psutil.Process] = []
        self._stop_at, self._grace_after_warning_s = math.inf, math.inf
        self._kill_at = math.inf
        # Kept here and not in the agent, so that it also runs out if the agent hangs or dies.
        self._lease_s = math.inf if order.lease_s is None else order.lease_s
        self._lease_ends = time.monotonic() + self._lease_s
        self._unread, self._cut_off, self._hung = b"", False, ""
        self._unstarted: spawn.Unstarted | None = None
        self._exit: Exit | None = None
        account = accounts.find(order.traces.user)
        if not account.is_ours:
            os.chown(order.traces.home, account.uid, account.gid)
            os.fchown(1, account.uid, -1)  # or it could not open /dev/stdout
        secrets = Secrets(order, account)
        self._door = Door(order, account, secrets)
        self._news, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        self._news.setblocking(False)
        with theirs:
            self._leader = spawn.start_replica(order, account, secrets, theirs)

    def run(self, wakeup: int) -> Exit:
        """Returns once the replica and every process that it started are gone."""
        while self._reap():
            output.hold_within(1, self._order.output_bytes)
            self._judge()
            if time.monotonic() >= self._stop_at:
                self.stop(self._grace_after_warning_s)
            if time.monotonic() >= self._kill_at:
                self._kill()
            due = min(self._kill_at, self._stop_at, self._lease_ends)
            wait = max(min(due - time.monotonic(), self._look_every_s), 0.02)
            sources: list[int | socket.socket] = [self._control, wakeup, self._news]
            for ready in select.select([*sources, *self._door.sockets], [], [], wait)[0]:
                if ready is self._news:
                    self._hear_from_child()
                elif isinstance(ready, socket.socket):
                    self._door.serve(ready)
                elif ready == self._control:
                    self._obey(os.read(ready, 4096))
                elif signal.SIGTERM in os.read(ready, 4096):
                    self.stop(self._grace_s)
        self._hear_from_child()
        output.drop_middle(1, self._order.output_bytes)
        return self._ending()

    def _judge(self) -> None:
        # A wrapper may leave on a warning while its child still writes the checkpoint.
        saving = self._stop_at < math.inf and any(each.is_running() for each in self._warned)
        if (self._exit and not saving) or not CONTROL.exists():
            # Leftover children go too, as does a replica that no agent could find again.
            self.stop(self._grace_s)
        elif time.monotonic() >= self._lease_ends:
            self._cut_off = True
            self.stop(0)
        elif self._hang and not self._stopping and (verdict := self._hang.verdict()):
            self._hung = verdict
            self._channels.explain_stop(f"it {verdict}")
            self.stop(self._grace_s)

    def _ending(self) -> Exit:
        ending, order = self._exit, self._order
        assert ending
        if self._cut_off:
            ending.message, ending.aborted = CUT_OFF, True
        elif self._hung:
            # It has failed, however politely it took its SIGTERM.
            ending.code, ending.message = HUNG, self._hung
        elif self._unstarted:
            ending.message, ending.aborted = self._unstarted
        elif ending.code and traces.ran_out_of_memory(order.traces, order.agent_env):
            limit = order.hardware and order.hardware.memory_mib
            ending.message = "ran out of memory" + (f" (its limit is {limit} MiB)" if limit else "")
            self._channels.say(ending.message)
        elif ending.code == _ENGINE_FAILED and order.traces.container:
            ending.message = f"{order.traces.engine.name} could not run it; its output says why"
        return ending

    def _hear_from_child(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                message, files, _, _ = socket.recv_fds(self._news, _EXIT_BYTES, 1)
                if files:
                    os.set_inheritable(files[0], False)
                    self._channels.shared_output = files[0]
                else:
                    self._unstarted = msgspec.json.decode(message, type=spawn.Unstarted)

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
                self._channels.explain_stop(order["reason"])
                if order["warn_s"] and self._kill_at == math.inf:
                    self._warn(
                        signal.Signals[f"SIG{order['warning']}"], order["warn_s"], order["grace_s"]
                    )
                else:
                    self.stop(order["grace_s"])

    def _warn(self, number: int, wait_s: float, grace_s: float) -> None:
        if not self._stopping:
            own = self._processes.own()
            guests = self._door.guests  # a shell that someone opened has no checkpoint to write
            self._warned = [p for p in processes.listeners(own, number) if p.pid not in guests]
            first = [each for each in own if each.pid == self._leader] or own[:1]
            processes.send(number, self._warned or first)
        self._stop_at = min(self._stop_at, time.monotonic() + wait_s)
        self._grace_after_warning_s = min(self._grace_after_warning_s, grace_s)

    def stop(self, grace_s: float) -> None:
        self._stop_at = math.inf
        if self._kill_at == math.inf and grace_s > 0:
            own = self._processes.own()
            if grace_s > processes.TORCHRUN_PATIENCE_S:
                own = processes.without_torchrun(own)
            processes.send(signal.SIGTERM, own)
        self._kill_at = min(self._kill_at, time.monotonic() + grace_s)

    def _kill(self) -> None:
        processes.send(signal.SIGKILL, self._processes.own())
        if self._order.traces.container and time.monotonic() > self._kill_at + 1:
            # We may lack the right to signal its processes.
            docker.remove(self._order.traces, self._order.agent_env)

    def _reap(self) -> bool:
        """Say whether any child is left. Orphans become ours, so that covers every descendant."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                code = code if code >= 0 else 128 - code
                if ended[0] == self._leader:
                    # The time finds the first failure, which one that we stopped cannot be.
                    told = self._stopping and not self._hung
                    self._exit = Exit(code, ended_at=0 if told else now_ms())
                    self._door.hang_up_all()  # an interactive shell ignores SIGTERM
                self._door.report(ended[0], code)
        except ChildProcessError:
            return False
        return True


def main() -> None:
    gc.freeze()  # or the first collection would copy the pages that all keepers share
    control = nursery.become_keeper()
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    # Written before the start, so that whatever crashes next, the launch never runs twice.
    _record(PROCESS, {"session": os.getpid(), "since": psutil.Process().create_time()})
    try:
        _draft_of(EXIT).write_bytes(bytes(_EXIT_BYTES))  # the replica may fill the disk
        keeper = Keeper(order, control)
    except Refused as refusal:
        print(f"gangline: {refusal}", flush=True)
        ending = Exit(COULD_NOT_START, str(refusal), ended_at=now_ms())
    except OSError as error:
        ending = Exit(COULD_NOT_START, failed_by_node(error), aborted=True)
    else:
        ending = keeper.run(wakeup)
    traces.sweep(Path(), order.traces, order.agent_env)
    _record(EXIT, ending)
    os._exit(0)  # the agent hears of the ending only now, and Python would take its time


if __name__ == "__main__":
    main()
