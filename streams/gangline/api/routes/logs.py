"""Routes for replicas' output."""

import asyncio
import contextlib

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.calls import NODE_PATIENCE_S, accept
from gangline.api.contract import (
    Content,
    Contract,
    Count,
    Key,
    whole,
)
from gangline.api.http import Failure, count, fields_of
from gangline.api.output import Missing, Reader, Source, source_of
from gangline.api.routes.jobs import find_job
from gangline.api.routing import route, socket_route
from gangline.core.records import Job
from gangline.formats import fields as f
from gangline.model.access import Clearance
from gangline.model.units import parse_whole
from gangline.processors.views import Found
from gangline.sim.machine import SIMULATED_LABEL
from gangline.wire.channel import Channel
from gangline.wire.sessions import Begin, Done, Failed, Note, Unread
from gangline.wire.tasks import until_first_ends

PART_BYTES = 4 * 1024 * 1024
TRY_AGAIN_S, AFTER_REFUSAL_S = 1, 10

_READ = Contract(
    "Read a replica's output",
    Content("text/plain"),
    {
        "replica": Key(Count, "Its rank; 0 by default."),
        "attempt": Key(Count, "The latest by default."),
        "offset": Key(Count, "The first byte to give."),
        "tail": Key(Count, "Begin so many lines before the end."),
        "patience": Key(
            whole(1, 60), f"Seconds to wait for the node; {NODE_PATIENCE_S} by default."
        ),
    },
    refusals=(409, 502, 504),
    headers={"Next-Offset": "Where to go on."},
)


class _Wanted:
    def __init__(self, request: HTTPConnection) -> None:
        with fields_of(dict(request.query_params)) as query:
            self.rank = query.take("replica", count, 0)
            self.attempt = query.take("attempt", count, None)
            self.offset = query.take("offset", count, 0)
            self.tail = query.take("tail", count, None)
            self.patience_s = query.take("patience", f.within(parse_whole, 1, 60), NODE_PATIENCE_S)
            self.follow = isinstance(request, WebSocket) and query.take("follow", f.flag, False)


class _Full(Exception):
    pass


async def own_job(backend: Backend, request: HTTPConnection, deed: str) -> Found:
    await backend.catch_up()
    found = find_job(backend, request.path_params["job"], caller_of(request).user)
    caller_of(request).must_own(found.job.user, deed)
    if found.job.tally:
        raise Failure(409, f"job {found.job.id} is an array; give the id of one of its members")
    return found


async def _find(backend: Backend, request: HTTPConnection, wanted: _Wanted) -> tuple[Found, int]:
    """The job and the attempt."""
    found = await own_job(backend, request, "read its output")
    job = found.job
    latest = max(len(job.attempts) - 1, 0)
    attempt = latest if wanted.attempt is None else wanted.attempt
    if not job.attempts and not wanted.follow:
        raise Failure(404, f"job {job.id} has not started, so it has no output")
    if attempt > latest:
        raise Failure(404, f"job {job.id} has attempts 0 to {latest}")
    size = job.spec.replicas if wanted.follow else job.attempts[attempt].size
    if wanted.rank >= size > 0:
        raise Failure(404, f"job {job.id} has replicas 0 to {size - 1}")
    return found, attempt


async def _read_to_end(reader: Reader, job: Job, attempt: int, source: Source) -> None:
    try:
        await reader.read(source)
    except Missing:
        if job.attempts[attempt].running_at is not None:
            raise


@route("GET", "/v1/jobs/{job}/logs", Clearance.USER, _READ)
async def read_log(backend: Backend, request: Request) -> Response:
    """Up to 4 MiB, and nothing at its end."""
    wanted = _Wanted(request)
    found, attempt = await _find(backend, request, wanted)
    body, start = bytearray(), wanted.offset

    async def keep(item: Begin | bytes) -> None:
        nonlocal start
        if isinstance(item, Begin):
            start = item.offset - len(body)
            return
        body.extend(item[: PART_BYTES - len(body)])
        if len(body) == PART_BYTES:
            raise _Full

    reader = Reader(backend, found, wanted.offset, wanted.tail, keep, wanted.patience_s)
    source = source_of(found, attempt, wanted.rank)
    assert source
    if (node := found.state.nodes.get(source.node)) and SIMULATED_LABEL in node.registration.labels:
        raise Failure(404, f"{node.name} is simulated, so its replicas have no output")
    with contextlib.suppress(_Full):
        await _read_to_end(reader, found.job, attempt, source)
    headers = {"X-Content-Type-Options": "nosniff", "Next-Offset": str(start + len(body))}
    return Response(bytes(body), media_type="text/plain", headers=headers)


@socket_route("/v1/jobs/{job}/logs", Clearance.USER)
async def stream_log(backend: Backend, socket: WebSocket) -> None:
    wanted = _Wanted(socket)
    found, attempt = await _find(backend, socket, wanted)
    async with accept(socket) as client:
        await until_first_ends(
            _Stream(backend, client, found, attempt, wanted).run(), client.closed()
        )


class _Stream:
    """One rank's output, from one attempt into the next."""

    def __init__(
        self, backend: Backend, client: Channel, found: Found, attempt: int, wanted: _Wanted
    ) -> None:
        self._backend, self._client, self._wanted = backend, client, wanted
        self._found, self._job, self._attempt = found, found.job, attempt
        self._reader = Reader(
            backend, found, wanted.offset, wanted.tail, self._deliver, wanted.patience_s
        )

    async def run(self) -> None:
        try:
            if self._wanted.follow:
                await self._follow()
            elif source := self._source(self._attempt):
                await self._finish(source)
            await self._client.send(Done())
        except Failure as error:
            await self._client.send(Failed(str(error)))
        await self._client.closed()

    def _source(self, attempt: int) -> Source | None:
        return source_of(self._found, attempt, self._wanted.rank)

    async def _deliver(self, item: Begin | bytes) -> None:
        await self._client.send(
            item if isinstance(item, bytes) else Begin(item.offset, self._attempt)
        )

    async def _follow(self) -> None:
        job, views = self._job, self._backend.views

        def attempt_is_over() -> bool:
            return job.ended is not None or len(job.attempts) > self._attempt + 1

        if not job.attempts:
            self._reader.tail = None
        await views.until(lambda: job.attempts or job.ended is not None)
        while True:
            source = self._source(self._attempt)
            if source and not attempt_is_over():
                await until_first_ends(self._keep_reading(source), views.until(attempt_is_over))
            await views.until(attempt_is_over)
            successor = self._source(self._attempt + 1)
            if source and not (successor and successor.file == source.file):
                try:
                    await self._finish(source)
                except Failure as error:
                    await self._client.send(Note(str(error)))
                self._reader.offset, self._reader.tail = 0, None
            if len(job.attempts) <= self._attempt + 1:
                return
            detail = job.attempts[self._attempt].detail
            self._attempt += 1
            await self._client.send(Begin(self._reader.offset, self._attempt))
            await self._client.send(
                Note(f"job {job.id} restarted as attempt {self._attempt}: {detail}")
            )

    async def _keep_reading(self, source: Source) -> None:
        """A node that is down must not end the wait for its job."""
        complaint = None
        while True:
            try:
                await self._reader.read(source, follow=True)
            except Failure as error:
                if str(error) != complaint:
                    await self._client.send(Note(complaint := str(error)))
                if error.status != 504:
                    await asyncio.sleep(AFTER_REFUSAL_S)
            await asyncio.sleep(TRY_AGAIN_S)

    async def _finish(self, source: Source) -> None:
        reader = self._reader
        try:
            await _read_to_end(reader, self._job, self._attempt, source)
        except Failure as error:
            if error.status != 504 or not source.path:
                raise
            await self._client.send(Unread(str(error), source.path, reader.offset, reader.tail))
