"""How a process that works for the API hands back an answer: a status and JSON, on one line."""

import msgspec
from starlette.responses import Response

from gangline.api.http import Failure
from gangline.model.base import Refused

_DONE = b"200 "
STATUS_BYTES = len(_DONE)


def answer_line(value: object) -> bytearray:
    line = bytearray(_DONE)
    msgspec.json.Encoder().encode_into(value, line, -1)
    line += b"\n"
    return line


def refusal_line(refusal: Refused, usual_status: int) -> bytearray:
    line = answer_line(refusal.problems)
    line[:STATUS_BYTES] = b"%d " % (
        refusal.status if isinstance(refusal, Failure) else usual_status
    )
    return line


def checked_body(status: bytes, body: bytes) -> bytes:
    """Raises a refusal again."""
    if status != _DONE:
        raise Failure(int(status), *msgspec.json.decode(body))
    return body


def json_reply(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")
