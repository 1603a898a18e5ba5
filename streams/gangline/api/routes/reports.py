"""The route for Hippo's flat tables."""

import time

from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.http import Failure, reply
from gangline.api.routing import route
from gangline.model.access import Clearance
from gangline.reports.columns import COLUMNS
from gangline.reports.tables import build_report
from gangline.reports.terms import Stamp


@route("GET", "/v1/reports/{report}", Clearance.VIEWER)
async def show_report(backend: Backend, request: Request) -> Response:
    if (name := request.path_params["report"]) not in COLUMNS:
        raise Failure(404, f"no report is named {name}; there are {', '.join(COLUMNS)}")
    await backend.catch_up()
    stamp = Stamp(backend.bus.settings.cluster, round(time.time(), 3))
    return reply(build_report(name, backend.views.states, stamp))
