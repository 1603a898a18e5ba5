"""Keepers are forked from one idle process, since starting Python would be most of their cost.

That process is the keeper's script, started on first need. It ends when its agent does.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from typing import NamedTuple

# For it to take an order, once hundreds wait.
_PATIENCE_S = 5


class Handover(NamedTuple):
    """The descriptors that a keeper starts with."""

    folder: int
    order: int
    output: int
    control: int


class Nursery:
    def __init__(self, script: str) -> None:
        self._script = script
        self._open: tuple[socket.socket, subprocess.Popen[bytes]] | None = None

    def start_keeper(self, handover: Handover) -> None:
        """If none comes of it, `control` is left with no reader, as when a keeper has ended."""
        if self._open:
            line, process = self._open
            with contextlib.suppress(ConnectionError):
                socket.send_fds(line, [b"\n"], handover)
                return
            self._open = None
            line.close()
            process.wait()
        self._open = self._start()
        socket.send_fds(self._open[0], [b"\n"], handover)

    def _start(self) -> tuple[socket.socket, subprocess.Popen[bytes]]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.settimeout(_PATIENCE_S)
        with theirs:
            return ours, subprocess.Popen(
                [sys.executable, "-P", self._script],
                cwd="/",
                env={key: os.environ[key] for key in ("HOME", "PYTHONPATH") if key in os.environ},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )


def become_keeper() -> int:
    """Returns only in a new keeper, with its `control`. It is in its folder and its own session."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that none needs to be waited for
    with socket.socket(fileno=os.dup(0)) as agent:
        while True:
            word, files, _, _ = socket.recv_fds(agent, 1, len(Handover._fields))
            if not word:
                sys.exit()
            with contextlib.suppress(OSError):  # the agent sees that it never began
                if not os.fork():
                    break
            for file in files:
                os.close(file)
    given = Handover(*files)
    os.setsid()
    os.fchdir(given.folder)
    for number, file in enumerate([given.order, given.output, given.output]):
        os.dup2(file, number)
    for file in (given.folder, given.order, given.output):
        os.close(file)
    os.set_inheritable(given.control, False)
    return given.control
