"""The table of routes, which the modules of `routes` fill as they are loaded."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from gangline.api import routes
from gangline.api.backend import Backend
from gangline.model.access import Clearance

Handler = Callable[[Backend, Request], Awaitable[Response]]


class Endpoint(NamedTuple):
    method: str
    path: str
    # None takes no token: the route tells nothing of the cluster, or checks a ticket of its own.
    needs: Clearance | None
    handler: Handler


_ENDPOINTS: list[Endpoint] = []


def route(method: str, path: str, needs: Clearance | None) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _ENDPOINTS.append(Endpoint(method, path, needs, handler))
        return handler

    return register


def endpoints() -> list[Endpoint]:
    for module in pkgutil.iter_modules(routes.__path__):
        importlib.import_module(f"{routes.__name__}.{module.name}")
    return _ENDPOINTS
