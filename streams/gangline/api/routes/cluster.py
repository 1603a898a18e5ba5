"""Routes for the cluster as a whole."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from gangline import __version__
from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.contract import (
    Contract,
    PolicyDocument,
    ref,
    shaped,
)
from gangline.api.fairness import read_aside
from gangline.api.http import Failure, fields_of, json_in, read_body, reply, request_id
from gangline.api.paging import LINK, PAGING, Page
from gangline.api.routing import route
from gangline.core.node_rows import notices
from gangline.core.pools import current_nodes
from gangline.core.queue_rows import QueueRow, queue_rows
from gangline.formats.policy import amend_policy, policy_document
from gangline.model.access import Clearance
from gangline.model.base import Refused
from gangline.model.requests import ApplyPolicy, ConfirmOutage
from gangline.wire.topics import Topic


class GapRow(Struct):
    """A time in which a part of the control plane was away."""

    pool: int
    part: str
    start: float
    end: float


class Status(Struct):
    version: str
    pools: int
    devices: int
    notices: list[str]
    gaps: list[GapRow]


class Confirmed(Struct):
    pools: list[int]


_TABLE = {"type": "object", "description": "One of MindCluster's fault tables."}
_ONE_OR_MORE = {"anyOf": [ref("Policy"), _TABLE, {"type": "array", "items": {"type": "object"}}]}
_QUEUES = Contract("List queues", list[QueueRow], PAGING, headers=LINK)
_CONFIRM = Contract(
    "Confirm that silent nodes are gone", Confirmed, refusals=(409,), repeatable=True
)
_APPLY = Contract("Apply a policy", PolicyDocument, body=shaped(_ONE_OR_MORE), repeatable=True)


@route("GET", "/v1/status", Clearance.VIEWER, Contract("What an operator should know", Status))
async def status(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    states = backend.views.states
    gaps = [
        GapRow(state.pool.number, gap.part, gap.start / 1000, gap.end / 1000)
        for state in states
        for gap in state.pool.gaps
    ]
    devices = sum(len(node.registration.devices) for _, node in current_nodes(states))
    told = [notice for state in states for notice in notices(state)]
    return reply(Status(__version__, len(states), devices, told, gaps))


@route("GET", "/v1/queues", Clearance.VIEWER, _QUEUES)
async def list_queues(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        page = Page(request, query)
    await backend.catch_up()
    rows = [row for state in backend.views.states for row in queue_rows(state)]
    return page.reply(
        rows, lambda row: f"{row.pool:04}.{row.name}", order=lambda key: key.split(".")
    )


@route("POST", "/v1/outage/confirm", Clearance.ADMIN, _CONFIRM)
async def confirm_outage(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    states = [state for state in backend.views.states if state.pool.outage_since is not None]
    if not states:
        raise Failure(409, "no outage is suspected")
    order = ConfirmOutage(request_id(request), caller_of(request).user)
    await backend.ask(Topic.ADMIN, [(state, order) for state in states])
    return reply(Confirmed([state.pool.number for state in states]))


@route("GET", "/v1/policy", Clearance.VIEWER, Contract("Show the policy", PolicyDocument))
async def show_policy(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    return reply(policy_document(backend.policy))


@route("PUT", "/v1/policy", Clearance.ADMIN, _APPLY)
async def apply_policy(backend: Backend, request: Request) -> Response:
    """The body is a policy or one of MindCluster's tables, or a list of them to apply as one."""
    user, data = caller_of(request).user, await read_body(request)
    body = await read_aside(user, len(data), lambda: json_in(data))
    named: list[tuple[str, object]] = [("policy", body)]
    if isinstance(body, list) and body:
        named = [(f"policy[{place}]", each) for place, each in enumerate(body)]
    await backend.catch_up()
    policy = await read_aside(user, len(data), lambda: amend_policy(backend.policy, named))
    states = backend.views.states
    for name, queue in policy.queues.items():
        if queue.pool >= len(states):
            raise Refused(f"policy: queues.{name}.pool: there is no pool {queue.pool}")
    order = ApplyPolicy(request_id(request), user, policy)
    await backend.ask(Topic.ADMIN, [(state, order) for state in states])
    return reply(policy_document(backend.policy))
