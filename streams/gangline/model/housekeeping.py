"""Messages that keep the bus working, and that no decision depends on."""

from typing import Annotated

from gangline.model.base import Count, Name, Value


class DeadLetter(Value, frozen=True):
    """An input that could not be read. Topic `dead-letters`."""

    topic: Annotated[str, "Where it was found."]
    partition: Annotated[int, "Its partition."]
    offset: Annotated[int, "Its offset."]
    reason: Annotated[str, "What is wrong with it."]
    key: Annotated[bytes | None, "Its key, cut at 64 KiB."]
    value: Annotated[bytes | None, "Its value, cut at 64 KiB."]


class PublishedSchema(Value, frozen=True):
    """A writer's schema. Topic `schemas`, keyed by its fingerprint in hexadecimal."""

    text: Annotated[str, "The schema as JSON."]


class SnapshotChunk(Value, frozen=True):
    """Part of a pool's state, as a short cut through the journal. Topic `snapshots`."""

    offset: Annotated[int, "Offset of the last journal record that it includes."]
    digest: Annotated[bytes, "SHA-256 of that record."]
    index: Annotated[int, "This chunk's place, from 0."]
    count: Annotated[int, "How many chunks there are."]
    data: Annotated[bytes, "Private to the decider."]


class LogRequest(Value, frozen=True):
    """The API asks a node for a replica's output. Topic `log-requests`, keyed by node name."""

    launch: Annotated[Name, "The launch id."]
    offset: Annotated[Count, "The first byte wanted."]
    limit: Annotated[Count, "The most bytes wanted."]
    reply_to: Annotated[str, "PUT the bytes to this URL, or DELETE it if there is no such log."]
