"""Join this process's input and output to a command in a replica."""

import asyncio
import contextlib
import os
import selectors
import shutil
import signal
import termios
import tty
from collections.abc import Iterator

from gangline.cli.dial import Dialler
from gangline.cli.output import note
from gangline.cli.writing import write
from gangline.client import Client
from gangline.model.base import Refused
from gangline.wire.channel import PIECE_BYTES, Channel, Closed
from gangline.wire.descriptors import readable
from gangline.wire.sessions import STDERR, Done, EndOfInput, Failed, Note, Ready, Run, Size

# Undo what a full-screen program sets: its screen, cursor, colours, mouse and paste modes.
_RESET = b"\x1b[?1047l\x1b[?25h\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1006l\x1b[?2004l\r\n"


def attach(
    client: Client,
    job: str,
    route: str,
    command: list[str],
    *,
    terminal: bool,
    keyboard: bool = True,
    replica: int | None = None,
) -> int:
    """Return the command's exit status. Input that is not a keyboard is always passed on."""
    try:
        "".join(command).encode()
    except UnicodeEncodeError:
        raise Refused("the command is not valid UTF-8") from None
    run = Run(command, _size() if terminal else None, os.environ.get("TERM") or "dumb")

    async def attend() -> int:
        async with Dialler(client, job).open(route, replica=replica) as api:
            await api.send(run)
            return await _attend(api, terminal, keyboard or not os.isatty(0))

    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.default_int_handler)
    # epoll refuses files and /dev/null, either of which may be the input.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    try:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(attend())
    except Closed:
        raise Refused(f"the connection to {client.url} was lost") from None


async def _attend(api: Channel, terminal: bool, with_input: bool) -> int:
    with contextlib.ExitStack() as undo:
        while True:
            match item := await api.receive():
                case bytes():
                    await write(2 if item[:1] == STDERR else 1, memoryview(item)[1:])
                case Note():
                    note(item.text)
                case Ready():
                    if terminal:
                        undo.enter_context(_raw_mode())
                        undo.callback(asyncio.create_task(_send_sizes(api)).cancel)
                    undo.callback(asyncio.create_task(_send_input(api, with_input)).cancel)
                case Failed():
                    raise Refused(item.problem)
                case Done():
                    return item.status


async def _send_input(api: Channel, with_input: bool) -> None:
    with contextlib.suppress(Closed):
        with contextlib.suppress(OSError):  # input that cannot be read has ended
            while with_input:
                await readable(0)
                if not (piece := os.read(0, PIECE_BYTES)):
                    break
                await api.send(piece)
        await api.send(EndOfInput())


async def _send_sizes(api: Channel) -> None:
    changed = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, changed.set)
    with contextlib.suppress(Closed):
        while True:
            changed.clear()
            await api.send(_size())
            await changed.wait()


def _size() -> Size:
    columns, rows = os.get_terminal_size(0) if os.isatty(0) else shutil.get_terminal_size()
    return Size(rows or 24, columns or 80)


@contextlib.contextmanager
def _raw_mode() -> Iterator[None]:
    if not os.isatty(0):
        yield
        return
    before = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            if os.isatty(1):
                os.write(1, _RESET)
        raise
    finally:
        with contextlib.suppress(termios.error):  # the terminal itself may have gone
            termios.tcsetattr(0, termios.TCSADRAIN, before)
