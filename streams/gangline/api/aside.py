"""Long work on the states, done in a forked child so that the API goes on answering.

The child has the states as they were at one moment, at no cost in copying, and may change them.
A thread would have neither, and would take turns with every request for the interpreter.
"""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Iterable
from typing import BinaryIO, NoReturn

from gangline.api.answers import STATUS_BYTES, answer_line, checked_body, refusal_line
from gangline.core.state import State
from gangline.model.base import Refused

log = logging.getLogger(__name__)

CHILDREN = 2
LONGEST_S = 120

_places = asyncio.Semaphore(CHILDREN)


async def on_a_copy(states: Iterable[State], work: Callable[[], object]) -> bytes:
    """Its result as JSON, or its refusal. It may use nothing but memory: no store, no Kafka."""
    async with _places:
        for state in states:
            state.refresh()  # here, or every child would do it again
        with os.fdopen(os.memfd_create("answer"), "r+b") as file:
            if not (child := os.fork()):
                _work_and_exit(work, file)
            try:
                await asyncio.to_thread(os.waitid, os.P_PID, child, os.WEXITED | os.WNOWAIT)
            finally:
                os.kill(child, signal.SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if status:
                raise RuntimeError(f"the child that worked on this ended with status {status}")
            file.seek(0)
            return await asyncio.to_thread(
                lambda: checked_body(file.read(STATUS_BYTES), file.read())
            )


def _work_and_exit(work: Callable[[], object], file: BinaryIO) -> NoReturn:
    try:
        gc.disable()  # it would touch, and so copy, every page
        # Or it would keep the API's connections open, and pass on to it the signals that it gets.
        signal.set_wakeup_fd(-1)
        os.closerange(3, file.fileno())
        os.closerange(file.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(LONGEST_S)
        try:
            line = answer_line(work())
        except Refused as refusal:
            line = refusal_line(refusal, 422)
        file.write(line)
        file.flush()
        os._exit(0)
    except Exception:
        log.exception("work on a copy of the state failed")
    finally:
        os._exit(1)
