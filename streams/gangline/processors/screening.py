"""After a step has raised: find the cause on copies of the state, and go on without it."""

import asyncio
import logging
import traceback
from typing import NamedTuple

from msgspec.structs import replace

from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.records import Job
from gangline.core.state import State
from gangline.core.step import step
from gangline.model.journal import Garbage, JournalInput
from gangline.model.nodes import NodeReport
from gangline.model.requests import CancelJob, Request, UpdateJob
from gangline.processors import snapshots
from gangline.wire.commands import encode_commands
from gangline.wire.journal import Cursor, encode_step
from gangline.wire.topics import LARGEST_RECORD_BYTES

log = logging.getLogger(__name__)

USER = "gangline"


class Screened(NamedTuple):
    time: int  # earlier than was asked for, if a timer raises and nothing cures it
    remedies: list[JournalInput]  # the decider's own, to go before the others
    set_aside: dict[int, Garbage]  # by place among the inputs


async def screen(state: State, now: int, inputs: list[JournalInput]) -> Screened:
    """How to take a step that does not raise. Raises if not even an empty one can be taken."""
    trials, inputs, set_aside = _Trials(state, now), list(inputs), {}
    while error := await trials.error_of([]):
        if not await trials.cure(error, []):
            if trials.time <= state.pool.time:
                raise error
            log.error("timers are held back, since one raises", exc_info=error)
            trials.time = state.pool.time
    good = 0  # so many of the first inputs are known to pass
    while good < len(inputs) and (error := await trials.error_of(inputs)):
        bad = len(inputs)
        while bad - good > 1:
            # Such inputs come in runs, so the very next is tried first.
            middle = good + 1 if good - 1 in set_aside else (good + bad) // 2
            if earlier := await trials.error_of(inputs[:middle]):
                bad, error = middle, earlier
            else:
                good = middle
        message = inputs[good].message
        # These make room, and so may only have brought a waiting job to its turn.
        innocent = isinstance(message, NodeReport | CancelJob)
        if not (innocent and await trials.cure(error, inputs[:bad])):
            log.error("setting aside an input that makes the core raise", exc_info=error)
            request = message.request if isinstance(message, Request) else None
            set_aside[good] = Garbage(f"it made the core raise {_in_words(error)}", request)
            inputs[good] = replace(inputs[good], message=set_aside[good])
        good = bad
    return Screened(trials.time, trials.remedies, set_aside)


class _Trials:
    def __init__(self, state: State, now: int) -> None:
        self._state, self._packed = state, snapshots.pack(state, Cursor())
        self.time = now
        self.remedies: list[JournalInput] = []

    async def error_of(self, inputs: list[JournalInput]) -> Exception | None:
        await asyncio.sleep(0)  # the process has other pools
        state, cursor = snapshots.unpack(self._packed)
        inputs = self.remedies + inputs
        try:
            events = step(state, self.time, [each.message for each in inputs])
            gangs = dict.fromkeys(gangs_to_publish(state, events), 0)
            commands = encode_commands(issue_commands(state, events, gangs))
            records = [data for _, data in encode_step(state, cursor, inputs, events, commands)]
        except Exception as error:
            return error
        if (size := max(map(len, commands + records))) > LARGEST_RECORD_BYTES - 1024:
            return OverflowError(f"a record of {size:,} bytes is too large for Kafka")
        return None

    async def cure(self, error: Exception, inputs: list[JournalInput]) -> bool:
        """Hold the job that the core was working on, or else cancel it, if either helps."""
        if (job := _job_at_hand(error)) not in self._state.jobs:
            return False
        request = f"{USER}/{self._state.pool.step}/{job}"
        for remedy in (UpdateJob(request, USER, job, held=True), CancelJob(request, USER, job)):
            why = f"job {job} made the core raise {_in_words(error)}"
            attempt = [JournalInput("", 0, Garbage(why)), JournalInput("", 0, remedy)]
            if not await self.error_of(attempt + inputs):
                log.error("%s; sending %s", why, remedy, exc_info=error)
                self.remedies += attempt
                return True
        return False


def _job_at_hand(error: Exception) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    values = (value for frame in reversed(frames) for value in frame.f_locals.values())
    return next((value.id for value in values if isinstance(value, Job)), "")


def _in_words(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:500]
