"""The console's own files. They say nothing of the cluster, so they need no token."""

import hashlib
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

import gangline
from gangline.api.backend import Backend
from gangline.api.http import Failure
from gangline.api.routing import route

FOLDER = Path(gangline.__file__).with_name("console")
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
# With Trusted Types required and no policy allowed, the browser refuses to parse any text as HTML.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@route("GET", "/", None)
@route("GET", "/console/{file:path}", None)
async def console_file(backend: Backend, request: Request) -> Response:
    """The console's page, or one of its scripts or styles."""
    name = request.path_params.get("file", "index.html")
    if (content := _files().get(name)) is None:
        raise Failure(404, "the console has no such file")
    headers = HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:20]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=TYPES[Path(name).suffix])


@cache
def _files() -> dict[str, bytes]:
    """A fixed table, so that no path that a caller gives ever reaches the file system."""
    found = [path for path in FOLDER.rglob("*") if path.suffix in TYPES]
    return {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in found}
