"""Create a cluster's topics."""

import asyncio
import contextlib
import time

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from gangline.model.base import Refused
from gangline.wire.announcing import register_schemas
from gangline.wire.bus import Unreachable, started
from gangline.wire.principals import Admin, grant_agent_rights
from gangline.wire.settings import Settings
from gangline.wire.topics import COMMON_CONFIG, Layout, Topic, shapes


def administering(settings: Settings) -> contextlib.AbstractAsyncContextManager[Admin]:
    return started(AIOKafkaAdminClient(**settings.client_options()), settings)


def set_up(
    settings: Settings,
    pools: int | None,
    node_partitions: int | None,
    agent_user: str | None,
    patience_s: float,
) -> Layout:
    """Safe to repeat. Waits so long for a broker that is still starting."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            layout = asyncio.run(create_topics(settings, pools, node_partitions))
            if agent_user:
                asyncio.run(_let_agents_in(settings, agent_user))
            register_schemas(settings)
            return layout
        except (Unreachable, KafkaError) as error:
            if time.monotonic() >= deadline:
                raise Refused(f"cannot set up the topics: {error}") from error
            time.sleep(0.2)


async def create_topics(
    settings: Settings, pools: int | None = None, node_partitions: int | None = None
) -> Layout:
    """Create what is missing. Counts left out are those of the existing topics, or the defaults."""
    async with administering(settings) as admin:
        names = {topic: f"{settings.cluster}.{topic}" for topic in Topic}
        present = sorted(set(names.values()) & set(await admin.list_topics()))
        described = await admin.describe_topics(present) if present else []
        counts = {each["topic"]: len(each["partitions"]) for each in described}
        layout = Layout(
            pools or counts.get(names[Topic.JOURNAL], Layout().pools),
            node_partitions or counts.get(names[Topic.HEARTBEATS], Layout().node_partitions),
        )
        copies = min(3, len((await admin.describe_cluster())["brokers"]))
        common = COMMON_CONFIG | {"min.insync.replicas": "2" if copies == 3 else "1"}
        missing = []
        for topic, (partitions, config) in shapes(layout).items():
            if (count := counts.get(names[topic])) is None:
                missing.append(NewTopic(names[topic], partitions, copies, None, config | common))
            elif count != partitions:
                raise Refused(
                    f"topic {names[topic]} has {count} partitions where {partitions} were asked"
                    " for; the counts of pools and node partitions are fixed at creation"
                )
        if missing:
            for name, code, message in (await admin.create_topics(missing)).topic_errors:
                if code and for_code(code) is not TopicAlreadyExistsError:
                    raise Refused(f"cannot create topic {name}: {message}")
            while not set(names.values()) <= set(await admin.list_topics()):
                await asyncio.sleep(0.05)
        return layout


async def _let_agents_in(settings: Settings, user: str) -> None:
    async with administering(settings) as admin:
        await grant_agent_rights(admin, settings.cluster, user)
