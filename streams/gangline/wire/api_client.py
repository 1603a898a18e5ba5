"""The HTTP API as plain JSON. Quick to import, since every command uses it."""

import http.client
import json
import re
import time
import uuid
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec

from gangline.model.base import Refused
from gangline.wire.dialing import Connection

Json = Any
FINAL_STATES = ("succeeded", "failed", "cancelled", "rejected")
RECONNECT_S = 10.0
PAGE = 5000


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url.rstrip("/"), token
        self._connection = Connection(self.url, token)
        self._root = self._connection.root

    def status(self) -> Json:
        return self.request("GET", "status")

    def submit(self, jobs: list[Json], *, dry_run: bool = False) -> Json:
        """Each job is a mapping with the keys of a job file."""
        return self.request("POST", "jobs", body=jobs, dry_run="true" if dry_run else None)

    def jobs(self, most: int | None = None, **filters: str | None) -> list[Json]:
        """Latest first. The filters are state, user, queue, project, name, search and array."""
        return list(self._pages(("jobs",), filters, most))

    def job(self, job: str) -> Json:
        return self.request("GET", "jobs", job)

    def why(self, job: str) -> Json:
        return self.request("GET", "jobs", job, "why")

    def queues(self) -> Json:
        return self.request("GET", "queues")

    def report(self, name: str) -> Json:
        return self.request("GET", "reports", name)

    def wait(self, job: str) -> Json:
        """Return the job once it has ended."""
        while (row := self.job(job))["state"] not in FINAL_STATES:
            time.sleep(0.2)
        return row

    def cancel(self, job: str) -> Json:
        return self.request("POST", "jobs", job, "cancel")

    def update(
        self,
        job: str,
        *,
        time_limit: str | None = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> Json:
        body = {"time_limit": time_limit, "priority": priority, "queue": queue}
        return self.request("PATCH", "jobs", job, body=body)

    def order(self, verb: str, jobs: list[str]) -> Json:
        """`cancel`, `hold`, `unhold` or `requeue`. Returns `jobs` and what was `refused`."""
        done: dict[str, list[Json]] = {"jobs": [], "refused": []}
        for first in range(0, len(jobs), PAGE):
            part = self.request("POST", "jobs", verb, body={"jobs": jobs[first : first + PAGE]})
            done = {key: done[key] + part[key] for key in done}
        return done

    def logs(self, job: str, replica: int = 0, attempt: int | None = None) -> bytes:
        """A replica's output so far."""
        query, output = {"replica": replica, "attempt": attempt, "offset": 0}, bytearray()
        while True:
            part, headers = self._exchange("GET", ("jobs", job, "logs"), None, query)
            if not part:
                return bytes(output)
            output += part
            query["offset"] = int(headers["Next-Offset"])

    def nodes(self) -> Json:
        return self.request("GET", "nodes")

    def node(self, node: str) -> Json:
        return self.request("GET", "nodes", node)

    def fault(
        self,
        node: str,
        device: int | None,
        code: str,
        kind: str = "occur",
        message: str = "",
        severity: int | None = None,
    ) -> Json:
        body = {"device": device, "code": code, "kind": kind, "message": message}
        return self.request("POST", "nodes", node, "faults", body=body | {"severity": severity})

    def confirm_outage(self) -> Json:
        return self.request("POST", "outage", "confirm")

    def policy(self) -> Json:
        return self.request("GET", "policy")

    def apply_policy(self, policy: Json) -> Json:
        return self.request("PUT", "policy", body=policy)

    def request(self, method: str, *path: str, body: Json = None, **query: object) -> Json:
        """A list that comes in pages is returned whole, unless the query has a `limit`."""
        if method == "GET" and query.get("limit") is None:
            return self._pages(path, query)
        return msgspec.json.decode(self.request_bytes(method, path, body, query))

    def _pages(self, path: tuple[str, ...], query: dict[str, Any], most: int | None = None) -> Json:
        rows: list[Json] = []
        # Only the routes that have pages take a limit, and most of those show it by a link.
        sized = path == ("jobs",)
        while most is None or len(rows) < most:
            if sized:
                query = query | {"limit": PAGE if most is None else min(PAGE, most - len(rows))}
            data, headers = self._exchange("GET", path, None, query)
            if not (following := re.match(r"<\?(.*)>", headers.get("Link", ""))):
                return rows + msgspec.json.decode(data) if rows else msgspec.json.decode(data)
            rows += msgspec.json.decode(data)
            query, sized = dict(parse_qsl(following[1], keep_blank_values=True)), True
        return rows

    def request_bytes(
        self, method: str, path: tuple[str, ...], body: Json, query: dict[str, Any]
    ) -> bytes:
        return self._exchange(method, path, body, query)[0]

    def _exchange(
        self, method: str, path: tuple[str, ...], body: Json, query: dict[str, Any]
    ) -> tuple[bytes, http.client.HTTPMessage]:
        if any(not part or "/" in part for part in path):
            raise Refused(f"{path[1]!r} is not a name or an id")
        target = "/".join([self._root, "v1", *(quote(part, safe="") for part in path)])
        if given := {key: value for key, value in query.items() if value is not None}:
            target += f"?{urlencode(given)}"
        # The same key on every try is what makes trying again safe.
        headers = {"Authorization": f"Bearer {self.token}", "Idempotency-Key": uuid.uuid4().hex}
        content = None if body is None else json.dumps(body).encode()
        deadline = None
        while True:
            try:
                self._connection.request(method, target, content, headers)
                response = self._connection.getresponse()
                data = response.read()
                if response.status == 503 and "Retry-After" in response.headers:
                    raise ConnectionError("it is stopping")
                break
            except (OSError, http.client.HTTPException) as error:
                self._connection.close()
                deadline = deadline or time.monotonic() + RECONNECT_S
                if time.monotonic() > deadline:
                    raise Refused(f"cannot reach the API at {self.url}: {error}") from error
                time.sleep(0.1)
        if response.status < 300:
            return data, response.headers
        if response.headers.get_content_type() == "application/json":
            raise Refused(*msgspec.json.decode(data)["problems"])
        raise Refused(f"{self.url} answered {response.status} {response.reason}")
