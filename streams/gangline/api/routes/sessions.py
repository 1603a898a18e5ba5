"""Routes into a running replica: commands, terminals and ports. The API passes their bytes on."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Coroutine
from typing import Any

from starlette.websockets import WebSocket

from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.calls import CALLS, accept, call, take_answer
from gangline.api.http import Failure, count, fields_of
from gangline.api.routes.logs import own_job
from gangline.api.routing import socket_route
from gangline.core.rows import ReplicaRow, job_rows, job_state, replica_row
from gangline.formats import fields as f
from gangline.model.access import Clearance
from gangline.model.requests import CancelJob
from gangline.model.units import parse_whole
from gangline.processors.views import Found
from gangline.wire.channel import TERMINAL_WINDOW_BYTES, Channel, Closed
from gangline.wire.sessions import Done, Enter, Failed, Forward, Note, Order, Run
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

EXPLAIN_EVERY_S = 1
# For a job to end by itself once its terminal has, the wait for blame included.
ENDING_S = 60


@socket_route(CALLS + "{ticket}", None)
async def answer(backend: Backend, socket: WebSocket) -> None:
    await take_answer(backend, socket, socket.path_params["ticket"])


@socket_route("/v1/jobs/{job}/exec", Clearance.USER)
async def execute(backend: Backend, socket: WebSocket) -> None:
    with fields_of(dict(socket.query_params)) as query:
        rank = query.take("replica", count, 0)
    found = await own_job(backend, socket, "enter it")
    replica = _running(found, rank)

    async def enter(client: Channel) -> None:
        run = await _first_message(client)
        _record(socket, found, replica, f"runs {run.command[0][:200]!r}")
        await _relay(backend, client, replica.node, Enter(replica.launch, run, ends_job=False))

    async with accept(socket) as client:
        await _attend(client, enter(client))


@socket_route("/v1/jobs/{job}/forward", Clearance.USER)
async def forward(backend: Backend, socket: WebSocket) -> None:
    with fields_of(dict(socket.query_params)) as query:
        rank = query.take("replica", count, 0)
        port = query.take("port", f.within(parse_whole, 1, 65_535), None)
    found = await own_job(backend, socket, "enter it")
    replica = _running(found, rank)
    async with accept(socket) as client:
        if port is None:  # the client only asks whether it may
            await client.send(Done())
            return
        _record(socket, found, replica, f"connects to port {port}")
        await _attend(client, _relay(backend, client, replica.node, Forward(replica.launch, port)))


@socket_route("/v1/jobs/{job}/terminal", Clearance.USER)
async def terminal(backend: Backend, socket: WebSocket) -> None:
    """For a job that exists only for this connection, and so must not outlast it."""
    found = await own_job(backend, socket, "enter it")
    job, exited = found.job, False

    async def enter(client: Channel) -> None:
        nonlocal exited
        run = await _first_message(client)
        await _until_running(backend, client, found)
        replica = _running(found, 0)
        _record(socket, found, replica, f"runs {run.command[0][:200]!r}")
        order = Enter(replica.launch, run, ends_job=True)
        exited = await _relay(backend, client, replica.node, order)

    try:
        async with accept(socket) as client:
            await _attend(client, enter(client))
        if exited:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ENDING_S):
                    await backend.views.until(
                        lambda: job.outcome or job_state(job) not in ("running", "stopping")
                    )
    finally:
        if job.outcome is None:
            log.info("cancelling job %s, whose terminal has gone", job.id)
            cancel = CancelJob(uuid.uuid4().hex, caller_of(socket).user, job.id)
            with contextlib.suppress(Failure):  # the replica also ends itself when left alone
                await backend.ask(Topic.JOBS, [(found.state, cancel)])


def _running(found: Found, rank: int) -> ReplicaRow:
    job = found.job
    if job.open_attempt is None:
        raise Failure(409, f"job {job.id} is not running: its state is {job_state(job)}")
    if rank >= job.open_attempt.size:
        raise Failure(404, f"job {job.id} has replicas 0 to {job.open_attempt.size - 1}")
    return replica_row(job, len(job.attempts) - 1, rank)


def _record(socket: WebSocket, found: Found, replica: ReplicaRow, deed: str) -> None:
    """Never a command's arguments, which may hold a secret."""
    place = f"replica {replica.rank} of {found.job.user}'s job {found.job.id} on {replica.node}"
    log.info("%s %s in %s", caller_of(socket).user, deed, place)


async def _first_message(client: Channel) -> Run:
    if not isinstance(run := await client.receive(), Run):
        raise Failure(400, "the first message must say what to run")
    if run.size:
        client.window = TERMINAL_WINDOW_BYTES
    return run


async def _until_running(backend: Backend, client: Channel, found: Found) -> None:
    state, job = found
    said = None

    def waits() -> bool:
        return job.outcome is None and job_state(job) != "running"

    while waits():
        if job.queued and (reason := job_rows(state, brief=True)(job).reason) != said:
            await client.send(Note(f"job {job.id} waits: {(said := reason)}"))
        await until_first_ends(
            backend.views.until(lambda: not waits()), asyncio.sleep(EXPLAIN_EVERY_S)
        )


async def _attend(client: Channel, work: Coroutine[Any, Any, object]) -> None:
    """Until the client hangs up, which it does once it has taken the last message."""

    async def report() -> None:
        try:
            await work
        except Failure as error:
            await client.send(Failed(str(error)))
        await client.closed()

    await until_first_ends(report(), client.closed())


async def _relay(backend: Backend, client: Channel, node: str, order: Order) -> bool:
    """Say whether it came to its own end."""

    async def pass_input(agent: Channel) -> None:
        with contextlib.suppress(Closed):
            while True:
                await agent.send(await client.receive())

    async with call(backend, node, order) as agent:
        passing = asyncio.create_task(pass_input(agent))
        try:
            while True:
                try:
                    item = await agent.receive()
                except Closed:
                    raise Failure(502, f"the connection to {node} was lost") from None
                await client.send(item)
                if isinstance(item, Done | Failed):
                    return isinstance(item, Done)
        finally:
            passing.cancel()
