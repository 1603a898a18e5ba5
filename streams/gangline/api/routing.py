"""The table of routes, which the modules of `routes` fill as they are loaded."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from gangline.api import routes
from gangline.api.backend import Backend
from gangline.api.contract import Contract
from gangline.model.access import Clearance

Handler = Callable[[Backend, Request], Awaitable[Response]]
# It accepts the connection itself, and may refuse only before that.
SocketHandler = Callable[[Backend, WebSocket], Coroutine[Any, Any, None]]


class Endpoint(NamedTuple):
    method: str
    path: str
    # None takes no token: the route tells nothing of the cluster, or checks a ticket of its own.
    needs: Clearance | None
    handler: Handler
    contract: Contract | None  # None for the console's files, which are no part of the API


class SocketEndpoint(NamedTuple):
    path: str
    needs: Clearance | None
    handler: SocketHandler


_ENDPOINTS: list[Endpoint] = []
_SOCKET_ENDPOINTS: list[SocketEndpoint] = []


def route(
    method: str, path: str, needs: Clearance | None, contract: Contract | None = None
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _ENDPOINTS.append(Endpoint(method, path, needs, handler, contract))
        return handler

    return register


def socket_route(path: str, needs: Clearance | None) -> Callable[[SocketHandler], SocketHandler]:
    """A WebSocket. Its handler is cancelled when the caller's token ends."""

    def register(handler: SocketHandler) -> SocketHandler:
        _SOCKET_ENDPOINTS.append(SocketEndpoint(path, needs, handler))
        return handler

    return register


def endpoints() -> list[Endpoint]:
    _load_routes()
    return _ENDPOINTS


def socket_endpoints() -> list[SocketEndpoint]:
    _load_routes()
    return _SOCKET_ENDPOINTS


def _load_routes() -> None:
    for module in pkgutil.iter_modules(routes.__path__):
        importlib.import_module(f"{routes.__name__}.{module.name}")
