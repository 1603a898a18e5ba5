"""Carry connections from a loopback port to a replica's port, each on a channel of its own."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from gangline.cli.dial import Dialler
from gangline.cli.output import note
from gangline.client import FINAL_STATES, Client
from gangline.model.base import Refused
from gangline.wire.channel import PIECE_BYTES, Channel, Closed, download, upload
from gangline.wire.sessions import EndOfInput, Failed
from gangline.wire.tasks import until_first_ends

LOOPBACK = "127.0.0.1"
LOOK_AT_JOB_EVERY_S = 5


async def forward_port(
    client: Client, job: str, replica: int, local: int, port: int, announce: Callable[[int], None]
) -> None:
    """Until the job ends. After a restart, new connections reach the new replica."""
    api = Dialler(client, job)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(Closed, OSError):
            try:
                await asyncio.to_thread(_refuse_other_accounts, writer)
                async with api.open("forward", replica=replica, port=port) as channel:
                    if isinstance(answer := await channel.receive(), Failed):
                        raise Refused(answer.problem)
                    await _carry(channel, reader, writer)
            except Refused as error:
                note(str(error))

    async with api.open("forward", replica=replica):
        pass  # a refusal comes now, and not at the first connection
    try:
        server = await asyncio.start_server(serve, LOOPBACK, local, limit=PIECE_BYTES, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise Refused(f"cannot listen on port {local}: {cause}; give another LOCAL:") from None
    with contextlib.closing(server):
        announce(server.sockets[0].getsockname()[1])
        while True:
            await asyncio.sleep(LOOK_AT_JOB_EVERY_S)
            with contextlib.suppress(Refused):  # the API may come back
                if (row := await asyncio.to_thread(client.job, job))["state"] in FINAL_STATES:
                    return note(f"job {job} has ended: {row['state']}")


async def _carry(
    channel: Channel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """The agent says when both directions are done."""

    async def send() -> None:
        await upload(reader, channel)
        await asyncio.Future()

    async def receive() -> None:
        while isinstance(await download(channel, writer), EndOfInput):
            pass

    await until_first_ends(send(), receive())


def _refuse_other_accounts(writer: asyncio.StreamWriter) -> None:
    """Everyone on a shared login node can reach its loopback address. Only Linux tells who did."""
    if sys.platform == "linux":
        peer, own = (writer.get_extra_info(end)[1] for end in ("peername", "sockname"))
        if _owner_of_connection(peer, own) not in (0, os.geteuid()):
            raise Refused("a connection from another account on this host was refused")


def _owner_of_connection(source: int, target: int) -> int | None:
    host = f"{int.from_bytes(socket.inet_aton(LOOPBACK), sys.byteorder):08X}"
    for table in sorted(Path("/proc/net").glob("tcp*")):
        for line in table.read_text().splitlines():
            if f"{host}:{source:04X} " in line:
                _, own, remote, *_, uid, _, inode = line.split()[:10]
                ends = own.endswith(f":{source:04X}") and remote.endswith(f"{host}:{target:04X}")
                if ends and inode != "0":  # one that is closed already is listed as root's
                    return int(uid)
    return None
