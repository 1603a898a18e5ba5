"""The routes for usage and for Hippo's flat tables."""

import asyncio
import time
from collections.abc import Iterator
from functools import cache
from typing import get_args

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.accounts import Accounts
from gangline.api.backend import Backend
from gangline.api.contract import (
    AnyOf,
    Contract,
    Key,
    shaped,
)
from gangline.api.http import Failure, fields_of, reply
from gangline.api.routing import route
from gangline.formats import fields as f
from gangline.model.access import Clearance
from gangline.reports import columns as c
from gangline.reports.tables import Scene, report_rows
from gangline.reports.terms import Stamp
from gangline.reports.usage.ledger import FIGURES, By
from gangline.reports.usage.periods import read_period

USAGE_PATIENCE_S = 100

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
    period = await asyncio.to_thread(read_period, start, end, zone, round(1000 * time.time()))
    late = "the journal is still being read, or Kafka is not answering; ask again in a while"
    async with backend.patiently(503, late, USAGE_PATIENCE_S):
        return reply(await _accounts(backend).usage(by, period))


@route("GET", "/v1/reports/{report}", Clearance.VIEWER, _TABLE)
async def show_report(backend: Backend, request: Request) -> Response:
    """It comes whole and not in pages, so that all its rows are of one moment."""
    if (name := request.path_params["report"]) not in c.COLUMNS:
        raise Failure(404, f"no report is named {name}; there are {', '.join(c.COLUMNS)}, usage")
    await backend.catch_up()
    stamp = Stamp(backend.bus.settings.cluster, round(time.time(), 3))
    rows = report_rows(name, Scene.of(backend.views.states), stamp)
    return Response(await asyncio.to_thread(_encoded, rows), media_type="application/json")


@cache
def _accounts(backend: Backend) -> Accounts:
    return Accounts(backend.bus, backend.views.folder / "usage.sqlite")


def _encoded(rows: Iterator[msgspec.Struct]) -> bytes:
    """Row by row, since one call for all of them would keep every other thread waiting."""
    return b"[%b]" % b",".join([msgspec.json.encode(row) for row in rows])
