"""The routes for usage and for Hippo's flat tables."""

import asyncio
from functools import cache
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response

from gangline.api.answers import json_reply
from gangline.api.aside import on_a_copy
from gangline.api.backend import Backend
from gangline.api.console.line import HistoryLine
from gangline.api.console.questions import Usage
from gangline.api.contract import (
    AnyOf,
    Contract,
    Key,
    shaped,
)
from gangline.api.http import Failure, fields_of
from gangline.api.routing import route
from gangline.formats import fields as f
from gangline.model.access import Clearance
from gangline.reports import columns as c
from gangline.reports.tables import build_report
from gangline.reports.terms import Stamp
from gangline.reports.usage.ledger import FIGURES, By
from gangline.reports.usage.periods import read_period
from gangline.wire.wall_clock import now_ms

_USAGE_ROW = {
    "type": "object",
    "properties": {each: {"type": "string"} for each in get_args(By)}
    | {each: {"type": "number"} for each in FIGURES}
    | {each: {"type": "string"} for each in ("from", "to")},
}
_USAGE = Contract(
    "Device hours by user, queue or project",
    shaped({"type": "array", "items": _USAGE_ROW}),
    {
        "by": Key(By, "What a row is for; `user` by default."),
        "from": Key(str, "The period's start, as `gangline report usage` takes it."),
        "to": Key(str, "Its end."),
        "timezone": Key(str, "In which dates are meant; UTC by default."),
    },
)
_TABLE = Contract(
    "A flat table of the cluster",
    AnyOf(list[c.NodeRow], list[c.RequestRow], list[c.SlotRow], list[c.SummaryRow]),
)


@route("GET", "/v1/reports/usage", Clearance.VIEWER, _USAGE)
async def show_usage(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        by: By = query.take("by", f.choice({each: each for each in get_args(By)}), "user")
        start, end = query.take("from", f.word, None), query.take("to", f.word, None)
        zone = query.take("timezone", f.word, "UTC")
    period = await asyncio.to_thread(read_period, start, end, zone, now_ms())
    question = Usage(period.end, period.start, str(period.zone), by)
    return json_reply(await _accountant(backend).ask(question))


@route("GET", "/v1/reports/{report}", Clearance.VIEWER, _TABLE)
async def show_report(backend: Backend, request: Request) -> Response:
    """It comes whole and not in pages, so that all its rows are of one moment."""
    if (name := request.path_params["report"]) not in c.COLUMNS:
        raise Failure(404, f"no report is named {name}; there are {', '.join(c.COLUMNS)}, usage")
    await backend.catch_up()
    stamp = Stamp(backend.bus.settings.cluster, now_ms() / 1000)
    states = backend.views.states
    return json_reply(await on_a_copy(states, lambda: build_report(name, states, stamp)))


@cache
def _accountant(backend: Backend) -> HistoryLine:
    """Not the console's historian, which would answer nothing while this read a long journal."""
    return HistoryLine(backend.bus.settings, backend.folder)
