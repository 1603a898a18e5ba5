"""Routes for replicas' output: ask the node over the bus, and wait for it to dial back."""

import asyncio
import secrets

from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.http import LOG_REPLIES, Failure, count, fields_of, read_body
from gangline.api.routes.jobs import find_job
from gangline.api.routing import route
from gangline.core.rows import replica_rows
from gangline.model.access import Clearance
from gangline.model.housekeeping import LogRequest
from gangline.wire.topics import Topic

PART_BYTES = 4 * 1024 * 1024
ASK_AGAIN_S = 1.0
NODE_PATIENCE_S = 10


@route("GET", "/v1/jobs/{job}/logs", Clearance.USER)
async def read_log(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        rank, offset = query.take("replica", count, 0), query.take("offset", count, 0)
        number = query.take("attempt", count, None)
    await backend.catch_up()
    job = find_job(backend, request.path_params["job"]).job
    if not job.attempts:
        raise Failure(404, f"job {job.id} has not started, so it has no output")
    number = len(job.attempts) - 1 if number is None else number
    if number >= len(job.attempts):
        raise Failure(404, f"job {job.id} has attempts 0 to {len(job.attempts) - 1}")
    if rank >= job.attempts[number].size:
        raise Failure(404, f"job {job.id} has replicas 0 to {job.attempts[number].size - 1}")
    replica = replica_rows(job, number)[rank]
    data = await _fetch(backend, replica.node, replica.launch, offset)
    attempt = job.attempts[number]
    if data is None and attempt.running_at is not None:
        raise Failure(404, f"{replica.node} no longer has the output of {replica.launch}")
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(data or b"", media_type="text/plain", headers=headers)


@route("PUT", LOG_REPLIES + "{ticket:path}", None)
@route("DELETE", LOG_REPLIES + "{ticket:path}", None)
async def take_reply(backend: Backend, request: Request) -> Response:
    if (waiting := backend.log_tickets.get(request.path_params["ticket"])) is None:
        raise Failure(401, "the ticket is unknown or used")
    data = await read_body(request) if request.method == "PUT" else None
    if not waiting.done():
        waiting.set_result(data)
    return Response(status_code=204)


async def _fetch(backend: Backend, node: str, launch: str, offset: int) -> bytes | None:
    ticket = secrets.token_urlsafe()
    waiting: asyncio.Future[bytes | None] = asyncio.Future()
    backend.log_tickets[ticket] = waiting
    asking = LogRequest(launch, offset, PART_BYTES, f"{backend.url}{LOG_REPLIES}{ticket}")
    silence = (
        f"{node} did not send the output; is its agent running, and can it reach {backend.url}?"
    )
    try:
        async with backend.patiently(504, silence, NODE_PATIENCE_S):
            # An agent that is just starting reads only the requests made from then on.
            while not waiting.done():
                await backend.bus.send_for_node(backend.producer, Topic.LOG_REQUESTS, node, asking)
                await asyncio.wait([waiting], timeout=ASK_AGAIN_S)
        return waiting.result()
    finally:
        del backend.log_tickets[ticket]
