"""Write to this process's output from one thread, so that a full pipe stalls nothing else."""

import asyncio
import os
import select
import threading
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue

from gangline.model.base import Refused

_Task = tuple[int, memoryview, Future[None]]


async def write(descriptor: int, data: bytes | memoryview) -> None:
    if data:
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        _tasks().put((descriptor, memoryview(data), done))
        await asyncio.wrap_future(done)


@cache
def _tasks() -> SimpleQueue[_Task]:
    tasks: SimpleQueue[_Task] = SimpleQueue()
    # An executor's thread would keep a signal from ending the process while the pipe is full.
    threading.Thread(target=_work, args=[tasks], daemon=True).start()
    return tasks


def _work(tasks: SimpleQueue[_Task]) -> None:
    while True:
        descriptor, rest, done = tasks.get()
        try:
            while rest:
                try:
                    rest = rest[os.write(descriptor, rest) :]
                except BlockingIOError:  # another program has left it so
                    select.select([], [descriptor], [])
            done.set_result(None)
        except BrokenPipeError as error:
            done.set_exception(error)
        except OSError as error:
            done.set_exception(Refused(f"cannot write the output: {error.strerror}"))
