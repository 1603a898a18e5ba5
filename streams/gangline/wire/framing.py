"""A schema registry's framing, put on and taken off where records enter and leave Kafka.

Everything else, and so every hash, sees only the single-object form. A record that we frame has
its fingerprint in a Kafka header, so reading it again never needs the registry.
"""

from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from gangline.model.housekeeping import RegistryIds
from gangline.wire.codec import BY_ID, HEADER_BYTES, MARKER, PREFIX_BYTES

FINGERPRINT_HEADER = "gangline.fingerprint"
# Where Confluent's serializers can put what would otherwise lead the value.
_PREFIX_HEADER = "__value_schema_id"
Headers = list[tuple[str, bytes]]


def id_key(topic: str, header: bytes) -> str:
    return f"{topic}/{header[len(MARKER) :].hex()}"


class Framing:
    """What the cluster last announced on `registry`."""

    def __init__(self) -> None:
        self.announced = RegistryIds("", False, {})
        self.read_to = 0
        # For the bytes that lead a registry's record, those of the single-object form.
        self.headers: dict[bytes, bytes] = {}
        self._prefixes: dict[tuple[str, bytes], bytes] = {}

    def take(self, announced: RegistryIds) -> None:
        prefixes = {}
        for key, number in announced.ids.items():
            topic, _, fingerprint = key.partition("/")
            prefixes[topic, MARKER + bytes.fromhex(fingerprint)] = BY_ID + number.to_bytes(4)
        self.announced, self._prefixes = announced, prefixes if announced.in_use else {}
        self.headers = {prefix: header for (_, header), prefix in prefixes.items()}

    def frame(self, topic: str, value: bytes) -> tuple[bytes, Headers]:
        if self._prefixes and (prefix := self._prefixes.get((topic, value[:HEADER_BYTES]))):
            fingerprint = value[len(MARKER) : HEADER_BYTES]
            return prefix + value[HEADER_BYTES:], [(FINGERPRINT_HEADER, fingerprint)]
        return value, []


def unframe(record: Any) -> None:
    """In place, and only once. Another writer's framing is left for `Bus.decode`."""
    if record.headers and (value := record.value) is not None:
        headers = dict(record.headers)
        if (fingerprint := headers.get(FINGERPRINT_HEADER)) and value.startswith(BY_ID):
            record.value = MARKER + fingerprint + value[PREFIX_BYTES[BY_ID] :]
        elif prefix := headers.get(_PREFIX_HEADER):
            record.value = prefix + value


class FramingProducer(AIOKafkaProducer):  # type: ignore[misc]
    def __init__(self, framing: Framing, **options: Any) -> None:
        super().__init__(**options)
        self.frame = framing.frame

    def send(
        self,
        topic: str,
        value: bytes,
        key: bytes | None = None,
        partition: int | None = None,
        timestamp_ms: int | None = None,
        headers: Headers | None = None,
    ) -> Any:
        value, ours = self.frame(topic, value)
        return super().send(topic, value, key, partition, timestamp_ms, ours + (headers or []))


class UnframingConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    async def getone(self, *partitions: Any) -> Any:
        unframe(record := await super().getone(*partitions))
        return record

    async def getmany(self, *partitions: Any, **options: Any) -> Any:
        fetched = await super().getmany(*partitions, **options)
        for records in fetched.values():
            for record in records:
                if record.headers:
                    unframe(record)
        return fetched
