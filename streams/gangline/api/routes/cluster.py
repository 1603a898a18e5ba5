"""Routes for the cluster as a whole."""

from starlette.requests import Request
from starlette.responses import Response

from gangline import __version__
from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.http import Failure, read_json, reply, request_id
from gangline.api.routing import route
from gangline.core.queue_rows import queue_rows
from gangline.core.rows import notices
from gangline.formats.policy import amend_policy, policy_document
from gangline.model.access import Clearance
from gangline.model.base import Refused
from gangline.model.requests import ApplyPolicy, ConfirmOutage
from gangline.wire.topics import Topic


@route("GET", "/v1/status", Clearance.VIEWER)
async def status(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    states = backend.views.states
    gaps = [
        {
            "pool": state.pool.number,
            "part": gap.part,
            "start": gap.start / 1000,
            "end": gap.end / 1000,
        }
        for state in states
        for gap in state.pool.gaps
    ]
    told = [notice for state in states for notice in notices(state)]
    return reply({"version": __version__, "pools": len(states), "notices": told, "gaps": gaps})


@route("GET", "/v1/queues", Clearance.VIEWER)
async def list_queues(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    return reply([row for state in backend.views.states for row in queue_rows(state)])


@route("POST", "/v1/outage/confirm", Clearance.ADMIN)
async def confirm_outage(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    states = [state for state in backend.views.states if state.pool.outage_since is not None]
    if not states:
        raise Failure(409, "no outage is suspected")
    order = ConfirmOutage(request_id(request), caller_of(request).user)
    await backend.ask(Topic.ADMIN, [(state, order) for state in states])
    return reply({"pools": [state.pool.number for state in states]})


@route("GET", "/v1/policy", Clearance.VIEWER)
async def show_policy(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    return reply(policy_document(backend.policy))


@route("PUT", "/v1/policy", Clearance.ADMIN)
async def apply_policy(backend: Backend, request: Request) -> Response:
    """The body is a policy or one of MindCluster's tables, or a list of them to apply as one."""
    body = await read_json(request)
    named: list[tuple[str, object]] = [("policy", body)]
    if isinstance(body, list) and body:
        named = [(f"policy[{place}]", each) for place, each in enumerate(body)]
    await backend.catch_up()
    policy, states = amend_policy(backend.policy, named), backend.views.states
    for name, queue in policy.queues.items():
        if queue.pool >= len(states):
            raise Refused(f"policy: queues.{name}.pool: there is no pool {queue.pool}")
    order = ApplyPolicy(request_id(request), caller_of(request).user, policy)
    await backend.ask(Topic.ADMIN, [(state, order) for state in states])
    return reply(policy_document(backend.policy))
