"""What Kafka alone takes for the same hops, with each party in its own process, on our broker."""

import asyncio
import contextlib
import logging
import time

import confluent_kafka
import uvloop
from confluent_kafka.admin import AdminClient, NewTopic

from gangline.wire.bus import connect
from tools.bench.fleet import committed_reader, in_process, kafka_config

TOPICS = ["floor.events", "floor.inputs", "floor.journal", "floor.commands"]
EVENTS, INPUTS, JOURNAL, COMMANDS = TOPICS
WARM_UPS = 100


def _relay(settings, source, targets):
    """With two targets it is a decider that decides nothing; with one, such a monitor."""

    async def run():
        options = {"transactional_id": "floor"} if len(targets) > 1 else {}
        async with (
            connect(settings) as bus,
            bus.producer(**options) as producer,
            bus.consumer(auto_offset_reset="earliest") as consumer,
        ):
            consumer.subscribe([source])
            async for record in consumer:
                async with producer.transaction() if options else contextlib.nullcontext():
                    await asyncio.gather(
                        *[await producer.send(each, record.value) for each in targets]
                    )

    logging.disable(logging.WARNING)
    uvloop.run(run())


@contextlib.contextmanager
def bare_kafka(settings):
    """Yields a function that times one message, from `INPUTS` or `EVENTS`, to a committed read."""
    admin = AdminClient(kafka_config(settings))
    for created in admin.create_topics([NewTopic(name, 1, 1) for name in TOPICS]).values():
        created.result()
    producer = confluent_kafka.Producer(
        kafka_config(settings) | {"linger.ms": 0, "enable.idempotence": True}
    )

    def one_pass(topic):
        began = time.monotonic()
        producer.produce(topic, bytes(100))
        producer.poll(0)
        if consumer.poll(60) is None:
            raise TimeoutError("the relays passed nothing on")
        return time.monotonic() - began

    with (
        contextlib.closing(committed_reader(settings, COMMANDS, 1)) as consumer,
        in_process(_relay, settings, EVENTS, [INPUTS]),
        in_process(_relay, settings, INPUTS, [JOURNAL, COMMANDS]),
    ):
        for _ in range(WARM_UPS):
            one_pass(EVENTS)
        yield one_pass
        producer.flush()
