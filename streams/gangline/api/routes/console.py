"""Routes for the console's pages. With `at`, in seconds, each shows the cluster as it was then."""

import asyncio
import contextlib
import gzip
import time
from functools import cache, lru_cache

from starlette.requests import Request
from starlette.responses import Response

from gangline.api.aside import on_a_copy
from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.console import contracts as c
from gangline.api.console import questions as q
from gangline.api.console.line import HistoryLine
from gangline.api.console.overview import overview
from gangline.api.console.pages import calendar, job_page, node_page
from gangline.api.http import count, fields_of, reply
from gangline.api.routes.jobs import find_job, in_full, job_reply, take_filter
from gangline.api.routing import route
from gangline.core.queue_rows import queue_rows
from gangline.formats import fields as f
from gangline.model.access import Clearance
from gangline.model.units import DAY
from gangline.wire.wall_clock import now_ms

QUIET_S = 25
MOST_DAYS = 366
COMPRESS_FROM_BYTES = 4096


@route("GET", "/v1/console/changes", Clearance.VIEWER, c.CHANGES)
async def await_change(backend: Backend, request: Request) -> Response:
    """Answers once the cluster's version is not `after`, or after a quiet while."""
    with fields_of(dict(request.query_params)) as query:
        after = query.take("after", count, None)
    await backend.catch_up()  # so that a cluster that is cut off from Kafka does not look quiet
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(backend.views.until(lambda: _version(backend) != after), QUIET_S)
    cluster = backend.bus.settings.cluster
    return reply(c.Change(_version(backend), time.time(), cluster))


@route("GET", "/v1/console/overview", Clearance.VIEWER, c.OVERVIEW)
async def show_overview(backend: Backend, request: Request) -> Response:
    """Every node and device by rack, and what needs a person."""
    if (at := _only_moment(request)) is not None:
        return await _recall(backend, request, q.Overview(at))
    await backend.catch_up()
    try:
        body = await asyncio.shield(_overview(backend, _version(backend)))
    except Exception:
        _overview.cache_clear()
        raise
    return await _send(request, body)


@route("GET", "/v1/console/series", Clearance.VIEWER, c.SERIES)
async def show_series(backend: Backend, request: Request) -> Response:
    """Allocation, goodput and interruptions over the last `span` seconds, or the whole journal."""
    with fields_of(dict(request.query_params)) as query:
        at, span = query.take("at", _ms, None), query.take("span", _ms, None)
    return await _recall(backend, request, q.Series(now_ms() if at is None else at, span))


@route("GET", "/v1/console/interruptions", Clearance.VIEWER, c.INTERRUPTIONS)
async def list_interruptions(backend: Backend, request: Request) -> Response:
    """The latest interrupted attempts, of one `job` or of all, each with its node and fault."""
    with fields_of(dict(request.query_params)) as query:
        at, job = query.take("at", _ms, None), query.take("job", f.text, None)
    return await _recall(backend, request, q.Interruptions(now_ms() if at is None else at, job))


@route("GET", "/v1/console/queues", Clearance.VIEWER, c.QUEUES)
async def list_queues(backend: Backend, request: Request) -> Response:
    """The rows of /v1/queues."""
    if (at := _only_moment(request)) is not None:
        return await _recall(backend, request, q.Queues(at))
    await backend.catch_up()
    return reply([row for state in backend.views.states for row in queue_rows(state)])


@route("GET", "/v1/console/reservations", Clearance.VIEWER, c.CALENDAR)
async def list_reservations(backend: Backend, request: Request) -> Response:
    """The rows of /v1/reservations."""
    with fields_of(dict(request.query_params)) as query:
        at = query.take("at", _ms, None)
        start, end = query.need("from", _ms, 0), query.need("until", _ms, 0)
        if not 0 <= end - start <= MOST_DAYS * DAY:
            query.complain("until", f"must be 0 to {MOST_DAYS} days after `from`")
    if at is not None:
        return await _recall(backend, request, q.Calendar(at, start, end))
    await backend.catch_up()
    return reply(calendar(backend.views.states, now_ms(), start, end))


@route("GET", "/v1/console/jobs", Clearance.VIEWER, c.JOBS)
async def list_jobs(backend: Backend, request: Request) -> Response:
    """The rows of /v1/jobs at an earlier time."""
    with fields_of(dict(request.query_params)) as query:
        at, limit = (
            query.need("at", _ms, 0),
            query.take("limit", f.within(count, 1, c.MOST_JOBS), 50),
        )
        wanted, skip = take_filter(query), query.take("skip", f.within(count, 0, c.MOST_SKIPPED), 0)
    wanted = in_full(backend, wanted, caller_of(request).user)
    return await _recall(backend, request, q.Jobs(at, wanted, skip, limit))


@route("GET", "/v1/console/jobs/{job}", Clearance.VIEWER, c.JOB_PAGE)
async def show_job(backend: Backend, request: Request) -> Response:
    """A job with its placement and why it waits, and its specification for those who own it."""
    name, caller = request.path_params["job"], caller_of(request)
    if (at := _only_moment(request)) is not None:
        return await _recall(backend, request, q.JobPage(at, name, caller))
    await backend.catch_up()
    state, job = find_job(backend, name, caller.user)
    owned = caller.owns(job.user)
    return await job_reply(state, job, lambda: job_page(state, job, now_ms(), owned=owned))


@route("GET", "/v1/console/nodes/{node}", Clearance.VIEWER, c.NODE_PAGE)
async def show_node(backend: Backend, request: Request) -> Response:
    """A node with its devices, rings, faults and repairs."""
    name = request.path_params["node"]
    if (at := _only_moment(request)) is not None:
        return await _recall(backend, request, q.NodePage(at, name))
    await backend.catch_up()
    return reply(node_page(backend.views.states, name))


def _version(backend: Backend) -> int:
    return sum(state.pool.step for state in backend.views.states)


@lru_cache(maxsize=1)
def _overview(backend: Backend, version: int) -> asyncio.Task[bytes]:
    """Worked out once, however many people are watching."""
    states = backend.views.states
    return asyncio.create_task(on_a_copy(states, lambda: overview(states)))


@cache
def _history(backend: Backend) -> HistoryLine:
    return HistoryLine(backend.bus.settings, backend.folder)


async def _recall(backend: Backend, request: Request, question: q.Question) -> Response:
    return await _send(request, await _history(backend).ask(question))


async def _send(request: Request, body: bytes) -> Response:
    headers = {"Vary": "Accept-Encoding"}
    if len(body) >= COMPRESS_FROM_BYTES and "gzip" in request.headers.get("accept-encoding", ""):
        body, headers["Content-Encoding"] = await asyncio.to_thread(gzip.compress, body, 1), "gzip"
    return Response(body, headers=headers, media_type="application/json")


def _only_moment(request: Request) -> int | None:
    with fields_of(dict(request.query_params)) as query:
        return query.take("at", _ms, None)


def _ms(value: object) -> int:
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(f.text(value))) <= c.LATEST_S:
            return round(1000 * seconds)
    raise ValueError("must be a number of seconds, such as 1798761600.5")
