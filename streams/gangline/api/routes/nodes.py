"""Routes for nodes."""

import re

from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.http import Failure, count, fields_of, read_json, reply, request_id
from gangline.api.routing import route
from gangline.core.records import Node
from gangline.core.rows import node_row
from gangline.core.state import State
from gangline.formats import fields as f
from gangline.model import limits
from gangline.model.access import Clearance
from gangline.model.faults import FaultEvent, FaultKind, FaultTally, fault_key
from gangline.model.requests import Release, ResetDevice, Service, SetService
from gangline.model.units import parse_duration
from gangline.wire.topics import Topic


@route("GET", "/v1/nodes", Clearance.VIEWER)
async def list_nodes(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    names = {name for state in backend.views.states for name in state.nodes}
    found = [_find(backend, name) for name in sorted(names, key=_natural)]
    return reply([node_row(state, node) for state, node in found])


@route("GET", "/v1/nodes/{node}", Clearance.VIEWER)
async def show_node(backend: Backend, request: Request) -> Response:
    return reply(node_row(*await _find_now(backend, request)))


@route("POST", "/v1/nodes/{node}/service", Clearance.ADMIN)
async def set_service(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        service = body.need("service", f.choice({each: each for each in Service}), Service.OPEN)
        reason = body.take("reason", f.text, "")[: limits.TEXT_LENGTH]
        deadline = body.take("deadline", f.within(parse_duration, 0, limits.DURATION_MS), 0)
    state, node = await _find_now(backend, request)
    order = SetService(
        request_id(request), caller_of(request).user, node.name, service, reason, deadline
    )
    await backend.order(Topic.ADMIN, state, order)
    return reply(node_row(state, node))


@route("POST", "/v1/nodes/{node}/reset", Clearance.ADMIN)
async def reset_device(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        device = body.need("device", count, 0)
    state, node = await _find_now(backend, request, device)
    order = ResetDevice(request_id(request), caller_of(request).user, node.name, device)
    await backend.order(Topic.ADMIN, state, order)
    return reply(node_row(state, node))


@route("POST", "/v1/nodes/{node}/release", Clearance.ADMIN)
async def release(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        device = body.take("device", count, None)
    state, node = await _find_now(backend, request, device)
    order = Release(request_id(request), caller_of(request).user, node.name, device)
    await backend.order(Topic.ADMIN, state, order)
    return reply(node_row(state, node))


@route("POST", "/v1/nodes/{node}/faults", Clearance.ADMIN)
async def publish_fault(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        device, code = body.take("device", count, None), body.need("code", _code, "")
        kind = body.take("kind", f.choice({each: each for each in FaultKind}), FaultKind.OCCUR)
        message = body.take("message", f.text, "")[: limits.TEXT_LENGTH]
        severity = body.take("severity", f.within(count, 0, 3), None)
    state, node = await _find_now(backend, request, device)
    key, identity = fault_key(device, code), request_id(request)
    if identity in backend.faults_sent:
        return reply(node_row(state, node))
    before = _tally(node, key)
    if kind is FaultKind.RECOVER and not (before and before.uncleared):
        active = ", ".join(
            each.tally.label for each in node.faults.values() if each.tally.uncleared
        )
        raise Failure(409, f"{node.name} has no such fault to clear; it has {active or 'none'}")
    # Another API process may have sent this very event, and then no change would ever come.
    repeat = before and before.ongoing and node.faults[key].blocks
    event = FaultEvent(identity, node.name, device, code, kind, message, severity)
    late = "the fault was sent but has not come through; are the monitor and the decider running?"
    async with backend.patiently(504, late):
        await backend.bus.send_for_node(backend.producer, Topic.FAULTS, node.name, event)
        if kind is FaultKind.RECOVER:
            await backend.views.until(lambda: _tally(node, key) != before)
        elif not repeat:
            await backend.views.until(lambda: _tally(node, key) not in (None, before))
    backend.faults_sent.append(identity)
    return reply(node_row(state, node))


async def _find_now(
    backend: Backend, request: Request, device: int | None = None
) -> tuple[State, Node]:
    """The node that the path names, as of everything decided so far."""
    await backend.catch_up()
    return _find(backend, request.path_params["node"], device)


def _find(backend: Backend, name: str, device: int | None = None) -> tuple[State, Node]:
    if (state := backend.views.pool_of_node(name)) is None:
        raise Failure(404, f"no node is named {name}")
    node = state.nodes[name]
    indexes = [each.index for each in node.registration.devices]
    if device is not None and device not in indexes:
        have = ", ".join(map(str, indexes)) or "none"
        raise Failure(404, f"{name} has no device {device}; it has {have}")
    return state, node


def _tally(node: Node, key: str) -> FaultTally | None:
    return node.faults[key].tally if key in node.faults else None


def _code(value: object) -> str:
    if not 0 < len(code := f.word(value)) <= limits.NAME_LENGTH:
        raise ValueError(f"must have 1 to {limits.NAME_LENGTH} characters")
    return code


def _natural(name: str) -> list[str]:
    """Puts node-2 before node-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
