"""The API process: the routes, over views of its own."""

import contextlib
import hmac
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, get_args

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp

from gangline.api.backend import Backend
from gangline.api.caller import Caller
from gangline.api.http import Failure, refusal
from gangline.api.routing import Endpoint, endpoints
from gangline.model.access import Clearance
from gangline.model.base import Refused
from gangline.model.faults import FaultEvent
from gangline.model.housekeeping import LogRequest
from gangline.model.requests import AdminRequest, JobRequest
from gangline.processors.views import open_views
from gangline.wire.bus import Bus
from gangline.wire.readiness import announce_ready
from gangline.wire.tasks import until_first_ends


class ApiOptions(NamedTuple):
    listener: socket.socket
    url: str  # at which agents reach this process
    token: str
    user: str
    folder: Path


def application(backend: Backend, token: str, user: str) -> ASGIApp:
    expected = f"Bearer {token}".encode()

    def route(each: Endpoint) -> Route:
        async def endpoint(request: Request) -> Response:
            if each.needs is not None:
                given = dict(request.scope["headers"]).get(b"authorization", b"")
                if not hmac.compare_digest(given, expected):
                    response = refusal(401, "the token is missing or wrong")
                    response.headers["WWW-Authenticate"] = "Bearer"
                    return response
                request.scope["caller"] = Caller(user, Clearance.ADMIN)
            try:
                return await each.handler(backend, request)
            except Refused as error:
                return refusal(error.status if isinstance(error, Failure) else 422, *error.problems)
            except ClientDisconnect:
                return refusal(400, "the body was cut short")

        return Route(each.path, endpoint, methods=[each.method])

    unknown = Mount("", refusal(404, "there is no such route"))
    return Router([*map(route, endpoints()), unknown], redirect_slashes=False)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # every part handles signals the same way, outside


async def serve(bus: Bus, options: ApiOptions) -> None:
    async with bus.producer() as producer, open_views(bus, options.folder) as views:
        kinds = (*get_args(JobRequest), *get_args(AdminRequest), FaultEvent, LogRequest)
        await bus.publish_schemas(producer, *kinds)
        app = application(Backend(bus, producer, views, options.url), options.token, options.user)
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False
        )
        announce_ready()
        await until_first_ends(views.follow(), _Server(config).serve([options.listener]))
