"""Deliver the outbox: each endpoint in order, and in a task of its own."""

import asyncio
import logging
import time
from pathlib import Path

import httpx

from gangline.model.base import Refused
from gangline.webhooks.endpoints import Endpoint, read_endpoints
from gangline.webhooks.messages import http_client, post
from gangline.webhooks.outbox import Outbox

log = logging.getLogger(__name__)

FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 300.0
TRIES_IF_REFUSED = 3
LOOK_EVERY_S, EXPIRE_EVERY_S = 0.5, 600


class Courier:
    def __init__(self, file: Path, outbox: Outbox, cluster: str) -> None:
        self._file, self._outbox, self._cluster = file, outbox, cluster
        self._version: tuple[int, int, int] | None = None
        self.endpoints: dict[str, Endpoint] = {}

    async def await_endpoints(self) -> None:
        """A mistake in the file must neither stop the part nor let notices pass unsent."""
        while not self.endpoints:
            self._reread()
            await asyncio.sleep(0 if self.endpoints else LOOK_EVERY_S)

    async def run(self) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}
        expire_at = 0.0
        async with http_client() as client, asyncio.TaskGroup() as group:
            while True:
                self._reread()
                if time.monotonic() > expire_at:
                    expire_at = time.monotonic() + EXPIRE_EVERY_S
                    if count := self._outbox.expire(round(1000 * time.time())):
                        log.warning("gave up %d notices that no endpoint took in time", count)
                for name in self.endpoints:
                    if (name not in tasks or tasks[name].done()) and self._outbox.next_for(name):
                        tasks[name] = group.create_task(self._deliver(client, self.endpoints[name]))
                await asyncio.sleep(LOOK_EVERY_S)

    async def _deliver(self, client: httpx.AsyncClient, endpoint: Endpoint) -> None:
        """Until nothing waits, or the operator changes the endpoint."""
        name, failures, refusals = endpoint.name, 0, 0
        while self.endpoints.get(name) == endpoint and (found := self._outbox.next_for(name)):
            number, notice = found
            setback = await post(client, endpoint, notice, self._cluster)
            refusals += bool(setback and setback.final)
            over = not setback or refusals >= TRIES_IF_REFUSED
            why = setback.why if setback else None
            self._outbox.note_try(name, time.time(), why, number if over else None)
            if setback:
                then = "given up" if over else "to be tried again"
                log.warning("webhook %s: %s; %s is %s", name, why, notice.kind, then)
            if over or not setback:
                failures = refusals = 0
                continue
            wait = max(FIRST_WAIT_S * 2 ** min(failures, 20), setback.wait_s)
            failures, until = failures + 1, time.monotonic() + min(wait, LONGEST_WAIT_S)
            while self.endpoints.get(name) == endpoint and (left := until - time.monotonic()) > 0:
                await asyncio.sleep(min(left, LOOK_EVERY_S))

    def _reread(self) -> None:
        if (version := self._file_version()) != self._version:
            self._version = version
            try:
                self.endpoints = read_endpoints(self._file)
                log.info("read %d webhooks from %s", len(self.endpoints), self._file)
            except Refused as refusal:
                log.error("keeping the webhooks as they were: %s", refusal)

    def _file_version(self) -> tuple[int, int, int] | None:
        try:
            status = self._file.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns
