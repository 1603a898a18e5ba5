"""Run one replica as a process under a keeper, and find it again after a restart."""

import asyncio
import contextlib
import errno
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec
import psutil

from gangline.agent import keeper
from gangline.agent.launching import folders
from gangline.agent.launching import order as files
from gangline.agent.launching.nursery import Handover, Nursery
from gangline.agent.launching.order import Entry, Exit, Order, Traces
from gangline.agent.launching.traces import sweep
from gangline.agent.storage import load
from gangline.model.base import Refused
from gangline.model.units import DAY

KILLED = 137
KEEP_MS = 7 * DAY
_nursery = Nursery(keeper.__file__)


def traces_of(folder: Path) -> Traces:
    return load(folder / files.TRACES, Traces) or Traces()


@contextlib.contextmanager
def info_folder(folder: Path) -> Iterator[int]:
    """A descriptor of the folder of a launch's `GANGLINE_STOP_FILE`."""
    with folders.info(traces_of(folder).home or folder) as descriptor:
        yield descriptor


async def enter(
    folder: Path,
    command: list[str],
    stdin: int,
    stdout: int,
    stderr: int,
    *,
    terminal: bool = False,
    env: dict[str, str] | None = None,
) -> int:
    """Run a command inside a running replica, and return its exit code. Cancelling hangs up.

    The streams are handed over before the first wait. With `terminal`, `stdin` controls it.
    """
    loop = asyncio.get_running_loop()
    with socket.socket(socket.AF_UNIX) as door:
        door.setblocking(False)
        try:
            near = os.open(folder, os.O_RDONLY)  # a socket's own path may have only 107 bytes
            try:
                door.connect(f"/proc/self/fd/{near}/{files.DOOR}")
            finally:
                os.close(near)
            socket.send_fds(door, [b"\n"], [stdin, stdout, stderr])
            entry = msgspec.json.encode(Entry(command, terminal, env or {}))
            await loop.sock_sendall(door, entry + b"\n")
            answer = await loop.sock_recv(door, 1)
        except OSError as error:
            raise Refused("the replica is not running") from error
    return answer[0] if answer else KILLED


def last_words(output: IO[bytes]) -> str:
    """The end of a command's output, to follow a message about its failure."""
    output.seek(max(0, output.seek(0, os.SEEK_END) - 300))
    words = " ".join(output.read().decode(errors="replace").split())
    return words and f": {words}"


class Replica:
    """The keeper holds the only read end of the `control` pipe, which so shows that it lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.control: int | None = None
        self._asked: tuple[int, int] | None = None

    def prepare(self) -> None:
        self._detach()
        self._discard()
        self.folder.mkdir(0o700, parents=True)

    def clear_up(self) -> None:
        """For one that has ended. It blocks."""
        if self.is_unswept:
            self.kill()
        keep_ms = traces_of(self.folder).keep_ms
        age_ms = 1000 * (time.time() - self.folder.stat().st_mtime)
        if age_ms > (KEEP_MS if keep_ms is None else keep_ms) and not self.is_unswept:
            self._discard()

    def _discard(self) -> None:
        if home := traces_of(self.folder).home:
            # Its user may have nested folders deeper than `rmtree` can recurse.
            subprocess.run(["rm", "-rf", "--", home], stderr=subprocess.DEVNULL)
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, order: Order) -> None:
        (self.folder / files.UNSWEPT).touch()
        os.mkfifo(self.folder / files.CONTROL, 0o600)
        with contextlib.ExitStack() as opened:

            def kept(file: int) -> int:
                opened.callback(os.close, file)
                return file

            appending = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            handover = Handover(
                kept(os.open(self.folder, os.O_RDONLY)),
                kept(os.memfd_create("order")),
                kept(os.open(self.folder / files.OUTPUT, appending, 0o666)),
                kept(os.open(self.folder / files.CONTROL, os.O_RDWR)),
            )
            os.pwrite(handover.order, msgspec.json.encode(order), 0)
            self.attach()
            _nursery.start_keeper(handover)

    def attach(self) -> bool:
        """Say whether its keeper lives. If so, `control` turns readable when that ends."""
        self._detach()
        try:
            self.control = os.open(self.folder / files.CONTROL, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ENOENT):
                raise
        return self.control is not None

    @property
    def was_started(self) -> bool:
        return (self.folder / files.PROCESS).exists()

    async def wait(self) -> None:
        """Until its keeper is gone."""
        if (control := self.control) is not None:
            loop, gone = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(control, gone.set)
            try:
                await gone.wait()
            finally:
                loop.remove_reader(control)

    def stop(self, grace_ms: int, reason: str, warn_ms: int, warning: str) -> None:
        if (grace_ms, warn_ms) != self._asked:
            self._asked = (grace_ms, warn_ms)
            # Short enough for the pipe to take it in one piece.
            order = {"grace_s": grace_ms / 1000, "reason": reason[:300]}
            self._tell(order | {"warn_s": warn_ms / 1000, "warning": warning})

    def report_use(self, busy: bool) -> None:
        self._tell({"busy": busy})

    def renew_lease(self) -> None:
        self._tell(None)

    def _tell(self, order: object) -> None:
        if self.control is not None:
            with contextlib.suppress(BrokenPipeError, BlockingIOError):
                os.write(self.control, json.dumps(order).encode() + b"\n")

    def _detach(self) -> None:
        if self.control is not None:
            os.close(self.control)
            self.control = None

    def finish(self) -> Exit | None:
        """Once the keeper is gone: how the replica ended, or None if the keeper was killed."""
        self._detach()
        return load(self.folder / files.EXIT, Exit)

    @property
    def is_unswept(self) -> bool:
        """Whether something of it may be left once its keeper is gone, for `kill` to end."""
        return (self.folder / files.UNSWEPT).exists()

    def kill(self) -> None:
        """All of it, keeper included: nothing may go on using devices that are reported free."""
        self._kill_session()
        sweep(self.folder, traces_of(self.folder), dict(os.environ))

    def _kill_session(self) -> None:
        try:
            keeper_was = json.loads((self.folder / files.PROCESS).read_text())
        except (OSError, ValueError):
            return
        if keeper_was["since"] < psutil.boot_time() or (self.folder / files.EXIT).exists():
            return  # nothing of it is left, and its number may be another session's
        session = keeper_was["session"]
        with contextlib.suppress(psutil.Error):
            if psutil.Process(session).create_time() != keeper_was["since"]:
                return  # the number belongs to someone else by now
        orphans = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == session:
                    orphans += [process, *process.children(recursive=True)]
        for process in orphans:
            with contextlib.suppress(psutil.Error):
                process.kill()
