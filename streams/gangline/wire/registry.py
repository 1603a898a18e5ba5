"""A client of a schema registry that has Confluent's HTTP API."""

import asyncio
import itertools
import json
import logging
import ssl
import uuid
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from gangline.model.base import Refused
from gangline.wire.codec import BY_ID, Unreadable
from gangline.wire.schemas import Schema
from gangline.wire.settings import Settings, read_secret

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)

TIMEOUT_S = 5
RETRY_S = 1.0
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
T = TypeVar("T")


class RegistryTrouble(Refused):
    """The registry gave no usable answer. That says nothing about any record."""


class Registry:
    """Each question is rare, so each has a connection of its own."""

    def __init__(self, settings: Settings) -> None:
        self.url = settings.registry_url.rstrip("/")
        self._context: ssl.SSLContext = settings.registry_context()
        self._login = None
        if user := settings.registry_username:
            self._login = user, read_secret(settings, "registry_password_file")

    async def register(self, subject: str, schema: Schema) -> int:
        """The same schema always gets the same id."""
        body = json.dumps({"schema": json.dumps(schema)})
        answer = await self._ask("POST", f"subjects/{subject}/versions", body)
        return self._field(answer, "id", int, f"register {subject}")

    async def schema(self, prefix: bytes) -> str:
        """The text of the schema that a record's first bytes name."""
        by_id = prefix.startswith(BY_ID)
        name = int.from_bytes(prefix[1:], signed=True) if by_id else uuid.UUID(bytes=prefix[1:])
        missing = Unreadable(f"the schema registry has no schema {name}")
        if isinstance(name, int) and name < 0:
            raise missing
        path = f"schemas/{'ids' if by_id else 'guids'}/{name}?format=resolved"
        answer = await self._ask("GET", path)
        # A bare 404 means a wrong URL, or else a registry from before there were GUIDs.
        code = _json(answer).get("error_code")
        if answer.status_code == 404 and (code in range(40400, 40500) or not by_id):
            raise missing
        return self._field(answer, "schema", str, f"give schema {name}")

    async def _ask(self, method: str, path: str, body: str | None = None) -> "httpx.Response":
        import httpx

        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        client = httpx.AsyncClient(verify=self._context, auth=self._login, timeout=TIMEOUT_S)
        try:
            async with client:
                url = f"{self.url}/{path}"
                return await client.request(method, url, content=body, headers=headers)
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise RegistryTrouble(
                f"cannot reach the schema registry at {self.url}: {cause}"
            ) from error

    def _field(self, answer: "httpx.Response", name: str, kind: type[T], what: str) -> T:
        said = _json(answer)
        if answer.is_success and isinstance(value := said.get(name), kind):
            return value
        cause = f"{answer.status_code} {said.get('message') or answer.reason_phrase}"[:500]
        raise RegistryTrouble(f"the schema registry at {self.url} would not {what}: {cause}")


def _json(answer: "httpx.Response") -> dict[str, Any]:
    try:
        said = answer.json()
    except ValueError:
        return {}
    return said if isinstance(said, dict) else {}


async def once_it_answers(ask: Callable[[], Awaitable[T]]) -> T:
    tries = itertools.count()
    while True:
        try:
            return await ask()
        except RegistryTrouble as trouble:
            if next(tries) % 30 == 0:
                log.warning("waiting, since %s", trouble)
            await asyncio.sleep(RETRY_S)
