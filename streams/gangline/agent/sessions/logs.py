"""Send a replica's output to the API."""

import asyncio
import contextlib
import json
import sys

from gangline.agent.node import Node
from gangline.agent.runner import OUTPUT
from gangline.agent.sessions import log_file
from gangline.agent.sessions.replicas import account_of
from gangline.model.base import Refused
from gangline.wire.channel import PIECE_BYTES, Channel
from gangline.wire.sessions import Begin, Done, Failed, ReadLog


async def send_log(api: Channel, node: Node, order: ReadLog) -> None:
    owner = await account_of(node, order.user) if order.path else None
    wanted = {
        "path": order.path or str(node.launches / order.launch / OUTPUT),
        "offset": order.offset,
        "tail": order.tail,
        "follow": order.follow,
        "account": (owner.uid, owner.gid, owner.groups) if owner and not owner.is_ours else None,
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
    what = order.path or f"the output of {order.launch}"
    try:
        reader.stdin.write(json.dumps(wanted).encode() + b"\n")
        said = json.loads(await reader.stdout.readline() or "{}")
        if "problem" in said:
            return await api.send(Failed(f"cannot read {what}: {said['problem']}", said["missing"]))
        if "offset" in said:
            await api.send(Begin(said["offset"]))
        while piece := await reader.stdout.read(PIECE_BYTES):
            await api.send(piece)
        if await reader.wait():
            raise Refused(f"reading {what} failed part of the way through")
        await api.send(Done())
    finally:
        reader.stdin.close()
        with contextlib.suppress(ProcessLookupError):
            reader.kill()
        await reader.stdout.read()  # its pipe is closed only once it has been emptied
