"""Find the replica and the account that an order names."""

import asyncio
import contextlib

from gangline.agent.launching import accounts
from gangline.agent.launching.order import DOOR
from gangline.agent.ledger import Held
from gangline.agent.node import Node
from gangline.model.base import Refused

START_PATIENCE_S = 5


async def running(node: Node, launch: str) -> Held:
    """The API may know of a launch a moment before its keeper is ready for callers."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(START_PATIENCE_S):
            while not (held := node.ledger.held.get(launch)) or not held.status.ended:
                if held and (node.launches / launch / DOOR).exists():
                    return held
                await asyncio.sleep(0.02)
    raise Refused(f"replica {launch.rpartition('.')[2]} is not running on {node.ledger.node}")


async def account_of(node: Node, user: str) -> accounts.Account:
    return await asyncio.to_thread(accounts.find, node.options.account_name(user))
