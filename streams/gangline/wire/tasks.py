"""Run the loops of one process together."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any

EXIT_S = 5


async def until_first_ends(*loops: Coroutine[Any, Any, object]) -> None:
    """When one returns or raises, cancel the others and do as it did."""
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def exit_soon(status: int) -> None:
    """aiokafka can swallow a cancel, and Faust can leave tasks and threads that never end."""
    timer = threading.Timer(EXIT_S, os._exit, [status])
    timer.daemon = True
    timer.start()
