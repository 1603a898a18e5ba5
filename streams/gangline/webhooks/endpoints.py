"""The operator's file of webhooks. No message repeats a URL or a secret from it."""

import base64
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import httpx

from gangline.formats import fields as f
from gangline.formats.documents import read_documents
from gangline.model.base import Refused
from gangline.model.validation import Problem
from gangline.webhooks.notices import Kind, Notice

MOST_ENDPOINTS = 1000
LEAST_SECRET_BYTES = 16


class Endpoint(NamedTuple):
    name: str
    url: str
    secret: bytes
    slack: bool
    on_call: bool
    owners: list[str]
    events: list[str]

    def wants(self, notice: Notice) -> bool:
        mine = self.on_call if notice.owner is None else {notice.owner, "*"} & set(self.owners)
        return bool(mine) and any(fnmatchcase(notice.kind, each) for each in self.events)


def read_endpoints(path: Path) -> dict[str, Endpoint]:
    """A missing file names none."""
    try:
        if path.stat().st_mode & 0o027:
            raise Refused(f"{path}: holds secrets, but others may use it; run `chmod 600` on it")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from error
    problems: list[Problem] = []
    endpoints: dict[str, Endpoint] = {}
    for document in read_documents(path):
        top = f.Fields(document, problems)
        for name, entry in top.take("webhooks", f.mapping, dict[str, object]()).items():
            if name in endpoints:
                top.complain(f"webhooks.{name}", "is given twice")
            endpoints[name] = _endpoint(name, top.within(f"webhooks.{name}", entry))
        top.finish()
    if len(endpoints) > MOST_ENDPOINTS:
        raise Refused(f"{path}: has more than the limit of {MOST_ENDPOINTS:,} webhooks")
    f.refuse_any(f"{path}: {problem}" for problem in problems)
    return endpoints


def _endpoint(name: str, fields: f.Fields) -> Endpoint:
    slack = fields.take("format", f.choice({"json": False, "slack": True}), False)
    if not (fields.has("on_call") or fields.has("owners")):
        fields.complain("owners", "or on_call is required, to say what it is told")
    endpoint = Endpoint(
        name,
        fields.need("url", _url, ""),
        # Slack checks no signature.
        (fields.take if slack else fields.need)("secret", _secret, b""),
        slack,
        fields.take("on_call", f.flag, False),
        fields.take("owners", f.words, []),
        fields.take("events", f.each(_pattern), ["*"]),
    )
    fields.finish()
    return endpoint


def _url(value: object) -> str:
    try:
        url = httpx.URL(f.word(value))
    except httpx.InvalidURL:
        raise ValueError("is not a URL") from None
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 2**16:
        raise ValueError("must be https:// or http:// and a host")
    return str(url)


def _secret(value: object) -> bytes:
    text = f.word(value)
    secret = base64.b64decode(text[6:] + "==") if text.startswith("whsec_") else text.encode()
    if len(secret) < LEAST_SECRET_BYTES:
        raise ValueError(f"must have at least {LEAST_SECRET_BYTES} bytes")
    return secret


def _pattern(value: object) -> str:
    pattern = f.word(value).lower()
    if not any(fnmatchcase(kind, pattern) for kind in Kind):
        raise ValueError(f"{pattern[:40]!r} matches none of {', '.join(Kind)}")
    return pattern
