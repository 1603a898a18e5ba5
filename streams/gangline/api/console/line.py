"""The API's end of the line to a historian, which it starts when it is first needed."""

import asyncio
import contextlib
import os
import sys
from asyncio.subprocess import PIPE, Process
from pathlib import Path

import msgspec

from gangline.api.answers import STATUS_BYTES, checked_body
from gangline.api.console.questions import Question
from gangline.api.http import Failure
from gangline.wire.settings import Settings

ANSWER_BYTES = 1 << 30
MOST_WAITING = 64
PATIENCE_S = 120


class HistoryLine:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self._process: Process | None = None
        self._turn, self._waiting = asyncio.Lock(), 0

    async def ask(self, question: Question) -> bytes:
        """Returns JSON."""
        if self._waiting >= MOST_WAITING:
            raise Failure(429, "too many questions about the past are waiting; ask again shortly")
        self._waiting += 1
        try:
            async with self._turn:
                line = msgspec.json.encode(question) + b"\n"
                # The first try may meet a historian that has just left for want of questions.
                answer = await self._exchange(line) or await self._exchange(line)
        finally:
            self._waiting -= 1
        if not answer:
            raise Failure(503, "the journal cannot be read; the API's log says why")
        return checked_body(answer[:STATUS_BYTES], answer[STATUS_BYTES:])

    async def _exchange(self, line: bytes) -> bytes | None:
        """Whatever cuts an exchange short ends the process, lest its answer go to the next."""
        process, self._process = self._process or await self._start(), None
        assert process.stdin and process.stdout
        try:
            if process.stdin.is_closing():
                return None
            async with asyncio.timeout(PATIENCE_S):
                process.stdin.write(line)
                answer = await process.stdout.readuntil(b"\n")
            self._process = process
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        except TimeoutError:
            raise Failure(504, f"the journal gave no answer in {PATIENCE_S} s") from None
        finally:
            if self._process is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
        return answer

    async def _start(self) -> Process:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "gangline.api.console.historian", self._folder),
            stdin=PIPE,
            stdout=PIPE,
            env=os.environ | self._settings.as_environment(),
            limit=ANSWER_BYTES,
        )
