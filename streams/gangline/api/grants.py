"""Issue and revoke tokens. Only a secret's hash leaves this process."""

import secrets
import uuid
from collections.abc import Iterable

from msgspec import Struct

from gangline.api.backend import Backend
from gangline.api.http import Failure
from gangline.model.access import Clearance, Grant, digest, is_live
from gangline.model.requests import IssueToken, RevokeToken
from gangline.wire.topics import Topic
from gangline.wire.wall_clock import now_ms

# Stands in the journal for the removal of tokens that no longer work. No account has this name.
_EXPIRY = "(expiry)"


class TokenRow(Struct):
    id: str
    user: str
    role: Clearance
    created: float
    expires: float | None
    note: str


def mint(
    user: str,
    clearance: Clearance,
    lifetime_ms: int | None,
    note: str = "",
    parent: Grant | None = None,
    *,
    is_code: bool = False,
) -> tuple[str, Grant]:
    grant_id, now = secrets.token_hex(6), now_ms()
    token = f"gl_{grant_id}_{secrets.token_hex(20)}"
    ends = [lifetime_ms and now + lifetime_ms, parent.expires if parent else None]
    expires, parent_id = min(filter(None, ends), default=None), parent.id if parent else None
    return token, Grant(
        grant_id, user, clearance, digest(token), expires, note, now, parent_id, is_code
    )


def tokens(backend: Backend, *, live: bool) -> list[Grant]:
    """Those that work, or those that no longer do. Oldest first, and without the hosts."""
    grants, now = backend.grants, now_ms()
    found = [
        grant
        for grant in grants.values()
        if grant.clearance is not Clearance.HOST and is_live(grants, grant.id, now) == live
    ]
    return sorted(found, key=lambda grant: (grant.created, grant.id))


def live_grant(backend: Backend, token_id: str | None) -> Grant | None:
    """Refuses a token that has ended since the gate let its request in."""
    if token_id is not None and not is_live(backend.grants, token_id, now_ms()):
        raise Failure(401, "the token has just expired or been revoked")
    return backend.grants[token_id] if token_id else None


async def issue(backend: Backend, by: str, grant: Grant) -> None:
    """Under a request id of its own, since a client's second try gets another secret."""
    if dead := tokens(backend, live=False):
        await revoke(backend, _EXPIRY, (each.id for each in dead))
    request = IssueToken(uuid.uuid4().hex, by, grant)
    await backend.order(Topic.ADMIN, backend.views.states[0], request)


async def revoke(backend: Backend, by: str, ids: Iterable[str]) -> bool:
    """Say whether this call, and no earlier one, ended all of them."""
    pool = backend.views.states[0]
    requests = [(pool, RevokeToken(uuid.uuid4().hex, by, each)) for each in ids]
    return not any(answer.refusal for answer in await backend.ask(Topic.ADMIN, requests))


def grant_row(grant: Grant) -> TokenRow:
    expires = grant.expires and grant.expires / 1000
    return TokenRow(
        grant.id, grant.user, grant.clearance, grant.created / 1000, expires, grant.note
    )
