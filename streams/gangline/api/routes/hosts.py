"""Routes that enrol hosts and revoke them."""

import contextlib
import re
import secrets
import uuid
from collections.abc import AsyncIterator

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import Caller, caller_of
from gangline.api.contract import (
    Contract,
    Key,
)
from gangline.api.grants import issue, live_grant, mint, revoke
from gangline.api.hosts import host_grants, kafka_user
from gangline.api.http import SMALL_BODY_BYTES, Failure, fields_of, read_json, reply
from gangline.api.node_keys import digest_on_this_host
from gangline.api.paging import LINK, PAGING, Page
from gangline.api.routing import route
from gangline.formats import fields as f
from gangline.model.access import Clearance, Enrolment, Grant
from gangline.model.events import Presence
from gangline.model.requests import Service, SetService
from gangline.model.validation import name_problems
from gangline.wire import principals
from gangline.wire.admin import administering
from gangline.wire.topics import Topic

REVOKED = "its credential was revoked"


class HostRow(Struct):
    name: str
    enrolled: float
    presence: Presence | None
    kafka_user: str


class RevokedHost(Struct):
    """`join_tokens` are the ids of those that were revoked with it."""

    name: str
    join_tokens: list[str]


_CLAIM = {
    "name": Key(str, "The node's name.", required=True),
    "key_digest": Key(str, "SHA-256, in hexadecimal, of a secret that it keeps.", required=True),
}
_ENROL = Contract("Enrol a host", Enrolment, {}, _CLAIM, (201,), refusals=(409, 504))
_LIST = Contract("List enrolled hosts", list[HostRow], PAGING, headers=LINK)
_REVOKE = Contract("Revoke a host", RevokedHost, refusals=(409, 504))


@route("POST", "/v1/hosts", Clearance.JOIN, _ENROL)
async def enrol(backend: Backend, request: Request) -> Response:
    """Safe to repeat for whoever has the same key; each answer has a new password."""
    with fields_of(await read_json(request, SMALL_BODY_BYTES)) as body:
        name, key_digest = body.need("name", f.word, "host"), body.need("key_digest", _digest, "")
        body.problems += name_problems("name", name)
    if not backend.host_brokers:
        raise Failure(409, "this cluster enrols no hosts; see `up --listen` in docs/operating.md")
    caller = caller_of(request)
    _check_claim(backend, caller, name, key_digest)
    known = host_grants(backend, name)
    grant = known[0] if known else mint(name, Clearance.HOST, None)[1]
    grant = replace(grant, digest=key_digest, parent=caller.token)
    # The journal comes first, so that there is never a credential that `hosts` does not list.
    await issue(backend, caller.user, grant)
    cluster, user = backend.bus.settings.cluster, kafka_user(backend, grant)
    password = secrets.token_hex(24)
    async with _kafka_admin(backend) as admin:
        await principals.add_agent_user(admin, cluster, user, password)
        await backend.catch_up()
        try:
            # Again, since a revocation or another host's claim may have come in between.
            _check_claim(backend, caller, name, key_digest)
        except Failure:
            await principals.remove_agent_user(admin, user)
            await revoke(backend, caller.user, [grant.id])
            raise
    state = backend.views.pool_of_node(name)
    if state and state.nodes[name].reason == REVOKED:
        opening = SetService(uuid.uuid4().hex, caller.user, name, Service.OPEN)
        await backend.order(Topic.ADMIN, state, opening)
    authorities = backend.host_brokers_authority, backend.authority.decode()
    return reply(Enrolment(backend.host_brokers, cluster, user, password, *authorities), 201)


@route("GET", "/v1/hosts", Clearance.ADMIN, _LIST)
async def list_hosts(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        page = Page(request, query)
    await backend.catch_up()
    grants = sorted(host_grants(backend), key=_place)
    return page.reply(grants, _place, lambda grant: _row(backend, grant))


@route("DELETE", "/v1/hosts/{name}", Clearance.ADMIN, _REVOKE)
async def revoke_host(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    name, by = request.path_params["name"], caller_of(request).user
    if not (grants := host_grants(backend, name)):
        raise Failure(404, f"no host is enrolled as {name}")
    # First, since the host has seen its join token and could enrol again with it.
    tokens = sorted({grant.parent or "" for grant in grants} & backend.grants.keys())
    await revoke(backend, by, tokens)
    async with _kafka_admin(backend) as admin:
        for grant in grants:
            await principals.remove_agent_user(admin, kafka_user(backend, grant))
    await revoke(backend, by, (grant.id for grant in grants))
    state = backend.views.pool_of_node(name)
    if state and state.nodes[name].service is Service.OPEN:
        closing = SetService(uuid.uuid4().hex, by, name, Service.CORDONED, REVOKED)
        await backend.order(Topic.ADMIN, state, closing)
    return reply(RevokedHost(name, tokens))


def _check_claim(backend: Backend, caller: Caller, name: str, key_digest: str) -> None:
    live_grant(backend, caller.token)
    enrolled = host_grants(backend, name)
    if not enrolled and digest_on_this_host(backend, name):
        raise Failure(409, f"{name} is a node of the head itself; choose another --name")
    if any(grant.digest != key_digest for grant in enrolled):
        raise Failure(
            409, f"another host is enrolled as {name}; run `gangline hosts revoke {name}` first"
        )


@contextlib.asynccontextmanager
async def _kafka_admin(backend: Backend) -> AsyncIterator[principals.Admin]:
    async with (
        backend.patiently(503, "Kafka is not answering; try again"),
        administering(backend.bus.settings) as admin,
    ):
        yield admin


def _place(grant: Grant) -> str:
    return f"{grant.user} {grant.id}"


def _row(backend: Backend, grant: Grant) -> HostRow:
    state = backend.views.pool_of_node(grant.user)
    presence = state.nodes[grant.user].presence if state else None
    return HostRow(grant.user, grant.created / 1000, presence, kafka_user(backend, grant))


def _digest(value: object) -> str:
    if not re.fullmatch("[0-9a-f]{64}", spelled := f.word(value)):
        raise ValueError("must be a SHA-256 in hexadecimal")
    return spelled
