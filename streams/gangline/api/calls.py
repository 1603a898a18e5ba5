"""Reach a node: ask on the bus, and wait for its agent to dial back with the node's key."""

import asyncio
import contextlib
import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator
from typing import NamedTuple

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from gangline.api.backend import Backend
from gangline.api.hosts import host_digest
from gangline.api.http import Failure
from gangline.api.node_keys import key_digest_of
from gangline.core.records import Node
from gangline.model.events import Presence
from gangline.model.housekeeping import LogRequest
from gangline.wire.channel import Channel, Closed, Frame, channel_over
from gangline.wire.sessions import Order
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import Topic

CALLS = "/v1/calls/"
ASK_AGAIN_S = 1.0
NODE_PATIENCE_S = 10


class _Call(NamedTuple):
    node: str
    answer: asyncio.Future[Channel]
    over: asyncio.Event


_waiting: dict[str, _Call] = {}


@contextlib.asynccontextmanager
async def call(
    backend: Backend, node: str, order: Order, patience_s: float = NODE_PATIENCE_S
) -> AsyncIterator[Channel]:
    """A channel to the node's agent, which has been given the order."""
    if (known := _node(backend, node)) is None or known.presence is not Presence.ALIVE:
        raise Failure(504, f"{node} is down")
    ticket = secrets.token_urlsafe()
    waiting = _waiting[ticket] = _Call(node, asyncio.Future(), asyncio.Event())
    asking = LogRequest(f"{backend.url}{CALLS}{ticket}")
    silence = f"{node} did not answer; is its agent running, and can it reach {backend.url}?"
    try:
        async with backend.patiently(504, silence, patience_s):
            # An agent that is just starting reads only the requests made from then on.
            while not waiting.answer.done():
                await backend.bus.send_for_node(backend.producer, Topic.LOG_REQUESTS, node, asking)
                await asyncio.wait([waiting.answer], timeout=ASK_AGAIN_S)
        agent = waiting.answer.result()
        with contextlib.suppress(Closed):  # the first read will tell
            await agent.send(order)
        yield agent
    finally:
        _waiting.pop(ticket, None)
        waiting.over.set()


async def take_answer(backend: Backend, socket: WebSocket, ticket: str) -> None:
    """Every host can read the ticket on the bus, so it counts only with the node's key."""
    if (waiting := _waiting.get(ticket)) is None:
        raise Failure(410, "the ticket is unknown or used")
    key = dict(socket.scope["headers"]).get(b"authorization", b"").removeprefix(b"Bearer ")
    enrolled, node = host_digest(backend, waiting.node), _node(backend, waiting.node)
    expected = key_digest_of(backend, node) if node else ""
    if not hmac.compare_digest(hashlib.sha256(key).hexdigest().encode(), expected.encode()):
        raise Failure(401, "the key is not that of the node that was asked")
    del _waiting[ticket]
    async with accept(socket) as agent:
        waiting.answer.set_result(agent)
        await until_first_ends(
            waiting.over.wait(),
            backend.views.until(lambda: host_digest(backend, waiting.node) != enrolled),
        )


def _node(backend: Backend, name: str) -> Node | None:
    state = backend.views.pool_of_node(name)
    return state.nodes[name] if state else None


@contextlib.asynccontextmanager
async def accept(socket: WebSocket) -> AsyncIterator[Channel]:
    """Ends quietly if the other end leaves."""

    async def send(frame: Frame) -> None:
        if socket.application_state is not WebSocketState.CONNECTED:
            raise Closed
        try:
            await (
                socket.send_bytes(frame) if isinstance(frame, bytes) else socket.send_text(frame)
            )
        except (WebSocketDisconnect, RuntimeError):  # uvicorn's error after a failed ping
            raise Closed from None

    async def receive() -> Frame:
        message = await socket.receive()
        if message["type"] == "websocket.disconnect":
            raise Closed
        frame: Frame = message.get("bytes") or message.get("text") or b""
        return frame

    with contextlib.suppress(Closed, OSError):
        await socket.accept()
        async with channel_over(send, receive) as channel:
            yield channel
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):
        await socket.close()
