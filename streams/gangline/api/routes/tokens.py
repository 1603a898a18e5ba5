"""Routes for tokens, and for signing in."""

import re

from msgspec import Struct
from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import Caller, caller_of
from gangline.api.contract import (
    Content,
    Contract,
    Duration,
    Key,
    shaped,
)
from gangline.api.gate import find_grant
from gangline.api.grants import TokenRow, grant_row, issue, live_grant, mint, revoke, tokens
from gangline.api.http import SMALL_BODY_BYTES, Failure, fields_of, read_json, reply
from gangline.api.paging import LINK, PAGING, Page
from gangline.api.routing import route
from gangline.formats import fields as f
from gangline.model import limits
from gangline.model.access import Clearance, Grant, covers, with_pin
from gangline.model.units import DAY, HOUR, MINUTE, parse_duration
from gangline.wire.dialing import AUTHORITY_ROUTE, fingerprint

TOKEN_MS, JOIN_TOKEN_MS, CODE_MS, SESSION_MS = 90 * DAY, DAY, 10 * MINUTE, 12 * HOUR
# For those who are not administrators.
LONGEST_MS, MOST_TOKENS = 366 * DAY, 100
_ROLES = {each.value: each for each in Clearance if each is not Clearance.HOST}
_ROLES["administrator"] = Clearance.ADMIN


class Identity(Struct):
    """`token` is its id."""

    user: str
    role: Clearance
    token: str | None
    expires: float | None


class Session(TokenRow):
    """The `token` is told only this once."""

    token: str


class NewToken(Session):
    """The `token` is told only this once. `url` is the API's address."""

    url: str


class SignInLink(Struct):
    url: str
    expires: float | None


_WISHES = {
    "user": Key(str, "Whose it is; the caller's by default."),
    "role": Key(shaped({"enum": list(_ROLES)}), "By default the caller's, but at most `user`."),
    "expires": Key(Duration, "How long it lasts, or `never`."),
    "note": Key(str, "What it is for."),
}
_CODE = {"code": Key(str, "What follows `#code=` in the link.", required=True)}
_AUTHORITY = Contract(
    "The certificate authority", Content("application/x-pem-file"), refusals=(404,)
)
_CREATE = Contract("Make a token", NewToken, {}, _WISHES, (201,), refusals=(409, 504))
_LIST = Contract("List tokens", list[TokenRow], PAGING, headers=LINK)
_REVOKE = Contract("Revoke a token", TokenRow, refusals=(504,))
_LINK = Contract("Make a sign-in link", SignInLink, statuses=(201,), refusals=(409, 504))
_EXCHANGE = Contract("Sign in with a link", Session, {}, _CODE, (201,), (401, 409, 503, 504))


@route("GET", AUTHORITY_ROUTE, None, _AUTHORITY)
async def authority(backend: Backend, request: Request) -> Response:
    if not backend.authority:
        raise Failure(404, "this API has no private certificate authority")
    return Response(backend.authority, media_type="application/x-pem-file")


@route("GET", "/v1/whoami", Clearance.VIEWER, Contract("Who the caller is", Identity))
async def whoami(backend: Backend, request: Request) -> Response:
    caller = caller_of(request)
    grant = backend.grants.get(caller.token or "")
    expires = grant_row(grant).expires if grant else None
    return reply(Identity(caller.user, caller.clearance, caller.token, expires))


@route("POST", "/v1/tokens", Clearance.VIEWER, _CREATE)
async def create_token(backend: Backend, request: Request) -> Response:
    caller = caller_of(request)
    usual = Clearance.USER if caller.is_admin else caller.clearance
    with fields_of(await read_json(request)) as body:
        user = body.take("user", _user_name, caller.user)
        role = body.take("role", f.choice(_ROLES), usual)
        lifetime = body.take(
            "expires", _lifetime, JOIN_TOKEN_MS if role is Clearance.JOIN else TOKEN_MS
        )
        if len(note := body.take("note", f.word, "")) > limits.TEXT_LENGTH:
            body.complain("note", f"is longer than {limits.TEXT_LENGTH} characters")
    if not caller.is_admin:
        if user != caller.user or not covers(caller.clearance, role):
            raise Failure(403, "only an administrator makes tokens for another user or role")
        if lifetime is None or lifetime > LONGEST_MS:
            raise Failure(403, "only an administrator makes tokens that last over a year")
    parent = live_grant(backend, caller.token)
    token, grant = mint(user, role, lifetime, note, None if caller.is_admin else parent)
    await _issue_for(backend, caller, grant)
    pin = fingerprint(backend.authority) if backend.authority else None
    return reply(
        NewToken(**asdict(grant_row(grant)), token=with_pin(token, pin), url=backend.url), 201
    )


@route("GET", "/v1/tokens", Clearance.VIEWER, _LIST)
async def list_tokens(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        page = Page(request, query)
    await backend.catch_up()
    visible = [grant for grant in _tokens_of(backend, caller_of(request)) if not grant.is_code]
    return page.reply(visible, lambda grant: f"{grant.created:015}-{grant.id}", grant_row)


@route("DELETE", "/v1/tokens/{id}", Clearance.VIEWER, _REVOKE)
async def revoke_token(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    caller, wanted = caller_of(request), request.path_params["id"]
    grant = next((each for each in _tokens_of(backend, caller) if each.id == wanted), None)
    if grant is None:
        raise Failure(404, "no token that you may revoke has this id; see `gangline token list`")
    await revoke(backend, caller.user, [grant.id])
    return reply(grant_row(grant))


@route("POST", "/v1/codes", Clearance.VIEWER, _LINK)
async def create_code(backend: Backend, request: Request) -> Response:
    """A link that signs the caller in to the console. No server is sent a URL's fragment."""
    caller = caller_of(request)
    parent = live_grant(backend, caller.token)
    code, grant = mint(caller.user, caller.clearance, CODE_MS, "", parent, is_code=True)
    await _issue_for(backend, caller, grant)
    return reply(SignInLink(f"{backend.url}/#code={code}", grant_row(grant).expires), 201)


@route("POST", "/v1/sessions", None, _EXCHANGE)
async def exchange_code(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request, SMALL_BODY_BYTES)) as body:
        given = body.take("code", f.word, "")
    code = await find_grant(backend, given)
    # The decider lets only one revocation succeed, so that two replicas cannot both accept it.
    if not (code and code.is_code and await revoke(backend, code.user, [code.id])):
        raise Failure(401, "this link was used or has expired; `gangline console` prints a new one")
    parent = live_grant(backend, code.parent)
    token, grant = mint(code.user, code.clearance, SESSION_MS, "console", parent)
    await issue(backend, code.user, grant)
    return reply(Session(**asdict(grant_row(grant)), token=token), 201)


def _tokens_of(backend: Backend, caller: Caller) -> list[Grant]:
    """One's own, but none above the present role. An administrator has everyone's."""
    return [
        grant
        for grant in tokens(backend, live=True)
        if caller.is_admin
        or (grant.user == caller.user and covers(caller.clearance, grant.clearance))
    ]


async def _issue_for(backend: Backend, caller: Caller, grant: Grant) -> None:
    await backend.catch_up()
    if not caller.is_admin and len(_tokens_of(backend, caller)) >= MOST_TOKENS:
        raise Failure(429, f"{caller.user} has {MOST_TOKENS} tokens and links; revoke some first")
    await issue(backend, caller.user, grant)


def _user_name(value: object) -> str:
    if not re.fullmatch(rf"\w[\w.@$-]{{0,{limits.NAME_LENGTH - 1}}}", name := f.word(value), re.A):
        raise ValueError("must be the name of an account")
    return name


def _lifetime(value: object) -> int | None:
    if f.word(value).lower() == "never":
        return None
    return f.within(parse_duration, 1000, limits.DURATION_MS)(value)
