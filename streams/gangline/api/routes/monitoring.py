"""Routes for Prometheus, for load balancers, and for programs that want to know the routes."""

import asyncio
from functools import cache
from typing import Any

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from gangline.api.backend import Backend
from gangline.api.contract import Content, Contract
from gangline.api.http import reply
from gangline.api.openapi.document import openapi_text
from gangline.api.routing import route
from gangline.model.access import Clearance

READY_WITHIN_S = 3
_TEXT = Content("text/plain")


class LagRow(Struct):
    """`offsets` are still to be read, from `read` on."""

    part: str
    topic: str
    partition: int
    offsets: int
    read: int


class Progress(Struct):
    processes: dict[str, int]
    lags: list[LagRow]


@route("GET", "/healthz", None, Contract("Whether this process is alive", _TEXT))
async def health(backend: Backend, request: Request) -> Response:
    return PlainTextResponse("ok\n")


@route("GET", "/readyz", None, Contract("Whether it can answer", _TEXT, refusals=(503,)))
async def readiness(backend: Backend, request: Request) -> Response:
    """It can if it reaches Kafka and has read the journal to its end."""
    async with backend.patiently(503, "not ready", READY_WITHIN_S):
        await backend.views.catch_up()
    return PlainTextResponse("ok\n")


@route("GET", "/metrics", Clearance.VIEWER, Contract("Metrics for Prometheus", _TEXT))
async def metrics(backend: Backend, request: Request) -> Response:
    return Response(await backend.metrics.scrape(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@route("GET", "/v1/progress", Clearance.VIEWER, Contract("Processes and their lag", Progress))
async def show_progress(backend: Backend, request: Request) -> Response:
    async with backend.patiently(503, "Kafka does not tell the offsets of the consumer groups"):
        found = await backend.metrics.progress()
    return reply(Progress(found.members, [LagRow(*each) for each in found.lags]))


@route("GET", "/openapi.json", None, Contract("This document", dict[str, Any]))
async def openapi(backend: Backend, request: Request) -> Response:
    return Response(await asyncio.to_thread(_document), media_type="application/json")


_document = cache(openapi_text)
