"""Fetch replicas' output, to its present end or as it comes."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncGenerator, Sequence

from gangline.agent.sessions.log_file import open_at, pieces
from gangline.cli.dial import Dialler, Unreachable
from gangline.cli.log_text import Exact, Harmless, Prefixed, last_drawing
from gangline.cli.output import note
from gangline.cli.writing import write
from gangline.client import RECONNECT_S, Client, Json
from gangline.model.base import Refused
from gangline.wire.channel import Closed
from gangline.wire.sessions import Begin, Done, Failed, Note, Unread

READ_AT_ONCE = 16
QUICK_PATIENCE_S = 2
LONGEST_SHOWN = 400


class Logs:
    def __init__(
        self,
        client: Client,
        job: str,
        attempt: int | None,
        tail: int | None = None,
        *,
        follow: bool = False,
        patience_s: int | None = None,
    ) -> None:
        self._api, self._follow = Dialler(client, job), follow
        self._query = {"attempt": attempt, "tail": tail, "patience": patience_s}
        # All replicas tell of the same restart.
        self._noted: set[str] = set()

    async def read(self, rank: int) -> AsyncGenerator[bytes, None]:
        """Takes up where it was if the API restarts."""
        query, offset, heard = dict(self._query), 0, time.monotonic()
        follow = "true" if self._follow else None
        while True:
            try:
                async with self._api.open(
                    "logs", replica=rank, offset=offset, follow=follow, **query
                ) as api:
                    while True:
                        match item := await api.receive():
                            case bytes():
                                offset += len(item)
                                yield item
                            case Begin():
                                offset = item.offset
                                query |= {"attempt": item.attempt, "tail": None}
                            case Unread():
                                async for piece in self._read_here(item):
                                    offset += len(piece)
                                    yield piece
                            case Note():
                                self._note(item.text)
                            case Failed():
                                raise Refused(item.problem)
                            case Done():
                                return
            except Closed:
                heard = time.monotonic()
            except Unreachable:
                if time.monotonic() - heard > RECONNECT_S:
                    raise
            await asyncio.sleep(0.2)

    async def _read_here(self, unread: Unread) -> AsyncGenerator[bytes, None]:
        """This host may share the storage. The rights are those of the person asking."""
        try:
            with open_at(unread.path, unread.offset, unread.tail) as file:
                for piece in pieces(file):
                    yield piece
        except OSError as error:
            problem = f"{unread.problem}; here: cannot read {unread.path}: {error.strerror}"
            if not self._follow:
                raise Refused(problem) from None
            self._note(problem)

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            note(text)

    async def whole(self, rank: int) -> bytes:
        return b"".join([piece async for piece in self.read(rank)])

    async def all_whole(self, ranks: Sequence[int]) -> list[bytes]:
        slots = asyncio.Semaphore(READ_AT_ONCE)

        async def one(rank: int) -> bytes:
            async with slots:
                return await self.whole(rank)

        return await asyncio.gather(*map(one, ranks))

    async def print_one(self, rank: int, descriptor: int = 1) -> None:
        await self._print(rank, descriptor, Harmless() if os.isatty(descriptor) else Exact(), None)

    async def print_all(self, ranks: Sequence[int]) -> None:
        """In order of rank, unless it follows. One that cannot be read does not stop the rest."""
        slots = asyncio.Semaphore(len(ranks) if self._follow else READ_AT_ONCE)
        width, terminal = len(str(ranks[-1])), os.isatty(1)
        problems: list[str] = []
        tasks: list[asyncio.Task[None]] = []

        async def one(rank: int, before: asyncio.Task[None] | None) -> None:
            async with slots:
                try:
                    text = Prefixed(f"[{rank:>{width}}] ", terminal=terminal)
                    await self._print(rank, 1, text, before)
                except Refused as error:
                    problems.extend(error.problems)
            if before:
                await before

        for rank in ranks:
            before = tasks[-1] if tasks and not self._follow else None
            tasks.append(asyncio.create_task(one(rank, before)))
        await asyncio.gather(*tasks)
        if problems:
            raise Refused(*dict.fromkeys(problems))

    async def _print(
        self, rank: int, descriptor: int, text: Exact, before: asyncio.Task[None] | None
    ) -> None:
        async with contextlib.aclosing(self.read(rank)) as output:
            async for piece in output:
                if before:
                    await before
                await write(descriptor, text.feed(piece))
        await write(descriptor, text.finish())


def follow_job(client: Client, job: str, replica: int, *, to_stderr: bool = False) -> Json:
    """Print its output from the first attempt on, and return the job once it has ended."""
    asyncio.run(Logs(client, job, 0, follow=True).print_one(replica, 2 if to_stderr else 1))
    return client.job(job)


def last_lines(client: Client, job: str, attempt: int, rank: int, count: int = 10) -> list[str]:
    """The end of a replica's output, safe to print. Raises Refused, soon, if it cannot be had."""
    logs = Logs(client, job, attempt, count, patience_s=QUICK_PATIENCE_S)
    output = asyncio.run(logs.whole(rank))
    lines = output.removesuffix(b"\n").split(b"\n") if output else []
    return [last_drawing(line)[:LONGEST_SHOWN] for line in lines]
