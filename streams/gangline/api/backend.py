"""What every route works with: the views to read, and the bus to ask through."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aiokafka.errors import KafkaError

from gangline.api.http import Failure
from gangline.api.metrics.scrape import Metrics
from gangline.core.records import Answer
from gangline.core.state import State
from gangline.model.access import Grant
from gangline.model.policy import Policy
from gangline.model.requests import AdminRequest, JobRequest
from gangline.processors.views import Views
from gangline.wire.bus import Bus, Producer, Unreachable
from gangline.wire.specs import encode_request
from gangline.wire.topics import Topic

PATIENCE_S = 30
_SILENCES = (TimeoutError, KafkaError, Unreachable)
_UNSTORED = "Kafka is not answering; the request may still arrive"
_UNDECIDED = "no decider has answered; the request is stored and will be carried out when one runs"


class Site(NamedTuple):
    """How other hosts reach the cluster."""

    url: str  # of this very process
    authority: bytes = b""  # behind its certificate, unless that is a public one
    host_brokers: str = ""  # for enrolled hosts; without them none can enrol
    host_brokers_authority: str = ""


class Backend:
    def __init__(
        self, bus: Bus, producer: Producer, views: Views, folder: Path, site: Site
    ) -> None:
        self.bus, self.producer, self.views = bus, producer, views
        self.folder, self.metrics = folder, Metrics(bus, views)
        self.url, self.authority, self.host_brokers, self.host_brokers_authority = site
        # A fault is no request, so the core keeps no answer to give a second try.
        self.faults_sent: deque[str] = deque(maxlen=4096)

    @property
    def policy(self) -> Policy:
        return self.views.states[0].pool.policy

    @property
    def grants(self) -> dict[str, Grant]:
        return self.views.states[0].tokens

    async def catch_up(self) -> None:
        async with self.patiently(503, "Kafka is not answering, so the tables may be out of date"):
            while True:
                with contextlib.suppress(KafkaError):
                    return await self.views.catch_up()
                await asyncio.sleep(0.1)

    async def ask(
        self, topic: Topic, requests: Sequence[tuple[State, JobRequest | AdminRequest]]
    ) -> list[Answer]:
        """Send each request to its pool, and return once the views hold every answer."""
        name, stored, answers = self.bus.name(topic), False, []
        try:
            async with asyncio.timeout(PATIENCE_S):
                sent = [
                    await self.producer.send(
                        name, encode_request(request), partition=state.pool.number
                    )
                    for state, request in requests
                ]
                await (sent[0] if len(sent) == 1 else asyncio.gather(*sent))
                stored = True
                for state, request in requests:
                    while request.request not in state.answers:
                        await self.views.advanced()
                    answers.append(state.answers[request.request])
        except _SILENCES as error:
            raise (Failure(504, _UNDECIDED) if stored else Failure(503, _UNSTORED)) from error
        return answers

    async def order(self, topic: Topic, state: State, request: JobRequest | AdminRequest) -> None:
        (answer,) = await self.ask(topic, [(state, request)])
        if answer.refusal:
            raise Failure(409, answer.refusal)

    @contextlib.asynccontextmanager
    async def patiently(
        self, status: int, problem: str, seconds: float = PATIENCE_S
    ) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except _SILENCES as error:
            raise Failure(status, problem) from error
