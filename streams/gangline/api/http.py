"""Requests in and answers out: who may call, how bodies are read, and how refusals look."""

import contextlib
import hashlib
import re
import secrets
from collections.abc import Iterator
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gangline.formats import fields as f
from gangline.formats.documents import parse_json
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.units import parse_whole

# For callers who are not signed in as anyone.
SMALL_BODY_BYTES = 4096

count = f.within(parse_whole, 0, 2**53)


class Failure(Refused):
    def __init__(self, status: int, *problems: str) -> None:
        super().__init__(*problems)
        self.status = status


class Refusal(msgspec.Struct):
    """Each problem names its field, if it has one, and its cause."""

    problems: tuple[str, ...]


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def refusal(status: int, *problems: str) -> Response:
    return reply(Refusal(problems), status)


async def read_body(request: Request, limit: int = limits.FILE_BYTES) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit} bytes"
            raise Failure(413, f"the body is larger than the limit of {size}")
    return bytes(body)


async def read_json(request: Request, limit: int = limits.FILE_BYTES) -> Any:
    return json_in(await read_body(request, limit))


def json_in(body: bytes) -> Any:
    try:
        return parse_json(body, "request")
    except Refused as error:
        raise Failure(400, *error.problems) from error


@contextlib.contextmanager
def fields_of(document: object) -> Iterator[f.Fields]:
    """On leaving, refuses the request if any field was wrong or unknown."""
    fields = f.Fields(document, [])
    yield fields
    fields.finish()
    f.refuse_any(map(str, fields.problems))


def request_id(request: Request) -> str:
    key = request.headers.get("idempotency-key") or secrets.token_hex(16)
    if not re.fullmatch(r"[\x21-\x7e]{1,100}", key):
        raise Failure(400, "Idempotency-Key: must be 1 to 100 visible ASCII characters")
    # With the route and the user, so that a key used for another request is not taken for a retry.
    context = request.scope["raw_path"] + b" " + request.scope["caller"].user.encode()
    return f"{key}/{hashlib.sha256(context).hexdigest()[:16]}"
