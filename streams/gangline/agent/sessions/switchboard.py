"""Answer the API's requests by dialling back. The agent itself opens no port."""

import hashlib
import secrets
from pathlib import Path

from gangline.agent.logs import serve_logs
from gangline.agent.node import Node
from gangline.agent.storage import load, store
from gangline.wire.bus import Bus


class Switchboard:
    def __init__(self, node: Node, folder: Path) -> None:
        self._node = node
        file = folder / "key.json"
        self._key = load(file, str) or secrets.token_hex(32)
        store(file, self._key)
        self.key_digest = hashlib.sha256(self._key.encode()).hexdigest()

    async def listen(self, bus: Bus) -> None:
        await serve_logs(bus, self._node)
