"""Who may use the API."""

import hashlib
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from gangline.model.base import Count, Text, Token, Value

# What a client sends in place of a token, on the socket where the kernel says who it is.
BY_ACCOUNT = "unix-account"
_PIN = "@sha256:"


class Clearance(StrEnum):
    """What a token may do. `join` only enrols hosts, and `host` stands for an enrolled one."""

    VIEWER = "viewer"
    USER = "user"
    ADMIN = "admin"
    JOIN = "join"
    HOST = "host"


_LADDER = (Clearance.VIEWER, Clearance.USER, Clearance.ADMIN)


def covers(held: Clearance, needed: Clearance) -> bool:
    if held in _LADDER and needed in _LADDER:
        return _LADDER.index(held) >= _LADDER.index(needed)
    return held is needed


class Grant(Value, frozen=True):
    """A token, without its secret."""

    id: Annotated[Token, "Names it in lists and for revoking."]
    user: Annotated[Token, "Whom it speaks for; of a host, its name."]
    clearance: Annotated[Clearance, "What it may do."]
    digest: Annotated[Token, "SHA-256 of its secret, in hexadecimal."]
    expires: Annotated[Count | None, "When it stops working; null for never."] = None
    note: Annotated[Text, "What it is for."] = ""
    created: Annotated[Count, "When it was issued."] = 0
    parent: Annotated[
        Token | None, "The token that it ends with; of a host, the one that enrolled it."
    ] = None
    is_code: Annotated[bool, "Whether it only serves to be exchanged, once, for a token."] = False


class Enrolment(Value, frozen=True):
    """The API's answer to a host that joins. It never goes on the bus."""

    brokers: str
    cluster: str
    user: str
    password: str
    # As PEM; empty for those that the host's system trusts.
    kafka_authority: str
    api_authority: str


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def is_live(grants: Mapping[str, Grant], grant_id: str | None, now: int) -> bool:
    """Neither it nor any token that it was made with has expired or been revoked."""
    seen = set()
    while grant_id is not None:
        grant = grants.get(grant_id)
        if grant is None or grant_id in seen or (grant.expires or now + 1) <= now:
            return False
        seen.add(grant_id)
        grant_id = None if grant.clearance is Clearance.HOST else grant.parent
    return True


def id_in(token: str) -> str | None:
    parts = re.fullmatch(r"gl_([0-9a-f]{12})_[0-9a-f]{40}", split_pin(token)[0])
    return parts[1] if parts else None


def with_pin(token: str, pin: str | None) -> str:
    """A token may end in the fingerprint of the authority behind the API's certificate."""
    return f"{token}{_PIN}{pin}" if pin else token


def split_pin(token: str) -> tuple[str, str | None]:
    pinned = re.fullmatch(rf"(.+){_PIN}([0-9a-f]{{64}})", token)
    return (pinned[1], pinned[2]) if pinned else (token, None)
