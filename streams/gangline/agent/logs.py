"""Answer the API's requests for output by dialling back. The agent itself opens no port."""

import contextlib
import logging
from pathlib import Path

import httpx

from gangline.agent.node import Node
from gangline.agent.runner import OUTPUT
from gangline.model.housekeeping import LogRequest
from gangline.wire.bus import Bus
from gangline.wire.codec import Unreadable
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

MOST_BYTES = 4 * 1024 * 1024


async def serve_logs(bus: Bus, node: Node) -> None:
    name = node.ledger.node
    async with (
        bus.consumer(auto_offset_reset="latest") as requests,
        httpx.AsyncClient(trust_env=False, verify=bus.settings.ssl_context() or True) as http,
    ):
        requests.assign([bus.partition(Topic.LOG_REQUESTS, bus.partition_of(name))])
        async for record in requests:
            if record.key == name.encode():
                with contextlib.suppress(Unreadable):
                    request = await bus.decode(record.value, LogRequest)
                    await send_log(http, node.launches, request)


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
