"""A notice as an HTTP request, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hmac
import html
import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

import httpx
import msgspec

from gangline.text import CONTROLS
from gangline.webhooks.endpoints import Endpoint
from gangline.webhooks.notices import Notice

TIMEOUT_S = 10
# Slack refuses a section of more than 3,000 characters.
_SLACK_CHARACTERS = 2900
# After these, a space of no width keeps a chat from seeing a mention, a link or an address.
_ACTIVE = re.compile(r"[@#~\]]|[.:](?=\S)")


class Setback(NamedTuple):
    why: str
    wait_s: float = 0
    # The endpoint works, and objects to this message alone.
    final: bool = False


def body_of(notice: Notice, cluster: str, *, slack: bool) -> bytes:
    if not slack:
        at = datetime.fromtimestamp(notice.time / 1000, UTC).isoformat(timespec="milliseconds")
        head = {"id": notice.id(cluster), "type": notice.kind, "timestamp": at, "cluster": cluster}
        # Not `text`, which a chat that was given this form by mistake would take as markup.
        return msgspec.json.encode(head | {"summary": notice.text, "data": notice.facts})
    line = CONTROLS.sub(" ", f"{cluster}: {notice.text}")
    line = html.escape(_ACTIVE.sub("\\g<0>\u200b", line), quote=False)[:_SLACK_CHARACTERS]
    section = {"type": "section", "text": {"type": "plain_text", "text": line, "emoji": False}}
    plainly = dict.fromkeys(("mrkdwn", "link_names", "unfurl_links", "unfurl_media"), False)
    return msgspec.json.encode({"text": line, "blocks": [section]} | plainly)


def signature(secret: bytes, identity: str, stamp: int, body: bytes) -> str:
    digest = hmac.digest(secret, f"{identity}.{stamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def http_client() -> httpx.AsyncClient:
    """With no limit on connections, so that endpoints which hang cannot use them up."""
    return httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None))


async def post(
    client: httpx.AsyncClient, endpoint: Endpoint, notice: Notice, cluster: str
) -> Setback | None:
    identity, stamp = notice.id(cluster), int(time.time())
    body = body_of(notice, cluster, slack=endpoint.slack)
    headers = {"content-type": "application/json"}
    headers |= {"webhook-id": identity, "webhook-timestamp": str(stamp)}
    if endpoint.secret:
        headers["webhook-signature"] = signature(endpoint.secret, identity, stamp, body)
    try:
        async with (
            asyncio.timeout(TIMEOUT_S),
            client.stream("POST", endpoint.url, content=body, headers=headers) as response,
        ):
            status, wait = response.status_code, response.headers.get("retry-after", "")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        return Setback(f"no answer ({type(error).__name__})")  # its text may hold the URL
    if 200 <= status < 300:
        return None
    seconds = int(wait) if re.fullmatch(r"[0-9]{1,9}", wait) else 0
    return Setback(f"HTTP status {status}", seconds, status in (400, 413, 422))
