"""Routes for nodes. Each action takes one node in its path, or a list as `nodes` in its body."""

import asyncio
from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.contract import (
    Contract,
    Count,
    Duration,
    Key,
    Keys,
    whole,
)
from gangline.api.http import Failure, count, fields_of, read_json, reply, request_id
from gangline.api.paging import LINK, PAGING, Page
from gangline.api.routing import Handler, route
from gangline.core.node_rows import NodeRow, node_row
from gangline.core.records import Node
from gangline.core.state import State
from gangline.core.upkeep import Upkeep, upkeep_of
from gangline.formats import fields as f
from gangline.model import limits
from gangline.model.access import Clearance
from gangline.model.faults import FaultEvent, FaultKind, FaultTally, fault_key
from gangline.model.node_ranges import expand_nodes, fold_nodes, natural
from gangline.model.requests import AdminRequest, Release, ResetDevice, Service, SetService
from gangline.model.units import parse_duration
from gangline.wire.codec import encode
from gangline.wire.topics import Topic

Found = list[tuple[State, Node]]

_LIST_OF_NODES = "Names, with commas and ranges such as `gpu-[01-16]`."
_NODES = {"nodes": Key(list[str] | str, _LIST_OF_NODES, required=True)}
_LIST = Contract(
    "List nodes",
    list[NodeRow],
    {"nodes": Key(str, _LIST_OF_NODES)} | PAGING,
    refusals=(404,),
    headers=LINK,
)
_UPKEEP = Contract("Whether nodes are fit for upkeep", list[Upkeep], body=_NODES, refusals=(404,))
_SERVICE = {
    "service": Key(Service, "What it may do from now on.", required=True),
    "reason": Key(str, "For others to read."),
    "deadline": Key(Duration, "For `draining`: how long its jobs may run on."),
}
_FAULT = {
    "code": Key(str, "Such as `xid-79`.", required=True),
    "device": Key(Count, "Its index. Without one, the fault is the whole node's."),
    "kind": Key(FaultKind, "`occur`, the default, lasts until a `recover`."),
    "message": Key(str, "Detail, for people."),
    "severity": Key(whole(0, 3), "Decides for a code that no table knows."),
}
_RESET = {"device": Key(Count, "Its index.", required=True)}
_RELEASE = {"device": Key(Count, "Its index. Without one, the whole node is released.")}


def _action(name: str, summary: str, keys: Keys) -> Callable[[Handler], Handler]:
    one = Contract(summary, NodeRow, body=keys, refusals=(404, 409), repeatable=True)
    many = replace(
        one, summary=f"{summary}, for each", answer=list[NodeRow], body=_NODES | {**keys}
    )

    def register(handler: Handler) -> Handler:
        route("POST", f"/v1/nodes/{name}", Clearance.ADMIN, many)(handler)
        return route("POST", f"/v1/nodes/{{node}}/{name}", Clearance.ADMIN, one)(handler)

    return register


@route("GET", "/v1/nodes", Clearance.VIEWER, _LIST)
async def list_nodes(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        names, page = query.take("nodes", _node_list, None), Page(request, query)
    await backend.catch_up()
    if names is None:
        names = _all_names(backend)
    else:
        names = sorted({node.name for _, node in _find(backend, names)}, key=natural)
    return page.reply(names, str, lambda name: node_row(*_find(backend, [name])[0]), natural)


@route("GET", "/v1/node-names", Clearance.VIEWER, Contract("Every node's name", list[str]))
async def list_names(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    return reply(_all_names(backend))


def _all_names(backend: Backend) -> list[str]:
    return _in_order(frozenset().union(*(each.nodes for each in backend.views.states)))


@lru_cache(maxsize=1)
def _in_order(names: frozenset[str]) -> list[str]:
    """Sorted once for all the pages."""
    return sorted(names, key=natural)


@route("GET", "/v1/nodes/{node}", Clearance.VIEWER, Contract("Show a node", NodeRow))
async def show_node(backend: Backend, request: Request) -> Response:
    return _rows(request, await _find_now(backend, [request.path_params["node"]]))


@route("POST", "/v1/nodes/upkeep", Clearance.ADMIN, _UPKEEP)
async def show_upkeep(backend: Backend, request: Request) -> Response:
    """Changes nothing; a list of nodes can be too long for a URL."""
    with fields_of(await read_json(request)) as body:
        names = _names(request, body)
    return reply([upkeep_of(node) for _, node in await _find_now(backend, names)])


@_action("service", "Open, cordon, drain or decommission a node", _SERVICE)
async def set_service(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        names = _names(request, body)
        service = body.need("service", f.choice({each: each for each in Service}), Service.OPEN)
        reason = body.take("reason", f.text, "")[: limits.TEXT_LENGTH]
        deadline = body.take("deadline", f.within(parse_duration, 0, limits.DURATION_MS), 0)
    found = await _find_now(backend, names)
    return await _order(backend, request, found, SetService, service, reason, deadline)


@_action("reset", "Reset a device of a node", _RESET)
async def reset_device(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        names, device = _names(request, body), body.need("device", count, 0)
    found = await _find_now(backend, names, device)
    return await _order(backend, request, found, ResetDevice, device)


@_action("release", "End a node's isolation and dismiss its faults", _RELEASE)
async def release(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        names, device = _names(request, body), body.take("device", count, None)
    return await _order(backend, request, await _find_now(backend, names, device), Release, device)


@_action("faults", "Raise or clear a fault on a node", _FAULT)
async def publish_fault(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        names = _names(request, body)
        device, code = body.take("device", count, None), body.need("code", _code, "")
        kind = body.take("kind", f.choice({each: each for each in FaultKind}), FaultKind.OCCUR)
        message = body.take("message", f.text, "")[: limits.TEXT_LENGTH]
        severity = body.take("severity", f.within(count, 0, 3), None)
    found = await _find_now(backend, names, device)
    key, identity, bus = fault_key(device, code), request_id(request), backend.bus
    if identity in backend.faults_sent:
        return _rows(request, found)
    if kind is FaultKind.RECOVER:
        _must_have_fault(found, key)
    arrivals = [_arrival(node, key, kind) for _, node in found]
    user = caller_of(request).user
    late = "the fault was sent but has not come through; are the monitor and the decider running?"
    async with backend.patiently(504, late):
        sent = [
            await backend.producer.send(
                bus.name(Topic.FAULTS),
                encode(FaultEvent(identity, name, device, code, kind, message, severity, user)),
                name.encode(),
                bus.partition_of(name),
            )
            for name in names
        ]
        await asyncio.gather(*sent)
        for has_arrived in arrivals:
            await backend.views.until(has_arrived)
    backend.faults_sent.append(identity)
    return _rows(request, found)


def _must_have_fault(found: Found, key: str) -> None:
    for _, node in found:
        if not ((tally := _tally(node, key)) and tally.uncleared):
            active = [each.tally.label for each in node.faults.values() if each.tally.uncleared]
            has = ", ".join(active) or "none"
            raise Failure(409, f"{node.name} has no such fault to clear; it has {has}")


def _arrival(node: Node, key: str, kind: FaultKind) -> Callable[[], bool]:
    """A test of whether a fault that is about to be sent has reached the views."""
    before = _tally(node, key)
    if kind is FaultKind.RECOVER:
        return lambda: _tally(node, key) != before
    # Another API process may have sent this very event, and then no change would ever come.
    repeat = bool(before and before.ongoing and node.faults[key].blocks)
    return lambda: repeat or _tally(node, key) not in (None, before)


async def _order(
    backend: Backend,
    request: Request,
    found: Found,
    kind: Callable[..., AdminRequest],
    *details: object,
) -> Response:
    identity, user = request_id(request), caller_of(request).user
    orders = [
        (state, kind(f"{identity}/{place}", user, node.name, *details))
        for place, (state, node) in enumerate(found)
    ]
    answers = zip(found, await backend.ask(Topic.ADMIN, orders), strict=True)
    refusals = {node.name: answer.refusal for (_, node), answer in answers if answer.refusal}
    if refusals:
        done = [node.name for _, node in found if node.name not in refusals]
        problems = list(refusals.values())[: f.MOST_PROBLEMS]
        raise Failure(409, *problems, *([f"it was done for {_some(done)}"] if done else []))
    return _rows(request, found)


def _rows(request: Request, found: Found) -> Response:
    rows = [node_row(*each) for each in found]
    return reply(rows[0] if "node" in request.path_params else rows)


def _names(request: Request, body: f.Fields) -> list[str]:
    if "node" in request.path_params:
        return [request.path_params["node"]]
    return body.need("nodes", _node_list, [])


def _node_list(value: object) -> list[str]:
    return expand_nodes(*f.words(value))


async def _find_now(backend: Backend, names: list[str], device: int | None = None) -> Found:
    """As of everything decided so far."""
    await backend.catch_up()
    return _find(backend, names, device)


def _find(backend: Backend, names: list[str], device: int | None = None) -> Found:
    pools = {name: backend.views.pool_of_node(name) for name in names}
    if unknown := [name for name, state in pools.items() if state is None]:
        raise Failure(404, f"no node is named {_some(unknown)}")
    found = [(state, state.nodes[name]) for name, state in pools.items() if state]
    for _, node in found if device is not None else ():
        if device not in (indexes := [each.index for each in node.registration.devices]):
            have = ", ".join(map(str, indexes)) or "none"
            raise Failure(404, f"{node.name} has no device {device}; it has {have}")
    return found


def _some(names: list[str]) -> str:
    more = len(names) - f.MOST_PROBLEMS
    return fold_nodes(names[: f.MOST_PROBLEMS]) + (f" and {more:,} more" if more > 0 else "")


def _tally(node: Node, key: str) -> FaultTally | None:
    return node.faults[key].tally if key in node.faults else None


def _code(value: object) -> str:
    if not 0 < len(code := f.word(value)) <= limits.NAME_LENGTH:
        raise ValueError(f"must have 1 to {limits.NAME_LENGTH} characters")
    return code
