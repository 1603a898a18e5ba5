"""All of one API process's metrics."""

import asyncio
import logging

from aiokafka.errors import KafkaError
from prometheus_client import (
    CollectorRegistry,
    Gauge,
    Info,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from gangline import __version__
from gangline.api.metrics.census import Census
from gangline.api.metrics.flow import Flow, FlowMetrics
from gangline.api.metrics.traffic import Traffic
from gangline.processors.views import Views
from gangline.wire.admin import administering
from gangline.wire.bus import Bus, Unreachable
from gangline.wire.progress import Lag, Progress, read_progress
from gangline.wire.topics import Topic
from gangline.wire.wall_clock import now_ms

log = logging.getLogger(__name__)

# Well within the ten seconds that Prometheus waits by default.
KAFKA_PATIENCE_S = 4


class Metrics:
    def __init__(self, bus: Bus, views: Views) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._bus, self._views, self.traffic = bus, views, Traffic()
        self._lasting = registry = CollectorRegistry()
        Info("gangline_build", "The release.", registry=registry).info({"version": __version__})
        ProcessCollector(registry=registry)
        registry.register(self.traffic)
        shared = FlowMetrics(registry)
        self._flows = [Flow(shared, pool) for pool in range(bus.layout.pools)]
        for follower, flow in zip(views.followers, self._flows, strict=True):
            follower.observe = flow.observe

    async def scrape(self) -> bytes:
        """It answers without Kafka too, since that is when it is needed most."""
        present = CollectorRegistry()
        reached = Gauge("gangline_kafka_up", "1 if Kafka told the offsets.", registry=present)
        try:
            async with asyncio.timeout(KAFKA_PATIENCE_S):
                _note_progress(present, await self.progress())
            reached.set(1)
        except (TimeoutError, KafkaError, Unreachable) as error:
            log.warning("cannot read offsets from Kafka: %r", error)
        await Census(present).take(self._views.states, self._flows, now_ms())
        return generate_latest(self._lasting) + generate_latest(present)

    async def progress(self) -> Progress:
        bus, views = self._bus, self._views
        async with administering(bus.settings) as admin:
            positions = [follower.cursor.positions for follower in views.followers]
            progress = await read_progress(bus, admin, positions)
        for place, end in (await bus.ends(views.read)).items():
            read = views.read[place]
            progress.lags.append(
                Lag("api", Topic.JOURNAL, place.partition, max(end - read, 0), read)
            )
        return progress


def _note_progress(registry: CollectorRegistry, progress: Progress) -> None:
    def gauge(name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"gangline_{name}", about, labels, registry=registry)

    processes = gauge("processes", "Processes of a part that are in its group.", "part")
    for part, count in progress.members.items():
        processes.labels(part).set(count)
    lag = gauge("lag_offsets", "Offsets that a part has yet to read.", "part", "topic", "partition")
    read = gauge("read_offset", "The next offset that it reads.", "part", "topic", "partition")
    for each in progress.lags:
        lag.labels(each.part, each.topic, each.partition).set(each.offsets)
        read.labels(each.part, each.topic, each.partition).set(each.read)
    about = "The end of the dead-letters topic, which grows with each unreadable input."
    gauge("dead_letters_end_offset", about).set(progress.dead_letters_end)
