"""Bytes and messages over a WebSocket, no faster than the other end takes them.

The socket itself is always read. Were it left to fill, a pager that waits for a key would stall
the pings that tell a slow peer from a dead one, and a peer's leaving would go unnoticed.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import msgspec
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from gangline.wire.sessions import EndOfInput, Message, Taken

Frame = bytes | str
Item = bytes | Message

PIECE_BYTES = 256 * 1024
WINDOW_BYTES = 2 * 1024 * 1024
# What is under way must still be drawn after Ctrl-C.
TERMINAL_WINDOW_BYTES = 64 * 1024
_RECEIPT_BYTES = 32 * 1024
_FRAME_COST = 64
_decode = msgspec.json.Decoder(Message).decode


class Closed(Exception):
    """The other end has gone."""


class Channel:
    def __init__(self, send: Callable[[Frame], Awaitable[None]]) -> None:
        self.window = WINDOW_BYTES
        self._send = send
        self._inbox: asyncio.Queue[tuple[Item, int] | None] = asyncio.Queue()
        self._under_way = self._unread = self._taken = 0
        self._room, self._closed = asyncio.Event(), asyncio.Event()

    async def send(self, item: Item) -> None:
        while self._under_way >= self.window and not self._closed.is_set():
            self._room.clear()
            await self._room.wait()
        if self._closed.is_set():
            raise Closed
        frame = _frame(item)
        self._under_way += len(frame) + _FRAME_COST
        await self._send(frame)

    async def receive(self) -> Item:
        """What came before the other end left is still delivered."""
        if self._taken >= _RECEIPT_BYTES:
            with contextlib.suppress(Closed):
                await self._send(_frame(Taken(self._taken)))
            self._taken = 0
        if (entry := await self._inbox.get()) is None:
            self._inbox.put_nowait(None)
            raise Closed
        item, cost = entry
        self._unread -= cost
        self._taken += cost
        return item

    async def closed(self) -> None:
        await self._closed.wait()

    async def _read(self, receive: Callable[[], Awaitable[Frame]]) -> None:
        with contextlib.suppress(Closed, msgspec.DecodeError, RecursionError):
            while self._unread <= 2 * WINDOW_BYTES:
                frame = await receive()
                item = frame if isinstance(frame, bytes) else _decode(frame)
                if isinstance(item, Taken):
                    self._under_way -= item.size
                    self._room.set()
                else:
                    self._unread += (cost := len(frame) + _FRAME_COST)
                    self._inbox.put_nowait((item, cost))
        self._end()

    def _end(self) -> None:
        self._closed.set()
        self._room.set()
        self._inbox.put_nowait(None)


def _frame(item: Item) -> Frame:
    return item if isinstance(item, bytes) else msgspec.json.encode(item).decode()


@contextlib.asynccontextmanager
async def channel_over(
    send: Callable[[Frame], Awaitable[None]], receive: Callable[[], Awaitable[Frame]]
) -> AsyncIterator[Channel]:
    """Both functions raise Closed when the socket has."""
    channel = Channel(send)
    reading = asyncio.create_task(channel._read(receive))
    try:
        yield channel
    finally:
        reading.cancel()
        channel._end()


@contextlib.asynccontextmanager
async def dial(url: str, headers: dict[str, str], **options: Any) -> AsyncIterator[Channel]:
    """`url` is an http or https one."""

    async def send(frame: Frame) -> None:
        try:
            await socket.send(frame)
        except ConnectionClosed:
            raise Closed from None

    async def receive() -> Frame:
        try:
            return await socket.recv()
        except ConnectionClosed:
            raise Closed from None

    async with (
        connect(
            "ws" + url.removeprefix("http"),
            additional_headers=headers,
            compression=None,
            proxy=None,
            open_timeout=45,
            close_timeout=2,
            max_size=WINDOW_BYTES,
            **options,
        ) as socket,
        channel_over(send, receive) as channel,
    ):
        yield channel


async def upload(reader: asyncio.StreamReader, channel: Channel) -> None:
    """A connection's bytes, and then its end."""
    while piece := await reader.read(PIECE_BYTES):
        await channel.send(piece)
    await channel.send(EndOfInput())


async def download(channel: Channel, writer: asyncio.StreamWriter) -> Message:
    """Write bytes to a connection, and return the message that follows them."""
    while isinstance(item := await channel.receive(), bytes):
        writer.write(item)
        await writer.drain()
    if isinstance(item, EndOfInput):
        writer.write_eof()
    return item
