"""Connect a client to a port on which a replica listens, and to no other."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

import psutil

from gangline.agent.node import Node
from gangline.agent.sessions.replicas import account_of, running
from gangline.model.base import Refused
from gangline.wire.channel import PIECE_BYTES, Channel, Closed, download, upload
from gangline.wire.sessions import Done, Forward, Ready

_Kind = Literal["tcp", "tcp4", "tcp6"]
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Listener(NamedTuple):
    process: psutil.Process
    descriptor: int
    address: str

    def still_has(self, port: int) -> bool:
        kind: _Kind = "tcp6" if ":" in self.address else "tcp4"
        return self.process.is_running() and self in _listeners(self.process, port, kind)


# By launch and port: a page opens many connections, and each process asked takes milliseconds.
_latest: dict[tuple[str, int], Listener] = {}


async def forward_port(api: Channel, node: Node, order: Forward) -> None:
    held = await running(node, order.launch)
    marks = {"GANGLINE_LAUNCH": order.launch, "GANGLINE_NODE": node.ledger.node}
    uid = (await account_of(node, held.start.user)).uid
    absent = Refused(f"no process of replica {held.launch.rank} listens on port {order.port}")
    listener = _latest.get(place := (order.launch, order.port))
    known = listener is not None and await asyncio.to_thread(listener.still_has, order.port)
    if not known:
        listener = await asyncio.to_thread(_find_listener, uid, marks, order.port)
    if not listener:
        raise absent
    for ended in [each for each in _latest if each[0] not in node.ledger.held]:
        del _latest[ended]
    _latest[place] = listener
    address = _LOOPBACK.get(listener.address, listener.address)
    # Any user can listen on another host's address, but we can connect only from one of ours.
    reader, writer = await asyncio.open_connection(
        address, order.port, limit=PIECE_BYTES, local_addr=(address, 0)
    )
    with contextlib.closing(writer):
        # Had it let go of the port meanwhile, the connection could be to anything.
        if not await asyncio.to_thread(listener.still_has, order.port):
            raise absent
        await api.send(Ready())
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(upload(reader, api))
                directions.create_task(download(api, writer))
        except* (OSError, Closed):
            pass  # a reset on either side ends both
    await api.send(Done())


def _find_listener(uid: int, marks: dict[str, str], port: int) -> Listener | None:
    for process in _processes(uid, marks):
        if found := _listeners(process, port, "tcp"):
            return found[0]
    return None


def _processes(uid: int, marks: dict[str, str]) -> Iterator[psutil.Process]:
    """By their variables, since a container's processes are not descended from the keeper."""
    marked = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.uids().effective == uid and marks.items() <= process.environ().items():
                marked.append(process)
    yield from reversed(marked)
    # A child may have cleared its variables, as one that sets its title does.
    for process in marked:
        with contextlib.suppress(psutil.Error):
            if process.parent() not in marked:
                children = process.children(recursive=True)
                yield from (
                    each for each in children if each not in marked and each.uids().effective == uid
                )


def _listeners(process: psutil.Process, port: int, kind: _Kind) -> list[Listener]:
    with contextlib.suppress(psutil.Error):
        return [
            Listener(process, each.fd, each.laddr.ip)
            for each in process.net_connections(kind)
            if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port
        ]
    return []
