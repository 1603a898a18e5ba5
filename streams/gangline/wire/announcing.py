"""Register the schemas, and tell every writer of the cluster which framing to use.

So only `init` and the deciders write to the registry, and no agent needs to reach it.
"""

import asyncio
import logging

from msgspec.structs import replace

from gangline.model.housekeeping import RegistryIds
from gangline.wire.bus import Bus, connect
from gangline.wire.codec import encode, format_of
from gangline.wire.contents import PUBLIC
from gangline.wire.framing import id_key
from gangline.wire.registry import Registry, RegistryTrouble, once_it_answers
from gangline.wire.schemas import full_name, schema_of
from gangline.wire.settings import Settings
from gangline.wire.topics import Topic

log = logging.getLogger(__name__)


async def announce_framing(bus: Bus) -> None:
    """For a decider that starts. It waits for a registry that has yet to give it its ids."""
    await once_it_answers(lambda: _announce(bus))


def register_schemas(settings: Settings) -> None:
    """For a command, which can refuse, and which must not switch off what it was not told of."""

    async def register() -> None:
        async with connect(settings) as bus:
            await _announce(bus)

    if settings.registry_url:
        asyncio.run(register())


async def _announce(bus: Bus) -> None:
    await bus.learn_framing()
    last = bus.framing.announced
    news = await _registered(bus, bus.registry) if bus.registry else replace(last, in_use=False)
    if news != last:
        async with bus.producer() as producer:
            await producer.send_and_wait(bus.name(Topic.REGISTRY), encode(news), b"ids")
        await bus.learn_framing()


async def _registered(bus: Bus, registry: Registry) -> RegistryIds:
    last = bus.framing.announced
    known = last.ids if last.url == registry.url else {}
    wanted = {
        id_key(bus.name(topic), format_of(kind).header): (bus.name(topic), kind)
        for topic, kinds in PUBLIC.items()
        for kind in kinds
    }
    try:
        ids = {
            key: await registry.register(f"{topic}-{full_name(kind)}", schema_of(kind))
            for key, (topic, kind) in wanted.items()
        }
    except RegistryTrouble as trouble:
        if wanted.keys() - known.keys():
            raise
        log.warning("going on with the ids from before, since %s", trouble)
        return RegistryIds(registry.url, True, known)
    # Agents of an earlier release still need theirs, unless the registry has begun afresh.
    afresh = any(known.get(key, number) != number for key, number in ids.items())
    return RegistryIds(registry.url, True, ids if afresh else known | ids)
