"""Send a replica's output to the API."""

import asyncio
import contextlib
import json
import sys
from io import FileIO

from gangline.agent.launching.order import OUTPUT
from gangline.agent.node import Node
from gangline.agent.sessions import log_file
from gangline.agent.sessions.own_log import OwnLog
from gangline.agent.sessions.replicas import account_of
from gangline.model.base import Refused
from gangline.wire.channel import PIECE_BYTES, Channel
from gangline.wire.sessions import Begin, Done, Failed, ReadLog


async def send_log(api: Channel, node: Node, order: ReadLog) -> None:
    await (_send_users_file if order.path else _send_own)(api, node, order)


async def _send_own(api: Channel, node: Node, order: ReadLog) -> None:
    path, tail = node.launches / order.launch / OUTPUT, order.tail
    while order.follow and not path.exists():
        tail = None  # all that it will hold is new
        await asyncio.sleep(log_file.POLL_S)
    try:
        file = FileIO(path)
    except OSError as error:
        problem = f"cannot read the output of {order.launch}: {error.strerror}"
        return await api.send(Failed(problem, isinstance(error, FileNotFoundError)))
    with file:
        log = await asyncio.to_thread(OwnLog, file, order.offset, tail)
        await api.send(Begin(sent := log.offset))
        while True:
            if order.follow and log.size < log.offset:  # it was cut short
                log.offset = 0
            for offset, piece in log.pieces():
                if offset != sent:
                    await api.send(Begin(offset))
                await api.send(piece)
                sent = offset + len(piece)
                await asyncio.sleep(0)  # a fast reader must not hold up the heartbeats
            if not order.follow:
                return await api.send(Done())
            await asyncio.sleep(log_file.POLL_S)


async def _send_users_file(api: Channel, node: Node, order: ReadLog) -> None:
    owner = await account_of(node, order.user)
    wanted = {
        "path": order.path,
        "offset": order.offset,
        "tail": order.tail,
        "follow": order.follow,
        "account": None if owner.is_ours else (owner.uid, owner.gid, owner.groups),
    }
    pipe = asyncio.subprocess.PIPE
    reader = await asyncio.create_subprocess_exec(
        *(sys.executable, "-IS", log_file.__file__),
        stdin=pipe,
        stdout=pipe,
        # A link through /proc/self must lead neither to the agent's folder nor to its log.
        stderr=asyncio.subprocess.DEVNULL,
        cwd="/",
        limit=PIECE_BYTES,
    )
    assert reader.stdin and reader.stdout
    try:
        reader.stdin.write(json.dumps(wanted).encode() + b"\n")
        said = json.loads(await reader.stdout.readline() or "{}")
        if "problem" in said:
            problem = f"cannot read {order.path}: {said['problem']}"
            return await api.send(Failed(problem, said["missing"]))
        if "offset" in said:
            await api.send(Begin(said["offset"]))
        while piece := await reader.stdout.read(PIECE_BYTES):
            await api.send(piece)
        if await reader.wait():
            raise Refused(f"reading {order.path} failed part of the way through")
        await api.send(Done())
    finally:
        reader.stdin.close()
        with contextlib.suppress(ProcessLookupError):
            reader.kill()
        await reader.stdout.read()  # its pipe is closed only once it has been emptied
