"""The API process: the routes, over views of its own."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import Awaitable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, get_args

import uvicorn
from msgspec import Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gangline.api.backend import Backend, Site
from gangline.api.fairness import Turns, sender_of
from gangline.api.gate import PEER_UID, Gate
from gangline.api.http import Failure, refusal
from gangline.api.routing import Endpoint, SocketEndpoint, endpoints, socket_endpoints
from gangline.model.base import Refused
from gangline.model.faults import FaultEvent
from gangline.model.housekeeping import LogRequest
from gangline.model.requests import AdminRequest, JobRequest
from gangline.processors.views import open_views
from gangline.wire.bus import Bus
from gangline.wire.dialing import peer_uid
from gangline.wire.readiness import announce_ready
from gangline.wire.tasks import until_first_ends

log = logging.getLogger(__name__)

MESSAGE_BYTES = 2 * 1024 * 1024
# With more requests than this under way, their senders take turns.
CROWD = 64


class ApiOptions(NamedTuple):
    listener: socket.socket
    tls: ssl.SSLContext | None
    account_listener: socket.socket | None  # the Unix socket, on which an account needs no token
    site: Site
    token: str
    user: str


class _Bare(Struct):
    """Starlette wraps a function in its handling of exceptions, and leaves any other app alone."""

    app: ASGIApp

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self.app(scope, receive, send)


def application(backend: Backend, token: str, user: str) -> ASGIApp:
    gate, turns = Gate(backend, token, user), Turns()
    under_way = 0

    async def admit_and_answer(each: Endpoint, request: Request) -> Response:
        if each.needs is not None:
            request.scope["caller"] = await gate.admit(request, each.needs)
        return await each.handler(backend, request)

    def route(each: Endpoint) -> Route:
        tally = backend.metrics.traffic.tally(each.method, each.path)

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            nonlocal under_way
            request, under_way, began = Request(scope, receive), under_way + 1, perf_counter()
            try:
                if under_way <= CROWD or each.needs is None:
                    response = await admit_and_answer(each, request)
                else:
                    async with turns.turn(sender_of(request, backend.grants)):
                        response = await admit_and_answer(each, request)
            except Refused as error:
                response = _answer(error)
            except ClientDisconnect:
                response = refusal(400, "the body was cut short")
            except asyncio.CancelledError:
                response = refusal(503, "this API is stopping; send the request again")
                response.headers["Retry-After"] = "1"
            except Exception:
                log.exception("%s %s failed", each.method, each.path)
                response = refusal(500, "this is a bug in Gangline; the API's log has more")
            finally:
                under_way -= 1
            tally.count(response.status_code, perf_counter() - began)
            await response(scope, receive, send)

        return Route(each.path, _Bare(answer), methods=[each.method])

    def socket_route(each: SocketEndpoint) -> WebSocketRoute:
        async def endpoint(websocket: WebSocket) -> None:
            try:
                if "origin" in websocket.headers:
                    raise Failure(403, "a web page may not open this")
                if each.needs is None:
                    return await each.handler(backend, websocket)
                caller = websocket.scope["caller"] = await gate.admit(websocket, each.needs)
                await until_first_ends(each.handler(backend, websocket), gate.until_revoked(caller))
            except Refused as error:
                await websocket.send_denial_response(_answer(error))

        return WebSocketRoute(each.path, endpoint)

    return _dispatcher([*map(route, endpoints())], [*map(socket_route, socket_endpoints())])


def _dispatcher(routes: list[Route], socket_routes: list[WebSocketRoute]) -> ASGIApp:
    """Starlette tries one pattern after another, so a path with no parameter is looked up first."""
    fixed = {
        (method, each.path): each.app
        for each in routes
        if not each.param_convertors
        for method in each.methods or ()
    }

    async def unknown(scope: Scope, receive: Receive, send: Send) -> None:
        alike = [each for each in routes if each.path_regex.match(scope["path"])]
        allowed = ", ".join(sorted({method for each in alike for method in each.methods or ()}))
        response = refusal(404, "there is no such route")
        if allowed and scope["type"] == "http":
            response = refusal(405, f"this route takes only {allowed}")
            response.headers["Allow"] = allowed
        await response(scope, receive, send)

    router = Router([*routes, *socket_routes, Mount("", unknown)], False, unknown)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await fixed.get((scope.get("method", ""), scope["path"]), router)(scope, receive, send)

    return dispatch


def _answer(error: Refused) -> Response:
    response = refusal(error.status if isinstance(error, Failure) else 422, *error.problems)
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif response.status_code == 429:
        response.headers["Retry-After"] = "1"
    return response


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # every part handles signals the same way, outside


class _AccountProtocol(HttpToolsProtocol):
    """Tells each request on the connection, in its scope's state, whose it is."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {PEER_UID: peer_uid(transport.get_extra_info("socket"))}


async def _listen(app: ASGIApp, listener: socket.socket, **options: Any) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws_max_size=MESSAGE_BYTES,
        ws_per_message_deflate=False,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        **options,
    )
    await _Server(config).serve([listener])


async def serve(bus: Bus, folder: Path, options: ApiOptions) -> None:
    async with bus.producer() as producer, open_views(bus, folder) as views:
        kinds = (*get_args(JobRequest), *get_args(AdminRequest), FaultEvent, LogRequest)
        await bus.publish_schemas(producer, *kinds)
        backend = Backend(bus, producer, views, folder, options.site)
        app = application(backend, options.token, options.user)
        tls = (lambda *_: options.tls) if options.tls else None
        servers = [_listen(app, options.listener, ssl_context_factory=tls)]
        if options.account_listener:
            servers.append(_listen(app, options.account_listener, http=_AccountProtocol))
        announce_ready()
        await until_first_ends(views.follow(), *servers)
