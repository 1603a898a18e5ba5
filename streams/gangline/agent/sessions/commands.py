"""Run a client's command inside a replica, on pipes or on a terminal."""

import asyncio
import contextlib
import os
import termios
from io import FileIO
from pathlib import Path

from gangline.agent.node import Node
from gangline.agent.runner import enter, info_folder
from gangline.agent.sessions.replicas import account_of, running
from gangline.agent.sessions.terminal_job import greet, status_pipe
from gangline.wire.channel import PIECE_BYTES, TERMINAL_WINDOW_BYTES, Channel
from gangline.wire.descriptors import readable, writable
from gangline.wire.sessions import STDERR, STDOUT, Done, EndOfInput, Enter, Ready, Run, Size
from gangline.wire.tasks import until_first_ends

_IUTF8 = 0x4000
_CTRL_D = b"\x04"
_LAST_OUTPUT_S = 0.2
_GATHERED_BYTES = 32 * 1024


async def run_command(api: Channel, node: Node, order: Enter) -> None:
    held = await running(node, order.launch)
    folder, ending = node.launches / order.launch, None
    with contextlib.ExitStack() as files:
        if order.ends_job:
            owner = await account_of(node, held.start.user)
            with info_folder(folder) as shown:
                ending = files.enter_context(status_pipe(shown, owner.uid))
            await greet(ending, held)
        command = _Command(api, order.run, files)
        await api.send(Ready())
        await until_first_ends(command.run(folder), command.feed())
        if ending is not None:
            os.write(ending, b"%d\n" % command.status)
        await api.send(Done(command.status))


class _Command:
    def __init__(self, api: Channel, run: Run, files: contextlib.ExitStack) -> None:
        self._api, self._run = api, run
        self.status, self._idle = 0, True

        def pair(ends: tuple[int, int], modes: tuple[str, str]) -> list[FileIO]:
            return [files.enter_context(FileIO(*each)) for each in zip(ends, modes, strict=True)]

        if run.size:
            master, slave = pair(os.openpty(), ("r+", "r+"))
            self._input, self._outputs, self._theirs = master, {STDOUT: master}, [slave] * 3
            modes = termios.tcgetattr(slave)
            modes[0] |= _IUTF8
            termios.tcsetattr(slave, termios.TCSANOW, modes)
            self._resize(run.size)
            api.window = TERMINAL_WINDOW_BYTES
        else:
            stdin, stdout, stderr = (pair(os.pipe(), ("r", "w")) for _ in range(3))
            self._input, self._outputs = stdin[1], {STDOUT: stdout[0], STDERR: stderr[0]}
            self._theirs = [stdin[0], stdout[1], stderr[1]]
        for ours in (self._input, *self._outputs.values()):
            os.set_blocking(ours.fileno(), False)

    async def run(self, folder: Path) -> None:
        """Until it has exited and its output has been sent."""
        terminal = self._run.size is not None
        stdin, stdout, stderr = (each.fileno() for each in self._theirs)
        env = {"TERM": self._run.term} if terminal else {}
        senders = [asyncio.create_task(self._send(*each)) for each in self._outputs.items()]
        try:
            self.status = await enter(
                folder, self._run.command, stdin, stdout, stderr, terminal=terminal, env=env
            )
            for theirs in self._theirs:
                theirs.close()
            # A job left in the background keeps the terminal open, and must not keep the user.
            while (await asyncio.wait(senders, timeout=_LAST_OUTPUT_S))[1]:
                if terminal and self._idle:
                    break
        finally:
            for sender in senders:
                sender.cancel()
            await asyncio.gather(*senders, return_exceptions=True)

    async def _send(self, stream: bytes, output: FileIO) -> None:
        with contextlib.suppress(OSError):  # how a terminal ends
            while (piece := output.read(PIECE_BYTES)) != b"":
                self._idle = piece is None
                if piece is None:
                    await readable(output.fileno())
                    continue
                # A terminal gives 4 KiB at most, and each message has its cost.
                with contextlib.suppress(OSError):
                    while len(piece) < _GATHERED_BYTES and (more := output.read(PIECE_BYTES)):
                        piece += more
                await self._api.send(stream + piece)

    async def feed(self) -> None:
        while True:
            match item := await self._api.receive():
                case bytes():
                    await self._write(item)
                case Size() if self._run.size:
                    self._resize(item)
                case EndOfInput() if self._run.size:
                    await self._write(_CTRL_D)
                case EndOfInput():
                    self._input.close()

    async def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        with contextlib.suppress(OSError):  # a command need not read its input
            while rest and not self._input.closed:
                if written := self._input.write(rest):
                    rest = rest[written:]
                else:
                    await writable(self._input.fileno())

    def _resize(self, size: Size) -> None:
        termios.tcsetwinsize(self._input, (size.rows, size.columns))
