"""Read a replica's output from its node, or from shared storage through another node."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gangline.api.backend import Backend
from gangline.api.calls import NODE_PATIENCE_S, call
from gangline.api.http import Failure
from gangline.core.rows import replica_row
from gangline.model.events import Presence
from gangline.model.programs import output_path
from gangline.processors.views import Found
from gangline.wire.channel import Closed
from gangline.wire.sessions import Begin, Done, Failed, ReadLog

STAND_INS = 2
# For a node that another can stand in for.
SHORT_PATIENCE_S = 2


class Source(NamedTuple):
    node: str
    launch: str
    path: str  # empty for the file that the node keeps

    @property
    def file(self) -> str:
        """A survivor writes on to it in the next attempt, as may all attempts to one path."""
        return self.path or self.launch


class Missing(Failure):
    """There is no such file."""


def source_of(found: Found, attempt: int, rank: int) -> Source | None:
    job = found.job
    if attempt >= len(job.attempts) or rank >= job.attempts[attempt].size:
        return None
    replica = replica_row(job, attempt, rank)
    role = next(each for each in job.spec.roles if each.name == replica.role)
    path = output_path(
        role.program.output,
        job=job.spec.name,
        job_id=job.id,
        attempt=int(replica.launch.split(".")[-2]),
        rank=rank,
        index=job.membership.index if job.membership else None,
        node=replica.node,
        role=role.name,
        user=job.user,
    )
    return Source(replica.node, replica.launch, path)


class Reader:
    """Keeps its place, so that a read that was cut off can be taken up through any node."""

    def __init__(
        self,
        backend: Backend,
        found: Found,
        offset: int,
        tail: int | None,
        deliver: Callable[[Begin | bytes], Awaitable[None]],
        patience_s: float = NODE_PATIENCE_S,
    ) -> None:
        self._backend, self._state, self._user = backend, found.state, found.job.user
        self.offset, self.tail = offset, tail
        self._deliver, self._patience_s = deliver, patience_s

    async def read(self, source: Source, *, follow: bool = False) -> None:
        """The API never opens the file: an agent does, as the job's owner."""
        short_s = min(self._patience_s, SHORT_PATIENCE_S)
        try:
            patience_s = short_s if source.path else self._patience_s
            return await self._read_through(source.node, source, follow, patience_s)
        except Failure as error:
            if error.status != 504 or not source.path:
                raise
            problems = error.problems
        others = [
            node.name
            for node in self._state.nodes.values()
            if node.presence is Presence.ALIVE and node.name != source.node
        ]
        for node in random.sample(others, min(len(others), STAND_INS)):
            try:
                # Never following, since it would wait for ever for a file that is not shared.
                return await self._read_through(node, source, False, short_s)
            except Failure as error:
                problems += error.problems
        raise Failure(504, "; ".join(problems))

    async def _read_through(
        self, node: str, source: Source, follow: bool, patience_s: float
    ) -> None:
        order = ReadLog(source.launch, source.path, self._user, self.offset, self.tail, follow)
        async with call(self._backend, node, order, patience_s) as agent:
            while True:
                try:
                    async with asyncio.timeout(None if follow else self._patience_s):
                        item = await agent.receive()
                except (Closed, TimeoutError):
                    raise Failure(504, f"{node} stopped sending the output") from None
                match item:
                    case bytes():
                        await self._deliver(item)
                        self.offset += len(item)
                    case Begin():
                        await self._deliver(item)
                        self.offset, self.tail = item.offset, None
                    case Failed(missing=True):
                        raise Missing(404, f"{node}: {item.problem}")
                    case Failed():
                        raise Failure(403, f"{node}: {item.problem}")
                    case Done():
                        return
