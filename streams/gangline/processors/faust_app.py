"""Faust as the monitor needs it: no port, no transaction, and a whole fetch in one event."""

import asyncio
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import faust
from faust.transport.utils import DefaultSchedulingStrategy
from faust.types import TP

from gangline.processors.table_folder import choose_store
from gangline.wire.bus import Bus, Record
from gangline.wire.topics import LARGEST_RECORD_BYTES, Topic

_RUNS = "runs"


class _Runs(DefaultSchedulingStrategy):
    """An event costs Faust many times what a heartbeat costs us, so one carries a fetch of them.

    The table is written at ticks, and only under an event of the same partition. So a run that may
    have a tick, which has no key, has an event of its own. So has a run of faults.
    """

    def iterate(self, records: Mapping[TP, list[Any]]) -> Iterator[tuple[TP, Any]]:
        together: dict[TP, list[Record]] = {}
        for source, run in records.items():
            if source.topic.endswith(Topic.MONITOR_TABLE):
                yield from ((source, record) for record in run)
            elif source.topic.endswith(Topic.HEARTBEATS) and all(each.key for each in run):
                together |= {source: run} if run else {}
            elif run:
                yield _event({source: run})
        if together:
            yield _event(together)


def _event(runs: dict[TP, list[Record]]) -> tuple[TP, Any]:
    source, run = next(iter(runs.items()))
    return source, dataclasses.replace(run[0], headers={_RUNS: runs})


def runs_of(event: Any) -> dict[TP, list[Record]]:
    runs: dict[TP, list[Record]] = event.message.headers[_RUNS]
    return runs


async def commit(app: Any, offsets: dict[TP, int]) -> None:
    """Once the table's changelog is in Kafka. Faust's own commits would count events, not runs."""
    await app.consumer._commit_offsets(offsets)


def application(bus: Bus, folder: Path) -> Any:
    settings, context = bus.settings, bus.settings.ssl_context()
    credentials: Any = context and faust.SSLCredentials(context)
    if settings.sasl_username:
        credentials = faust.SASLCredentials(
            username=settings.sasl_username,
            password=settings.password(),
            mechanism=settings.sasl_mechanism,
            ssl_context=context,
        )
    return faust.App(
        f"{settings.cluster}.monitor",
        broker=[f"kafka://{broker}" for broker in settings.brokers.split(",")],
        broker_credentials=credentials,
        broker_session_timeout=settings.group_timeout_ms / 1000,
        broker_heartbeat_interval=settings.group_timeout_ms / 6000,
        broker_max_poll_records=5000,
        stream_buffer_maxsize=16,
        ConsumerScheduler=_Runs,
        broker_request_timeout=max(30.0, settings.group_timeout_ms / 1000),
        broker_rebalance_timeout=20.0,
        producer_max_request_size=LARGEST_RECORD_BYTES,
        store=choose_store(folder),
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        loop=asyncio.get_running_loop(),
    )
