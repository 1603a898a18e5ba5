"""The API process: the routes, over views of its own."""

import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import NamedTuple, get_args

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp

from gangline.api import cluster, jobs, logs, nodes, reports
from gangline.api.backend import Backend
from gangline.api.http import LOG_REPLIES, Failure, RequireToken, refusal
from gangline.model.base import Refused
from gangline.model.faults import FaultEvent
from gangline.model.housekeeping import LogRequest
from gangline.model.requests import AdminRequest, JobRequest
from gangline.processors.views import open_views
from gangline.wire.bus import Bus
from gangline.wire.readiness import announce_ready
from gangline.wire.tasks import until_first_ends

Handler = Callable[[Backend, Request], Awaitable[Response]]

ROUTES: list[tuple[str, str, Handler]] = [
    ("POST", "/v1/jobs", jobs.submit),
    ("GET", "/v1/jobs", jobs.list_jobs),
    ("GET", "/v1/jobs/{job}", jobs.show_job),
    ("GET", "/v1/jobs/{job}/why", jobs.explain),
    ("POST", "/v1/jobs/{job}/cancel", jobs.cancel),
    ("GET", "/v1/jobs/{job}/logs", logs.read_log),
    ("PUT", LOG_REPLIES + "{ticket:path}", logs.take_reply),
    ("DELETE", LOG_REPLIES + "{ticket:path}", logs.take_reply),
    ("GET", "/v1/nodes", nodes.list_nodes),
    ("GET", "/v1/nodes/{node}", nodes.show_node),
    ("POST", "/v1/nodes/{node}/service", nodes.set_service),
    ("POST", "/v1/nodes/{node}/faults", nodes.publish_fault),
    ("POST", "/v1/nodes/{node}/reset", nodes.reset_device),
    ("POST", "/v1/nodes/{node}/release", nodes.release),
    ("GET", "/v1/queues", cluster.list_queues),
    ("GET", "/v1/reports/{report}", reports.show_report),
    ("GET", "/v1/status", cluster.status),
    ("POST", "/v1/outage/confirm", cluster.confirm_outage),
    ("GET", "/v1/policy", cluster.show_policy),
    ("PUT", "/v1/policy", cluster.apply_policy),
]


class ApiOptions(NamedTuple):
    listener: socket.socket
    url: str  # at which agents reach this process
    token: str
    user: str
    folder: Path


def application(backend: Backend, token: str) -> ASGIApp:
    def route(method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                return await handler(backend, request)
            except Refused as error:
                return refusal(error.status if isinstance(error, Failure) else 422, *error.problems)
            except ClientDisconnect:
                return refusal(400, "the body was cut short")

        return Route(path, endpoint, methods=[method])

    routes = [route(*each) for each in ROUTES]
    return RequireToken(
        Router(
            [*routes, Mount("", refusal(404, "there is no such route"))], redirect_slashes=False
        ),
        token,
    )


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # every part handles signals the same way, outside


async def serve(bus: Bus, options: ApiOptions) -> None:
    async with bus.producer() as producer, open_views(bus, options.folder) as views:
        kinds = (*get_args(JobRequest), *get_args(AdminRequest), FaultEvent, LogRequest)
        await bus.publish_schemas(producer, *kinds)
        app = application(Backend(bus, producer, views, options.user, options.url), options.token)
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False
        )
        announce_ready()
        await until_first_ends(views.follow(), _Server(config).serve([options.listener]))
