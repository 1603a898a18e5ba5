"""Find out who is calling, and turn away whoever may not."""

import asyncio
import hmac
import os
import pwd

from starlette.requests import HTTPConnection

from gangline.api.backend import Backend
from gangline.api.caller import Caller
from gangline.api.http import Failure
from gangline.model.access import (
    BY_ACCOUNT,
    Clearance,
    Grant,
    covers,
    digest,
    id_in,
    is_live,
    split_pin,
)
from gangline.wire.dialing import SOCKET_HOST
from gangline.wire.wall_clock import now_ms

PEER_UID = "peer_uid"
RECHECK_S = 1.0


async def find_grant(backend: Backend, token: str) -> Grant | None:
    """As of the journal's end, so that a revocation through any replica already holds."""
    if not (grant_id := id_in(token)):
        return None
    await backend.catch_up()
    if not is_live(backend.grants, grant_id, now_ms()):
        return None
    grant = backend.grants[grant_id]
    return grant if hmac.compare_digest(grant.digest, digest(token)) else None


class Gate:
    def __init__(self, backend: Backend, owner_token: str, owner: str) -> None:
        self._backend, self._owner = backend, owner
        self._owner_digest = digest(split_pin(owner_token)[0])

    async def admit(self, request: HTTPConnection, needs: Clearance) -> Caller:
        caller = await self._identify(request)
        if not covers(caller.clearance, needs):
            raise Failure(403, f"this needs the role {needs}, and yours is {caller.clearance}")
        return caller

    async def until_revoked(self, caller: Caller) -> None:
        while caller.token is None or is_live(self._backend.grants, caller.token, now_ms()):
            await asyncio.sleep(RECHECK_S)

    async def _identify(self, request: HTTPConnection) -> Caller:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        token = split_pin(given.strip())[0] if scheme.lower() == "bearer" else ""
        uid = request.scope.get("state", {}).get(PEER_UID)
        # Both headers keep out a web page, should someone forward a port to the socket.
        if token == BY_ACCOUNT and uid is not None and request.headers.get("host") == SOCKET_HOST:
            return await self._account(uid)
        if hmac.compare_digest(digest(token), self._owner_digest):
            return Caller(self._owner, Clearance.ADMIN)
        grant = await find_grant(self._backend, token)
        if grant is None or grant.is_code:
            raise Failure(401, "the token is missing, wrong, expired or revoked")
        return Caller(grant.user, grant.clearance, grant.id)

    async def _account(self, uid: int) -> Caller:
        if uid == os.geteuid():
            return Caller(self._owner, Clearance.ADMIN)
        try:
            account = await asyncio.to_thread(pwd.getpwuid, uid)
        except KeyError:
            raise Failure(401, f"user id {uid} has no account on the head node") from None
        return Caller(account.pw_name, Clearance.ADMIN if uid == 0 else Clearance.USER)
