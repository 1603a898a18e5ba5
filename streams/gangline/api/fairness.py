"""Keep one user from taking the API, or the pools' memory, from the rest."""

import asyncio
import contextlib
import hmac
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from starlette.requests import HTTPConnection

from gangline.api.gate import PEER_UID
from gangline.api.http import Failure
from gangline.core.state import State
from gangline.model import limits
from gangline.model.access import Grant, digest, id_in, split_pin
from gangline.model.requests import SubmitJob

T = TypeVar("T")

# A request that takes longer is waiting for something, and so holds up nobody.
TURN_S = 1.0
INLINE_BYTES = 16 * 1024


def sender_of(request: HTTPConnection, grants: Mapping[str, Grant]) -> object:
    """Whose turns it takes. Found without asking Kafka, as finding out the caller does."""
    token = split_pin(request.headers.get("authorization", "").partition(" ")[2].strip())[0]
    if (grant_id := id_in(token)) is None:
        return digest(token), request.scope.get("state", {}).get(PEER_UID)
    grant = grants.get(grant_id)
    return grant.user if grant and hmac.compare_digest(grant.digest, digest(token)) else None


class _Line:
    def __init__(self, width: int) -> None:
        self.places, self.members = asyncio.Semaphore(width), 0


class Turns:
    """So many of each sender's requests are served at once, and the rest wait in order."""

    def __init__(self, width: int = limits.REQUESTS_AT_ONCE, turn_s: float | None = TURN_S) -> None:
        self._width, self._turn_s = width, turn_s
        self._lines: dict[object, _Line] = {}

    @contextlib.asynccontextmanager
    async def turn(self, sender: object) -> AsyncIterator[None]:
        line = self._lines.get(sender) or self._lines.setdefault(sender, _Line(self._width))
        if line.members >= self._width + limits.REQUESTS_WAITING:
            raise Failure(
                429, f"you have the limit of {limits.REQUESTS_WAITING:,} requests waiting already"
            )
        with contextlib.ExitStack() as ending:
            line.members += 1
            ending.callback(self._leave, sender, line)
            await line.places.acquire()
            ending.callback(line.places.release)
            if self._turn_s is not None:
                timer = asyncio.get_running_loop().call_later(self._turn_s, ending.close)
                ending.callback(timer.cancel)
            yield

    def _leave(self, sender: object, line: _Line) -> None:
        line.members -= 1
        if not line.members:
            del self._lines[sender]


_reading = Turns(1, None)
_under_way: Counter[str] = Counter()


async def read_aside(user: str, size: int, read: Callable[[], T]) -> T:
    """A long body is read in a thread, and each user's one at a time."""
    if size <= INLINE_BYTES:
        return read()
    async with _reading.turn(user):
        return await asyncio.to_thread(read)


@contextlib.contextmanager
def room_for(
    user: str, requests: Sequence[tuple[State, SubmitJob]], states: Iterable[State]
) -> Iterator[None]:
    """Refuses all of them if the user would have too many jobs. Hold it until they are answered."""
    new = sum(request.request not in state.answers for state, request in requests)
    pools, wanted = [state.jobs for state in states], new + _under_way[user]
    if new and wanted + sum(map(len, pools)) > limits.JOBS_PER_USER:
        had = sum(job.user == user for jobs in pools for job in jobs.values())
        if wanted + had > limits.JOBS_PER_USER:
            raise Failure(
                409,
                f"{user} has {had + _under_way[user]:,} unfinished jobs, and {new:,} more would"
                f" pass the limit of {limits.JOBS_PER_USER:,}; wait, cancel some, or use an array",
            )
    _under_way[user] += new
    try:
        yield
    finally:
        _under_way[user] -= new
