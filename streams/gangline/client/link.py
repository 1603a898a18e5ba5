"""A connection to Kafka on a thread of its own, so that a program need not be asynchronous."""

import asyncio
import atexit
import contextlib
import logging
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec
from aiokafka.errors import KafkaError

from gangline.model.base import Refused
from gangline.model.faults import FaultEvent
from gangline.model.nodes import Heartbeat
from gangline.wire.bus import Producer, connect
from gangline.wire.settings import Settings
from gangline.wire.topics import Topic

SEND_TIMEOUT_S = 30
T = TypeVar("T")

# It says this at every connection, and on loopback that is as intended.
logging.getLogger("aiokafka.conn").addFilter(lambda line: "in the clear" not in str(line.msg))


def checked(message: T) -> T:
    """So that the caller hears of what would otherwise become a dead letter."""
    try:
        return msgspec.convert(msgspec.to_builtins(message), type(message))
    except (msgspec.ValidationError, TypeError) as error:
        raise Refused(f"not a valid {type(message).__name__}: {error}") from error


class Link:
    def __init__(self, settings: Settings) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="gangline", daemon=True)
        self._opened = contextlib.AsyncExitStack()
        self._work: set[asyncio.Task[Any]] = set()
        self._producer: Producer = None
        self._opening = asyncio.Lock()
        self._thread.start()
        atexit.register(self.close)
        try:
            self.bus = self.run(self._opened.enter_async_context(connect(settings)))
        except BaseException:
            self.close()
            raise

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        async def tracked() -> T:
            self._work.add(task := asyncio.create_task(work))
            task.add_done_callback(self._work.discard)
            try:
                return await task
            except (KafkaError, TimeoutError) as error:
                raise Refused(f"Kafka refused or did not answer: {error!r}") from error

        if self.loop.is_closed():
            work.close()
            raise Refused("this connection is closed")
        return asyncio.run_coroutine_threadsafe(tracked(), self.loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.start(work)
        try:
            return future.result()
        finally:
            future.cancel()  # as on Ctrl-C

    def iterate(self, batches: AsyncGenerator[list[T], None]) -> Generator[T, None, None]:
        turn = asyncio.Lock()

        async def following() -> list[T] | None:
            async with turn:
                return await anext(batches, None)

        async def finish() -> None:
            async with turn:  # an interrupted read may still be tidying up
                await batches.aclose()

        try:
            while (batch := self.run(following())) is not None:
                yield from batch
        finally:
            if not self.loop.is_closed():
                self.start(finish())  # no waiting: the collector may call this on any thread

    async def send(self, topic: Topic, message: Heartbeat | FaultEvent) -> None:
        async with asyncio.timeout(SEND_TIMEOUT_S):
            async with self._opening:
                if self._producer is None:
                    # A repeat is harmless, and an agent's principal may do no more than this.
                    opening = self.bus.producer(enable_idempotence=False, acks="all")
                    producer = await self._opened.enter_async_context(opening)
                    await self.bus.publish_schemas(producer, Heartbeat, FaultEvent)
                    self._producer = producer
            await self.bus.send_for_node(self._producer, topic, message.node, message)

    def close(self) -> None:
        async def finish() -> None:
            for task in self._work:
                task.cancel()
            await asyncio.gather(*self._work, return_exceptions=True)
            await self._opened.aclose()
            await self.loop.shutdown_asyncgens()
            if rest := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(rest, timeout=2)

        if not self.loop.is_closed():
            atexit.unregister(self.close)
            asyncio.run_coroutine_threadsafe(finish(), self.loop).result()
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
            self.loop.close()
