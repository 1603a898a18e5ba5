"""Open a channel to the API."""

import asyncio
import contextlib
import http.client
import json
from collections.abc import AsyncIterator
from urllib.parse import quote, urlencode

from websockets.exceptions import InvalidStatus, WebSocketException

from gangline.client import Client
from gangline.model.base import Refused
from gangline.wire.channel import Channel, dial
from gangline.wire.dialing import Connection


class Unreachable(Refused):
    """The API may be restarting."""


class Dialler:
    """For the routes of one job."""

    def __init__(self, client: Client, job: str) -> None:
        self._client, self._job = client, quote(job, safe="")
        self._connection = Connection(client.url, client.token)

    @contextlib.asynccontextmanager
    async def open(self, route: str, **query: object) -> AsyncIterator[Channel]:
        api = self._connection
        given = urlencode({key: value for key, value in query.items() if value is not None})
        path = f"{api.authority}{api.root}/v1/jobs/{self._job}/{route}?{given}"
        headers = {"Authorization": f"Bearer {self._client.token}"}
        async with contextlib.AsyncExitStack() as stack:
            try:
                sock, context = await asyncio.to_thread(api.open_plain)
                url = f"{'https' if context else 'http'}://{path}"
                channel = await stack.enter_async_context(
                    dial(url, headers, sock=sock, ssl=context)
                )
            except (OSError, http.client.HTTPException, WebSocketException) as error:
                if isinstance(error, InvalidStatus):
                    with contextlib.suppress(ValueError, KeyError):
                        raise Refused(*json.loads(error.response.body)["problems"]) from None
                raise Unreachable(f"cannot reach the API at {self._client.url}: {error}") from error
            yield channel
