"""The keeper's socket, through which the agent has more commands run inside a replica.

A caller sends three streams and an `Entry`, and is sent the exit code. Closing hangs up.
"""

import contextlib
import os
import signal
import socket

import msgspec
import psutil

from gangline.agent.launching import processes, spawn
from gangline.agent.launching.accounts import Account
from gangline.agent.launching.order import DOOR, Entry, Order
from gangline.agent.launching.secrets import Secrets

_SESSION = "GANGLINE_SESSION"


class Door:
    def __init__(self, order: Order, account: Account, secrets: Secrets) -> None:
        self._order, self._account, self._secrets = order, account, secrets
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(DOOR))
        self._listener.listen()
        self._callers: dict[socket.socket, tuple[int, str]] = {}

    @property
    def sockets(self) -> list[socket.socket]:
        return [self._listener, *self._callers]

    @property
    def guests(self) -> list[int]:
        return [pid for pid, _ in self._callers.values()]

    def serve(self, ready: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError):  # no caller may end the keeper
            if ready is self._listener:
                self._admit(ready.accept()[0])
            else:
                self._hang_up(*self._callers.pop(ready))

    def _admit(self, caller: socket.socket) -> None:
        caller.settimeout(2)
        _, streams, _, _ = socket.recv_fds(caller, 1, 3)
        try:
            for stream in streams:
                os.set_inheritable(stream, False)
            with caller.makefile("rb") as lines:
                entry = msgspec.json.decode(lines.readline(), type=Entry)
            entry.env[_SESSION] = mark = os.urandom(8).hex()
            pid = spawn.start_entry(self._order, self._account, self._secrets, entry, streams)
            self._callers[caller] = pid, mark
        finally:
            for stream in streams:
                os.close(stream)

    def _hang_up(self, pid: int, mark: str) -> None:
        if self._order.traces.container:
            # What an engine starts for us is no descendant, and outlives the engine's client.
            everyone = psutil.process_iter()
            marked = (each for each in everyone if processes.variable(each, _SESSION) == mark)
            processes.send(signal.SIGHUP, marked)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGHUP)  # it may not have its own group yet
            os.killpg(pid, signal.SIGHUP)

    def hang_up_all(self) -> None:
        for pid, mark in self._callers.values():
            self._hang_up(pid, mark)

    def report(self, pid: int, code: int) -> None:
        for caller in [each for each, (guest, _) in self._callers.items() if guest == pid]:
            del self._callers[caller]
            with caller, contextlib.suppress(OSError):
                caller.send(bytes([code]))
