"""Checks made by asking Kafka itself."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from gangline.cli.doctor.cluster import judge_progress
from gangline.cli.doctor.findings import Finding, Result, judge_clock
from gangline.model.base import Refused
from gangline.model.units import plural
from gangline.wire.admin import administering
from gangline.wire.bus import Bus, connect
from gangline.wire.principals import Admin
from gangline.wire.progress import read_progress
from gangline.wire.settings import Settings
from gangline.wire.topics import COMMON_CONFIG, Layout, Topic, shapes

TICK_WAIT_S = 2
# Larger is as good for these, and -1 is the largest.
_AT_LEAST = ("retention.ms", "retention.bytes", "max.message.bytes", "min.compaction.lag.ms")
_EXACT = ("message.timestamp.type", "cleanup.policy")


def check_as_agent(settings: Settings) -> Iterator[Finding]:
    """An agent's user may see only its own topics."""

    async def reach() -> None:
        async with connect(settings):
            pass

    try:
        asyncio.run(reach())
        yield Finding("kafka", Result.OK, f"{settings.brokers} lets {settings.sasl_username} in")
    except (Refused, KafkaError) as error:
        yield _unreachable(error)


def check_kafka(settings: Settings, *, with_lag: bool) -> Iterator[Finding]:
    found: list[Finding] = []

    async def ask() -> None:
        async with administering(settings) as admin:
            brokers = len((await admin.describe_cluster())["brokers"])
            detail = f"{plural(brokers, 'broker')} at {settings.brokers}"
            found.append(Finding("kafka", Result.OK, detail))
            present = set(await admin.list_topics())
            names = {topic: f"{settings.cluster}.{topic}" for topic in Topic}
            if missing := [name for name in names.values() if name not in present]:
                found.append(_missing(missing, names, settings))
                return
            found.extend(await _check_topics(admin, names, brokers))
            async with connect(settings) as bus:
                found.append(await _check_clock(bus))
                if with_lag:
                    # The decider's own position is in the journal, which only an API follows.
                    progress = await read_progress(bus, admin, [{}] * bus.layout.pools)
                    lags = [each._asdict() for each in progress.lags if each.part != "decider"]
                    found.extend(judge_progress({"processes": progress.members, "lags": lags}))

    try:
        asyncio.run(ask())
    except (Refused, KafkaError) as error:
        found.append(_unreachable(error))
    yield from found


def _unreachable(error: Exception) -> Finding:
    cause, _, advice = str(error).partition("; ")
    advice = advice or "check this user's rights, in docs/security.md"
    return Finding(
        "kafka", Result.FAILED, cause, f"{advice[0].upper()}{advice[1:]}; see `gangline settings`."
    )


def _missing(missing: list[str], names: dict[Topic, str], settings: Settings) -> Finding:
    if names[Topic.JOURNAL] in missing and names[Topic.COMMANDS] not in missing:
        detail = f"{settings.sasl_username or 'this user'} is not shown {names[Topic.JOURNAL]}"
        advice = "That is right for an agent's user. For any other, restore it from a backup."
        return Finding("topics", Result.WARNING, detail, advice)
    which = (
        f"all of cluster {settings.cluster}" if len(missing) == len(names) else ", ".join(missing)
    )
    return Finding("topics", Result.FAILED, f"missing: {which}", "Run `gangline init`.")


async def _check_topics(admin: Admin, names: dict[Topic, str], brokers: int) -> list[Finding]:
    described = await admin.describe_topics(list(names.values()))
    partitions = {each["topic"]: each["partitions"] for each in described}
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names.values()]
    configs = {
        name: {entry[0]: entry[1] for entry in entries}
        for response in await admin.describe_configs(resources)
        for _, _, _, name, entries in response.resources
    }
    layout = Layout(*(len(partitions[names[each]]) for each in (Topic.JOURNAL, Topic.HEARTBEATS)))
    found = []
    for topic, shape in shapes(layout).items():
        name = names[topic]
        if (count := len(partitions[name])) != shape.partitions:
            detail = f"{name} has {count} partitions, and should have {shape.partitions}"
            advice = "Kafka cannot remove partitions: restore the topic from a backup."
            found.append(Finding("topics", Result.FAILED, detail, advice))
        found += judge_config(name, shape.config | COMMON_CONFIG, configs[name])
    found += judge_copies(partitions, brokers)
    if not all(configs.values()):
        advice = "Give this user DescribeConfigs on the topics to have them checked."
        found.append(Finding("topics", Result.SKIPPED, "Kafka hides their settings", advice))
    detail = f"all {len(names)} are set as they should be, for {plural(layout.pools, 'pool')}"
    return found or [Finding("topics", Result.OK, detail)]


def judge_config(name: str, wanted: dict[str, str], actual: dict[str, str]) -> Iterator[Finding]:
    def size(text: str) -> float:
        return float("inf") if text == "-1" else int(text)

    for key in sorted(wanted.keys() & actual.keys()):
        too_small = key in _AT_LEAST and size(actual[key]) < size(wanted[key])
        if too_small or (key in _EXACT and actual[key] != wanted[key]):
            # How long most topics are kept is the operator's choice.
            by_choice = key.startswith("retention.") and wanted["retention.ms"] != "-1"
            yield Finding(
                "topics",
                Result.WARNING if by_choice else Result.FAILED,
                f"{name} has {key}={actual[key]}, where Gangline set {wanted[key]}",
                f"Run Kafka's `kafka-configs.sh --alter --topic {name}"
                f" --add-config {key}={wanted[key]}`.",
            )


def judge_copies(partitions: dict[str, list[Any]], brokers: int) -> Iterator[Finding]:
    every = [each for topic in partitions.values() for each in topic]
    bring_back = "Bring back the broker that is down."
    if count := sum(each["leader"] < 0 for each in every):
        detail = f"no leader for {plural(count, 'partition')}"
        yield Finding("topics", Result.FAILED, detail, bring_back)
    elif count := sum(len(each["isr"]) < len(each["replicas"]) for each in every):
        detail = f"a copy is behind for {plural(count, 'partition')}"
        yield Finding("topics", Result.WARNING, detail, bring_back)
    if count := sum(len(each["replicas"]) < min(3, brokers) for each in every):
        detail = f"fewer than {min(3, brokers)} copies of {plural(count, 'partition')}"
        advice = "Add copies with Kafka's `kafka-reassign-partitions.sh`."
        yield Finding("topics", Result.WARNING, detail, advice)


async def _check_clock(bus: Bus) -> Finding:
    """Kafka stamps each heartbeat with its own time, so the next one to arrive tells it."""
    places = [bus.partition(Topic.HEARTBEATS, n) for n in range(bus.layout.node_partitions)]
    async with bus.consumer(auto_offset_reset="latest", fetch_max_wait_ms=100) as consumer:
        consumer.assign(places)
        for records in (await consumer.getmany(timeout_ms=1000 * TICK_WAIT_S)).values():
            return judge_clock(time.time() - records[-1].timestamp / 1000, "Kafka's")
    return Finding("clock", Result.SKIPPED, "no heartbeat came by which to read Kafka's")
