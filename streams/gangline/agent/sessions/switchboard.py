"""Answer the API's requests by dialling back. The agent itself opens no port."""

import asyncio
import contextlib
import hashlib
import logging
import secrets
import ssl
from pathlib import Path

from websockets.exceptions import InvalidStatus, WebSocketException

from gangline.agent.node import Node
from gangline.agent.sessions.commands import run_command
from gangline.agent.sessions.logs import send_log
from gangline.agent.sessions.ports import forward_port
from gangline.agent.storage import load, store
from gangline.model.base import Refused
from gangline.model.housekeeping import LogRequest
from gangline.wire.bus import Bus
from gangline.wire.channel import Channel, Closed, dial
from gangline.wire.codec import Unreadable
from gangline.wire.sessions import Enter, Failed, Forward, ReadLog
from gangline.wire.tasks import until_first_ends
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)

_GONE = 410
# Sessions must leave the agent some of the usual 1,024 descriptors for its own work.
_SPARE_DESCRIPTORS = 720
_DESCRIPTORS: dict[type, int] = {Forward: 2, ReadLog: 4, Enter: 10}


class Switchboard:
    def __init__(self, node: Node, folder: Path) -> None:
        self._node = node
        file = folder / "key.json"
        if not (key := load(file, str)):
            store(file, key := secrets.token_hex(32))
        file.chmod(0o600)
        self._key = key
        self.key_digest = hashlib.sha256(self._key.encode()).hexdigest()
        # Held here and not by `listen`, so that a terminal outlives a connection to Kafka.
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._descriptors = 0

    async def listen(self, bus: Bus) -> None:
        name, context = self._node.ledger.node, bus.settings.api_context()
        enrolled = bus.settings.host_key_file
        key = Path(enrolled).read_text().strip() if enrolled else self._key
        async with bus.consumer(auto_offset_reset="latest") as requests:
            requests.assign([bus.partition(Topic.LOG_REQUESTS, bus.partition_of(name))])
            async for record in requests:
                if record.key == name.encode():
                    with contextlib.suppress(Unreadable):
                        url = (await bus.decode(record.value, LogRequest)).reply_to
                        if url not in self._calls:
                            self._calls[url] = asyncio.create_task(self._dial(url, key, context))

    async def _dial(self, url: str, key: str, context: ssl.SSLContext) -> None:
        headers = {"Authorization": f"Bearer {key}"}
        try:
            async with dial(url, headers, ssl=context if url.startswith("https") else None) as api:
                await until_first_ends(self._serve(api), api.closed())
        except Closed:
            pass
        except (OSError, WebSocketException) as error:
            if not (isinstance(error, InvalidStatus) and error.response.status_code == _GONE):
                log.warning("cannot dial the API at %s: %s", url.rpartition("/")[0], error)
        finally:
            del self._calls[url]

    async def _serve(self, api: Channel) -> None:
        order = await api.receive()
        self._descriptors += (needed := _DESCRIPTORS.get(type(order), 0))
        try:
            if self._descriptors > _SPARE_DESCRIPTORS:
                raise Refused(f"{self._node.ledger.node} has as many sessions open as it allows")
            match order:
                case ReadLog():
                    await send_log(api, self._node, order)
                case Enter():
                    await run_command(api, self._node, order)
                case Forward():
                    await forward_port(api, self._node, order)
        except (Refused, OSError) as error:
            await api.send(Failed(str(error)))
        finally:
            self._descriptors -= needed
        await api.closed()
