"""Make calls that may never return, such as to a wedged driver or a dead file server."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class Worker:
    """One call at a time, so that a hang costs one thread however often it is tried.

    The threads are daemons: an executor's would keep the agent from exiting.
    """

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._idle = threading.Lock()

    async def call(self, function: Callable[[], T]) -> T:
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()

        def run() -> None:
            try:
                result.set_result(function())
            except Exception as error:
                result.set_exception(error)
            finally:
                self._idle.release()

        try:
            async with asyncio.timeout(self._timeout_s):
                while not self._idle.acquire(blocking=False):
                    await asyncio.sleep(0.02)
                threading.Thread(target=run, daemon=True).start()
                return await asyncio.wrap_future(result)
        except TimeoutError:
            raise TimeoutError(f"no answer in {self._timeout_s:g}s") from None
