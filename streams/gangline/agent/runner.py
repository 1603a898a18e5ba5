"""Run one replica as a process under a keeper, and find it again after a restart."""

import asyncio
import contextlib
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from gangline.agent import keeper

OUTPUT = keeper.OUTPUT.name
KILLED = 137


class Exit(NamedTuple):
    code: int
    message: str
    aborted: bool = False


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
        self._child: subprocess.Popen[bytes] | None = None
        self._asked: tuple[int, int] | None = None

    def prepare(self) -> None:
        self._detach()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def start(
        self,
        command: list[str],
        workdir: str,
        env: dict[str, str],
        grace_ms: int,
        lease_ms: int | None,
        hang: keeper.HangRule | None = None,
    ) -> None:
        os.mkfifo(self.folder / keeper.CONTROL, 0o600)
        order: dict[str, object] = {
            "command": command,
            "workdir": workdir,
            "env": env,
            "grace_s": grace_ms / 1000,
            "hang": hang,
        }
        order["lease_s"] = lease_ms and lease_ms / 1000
        held = os.open(self.folder / keeper.CONTROL, os.O_RDWR)
        try:
            self.attach()
            with (self.folder / OUTPUT).open("ab") as output:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", keeper.__file__, str(held)],
                    cwd=self.folder,
                    env={
                        key: os.environ[key] for key in ("HOME", "PYTHONPATH") if key in os.environ
                    },
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[held],
                    start_new_session=True,
                )
        finally:
            os.close(held)
        assert self._child.stdin
        with self._child.stdin as stdin:
            stdin.write(json.dumps(order).encode())

    def attach(self) -> bool:
        """Say whether its keeper lives. If so, `control` turns readable when that ends."""
        self._detach()
        try:
            self.control = os.open(self.folder / keeper.CONTROL, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ENOENT):
                raise
        return self.control is not None

    @property
    def was_started(self) -> bool:
        return (self.folder / keeper.PROCESS).exists()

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
        if self._child:
            self._child.wait()
        try:
            return Exit(**json.loads((self.folder / keeper.EXIT).read_text()))
        except (OSError, ValueError):
            self.kill()
            return None

    def kill(self) -> None:
        """All of it, keeper included: nothing may go on using devices that are reported free."""
        try:
            keeper_was = json.loads((self.folder / keeper.PROCESS).read_text())
        except (OSError, ValueError):
            return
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
