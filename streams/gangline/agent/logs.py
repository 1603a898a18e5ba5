"""Answer the API's requests for output by dialling back. The agent itself opens no port."""

import logging
from pathlib import Path

import httpx

from gangline.agent.runner import OUTPUT
from gangline.model.housekeeping import LogRequest

log = logging.getLogger(__name__)

MOST_BYTES = 4 * 1024 * 1024


async def send_log(http: httpx.AsyncClient, launches: Path, request: LogRequest) -> None:
    try:
        with (launches / request.launch / OUTPUT).open("rb") as output:
            output.seek(request.offset)
            data = output.read(min(request.limit, MOST_BYTES))
    except OSError:
        data = None
    try:
        await http.request("DELETE" if data is None else "PUT", request.reply_to, content=data)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        log.warning("cannot send the output of %s to the API: %r", request.launch, error)
