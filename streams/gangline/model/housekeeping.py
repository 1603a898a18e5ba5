"""Messages that keep the bus working, and that no decision depends on."""

from typing import Annotated

from gangline.model.base import Value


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


class RegistryIds(Value, frozen=True):
    """What a schema registry calls the cluster's schemas. Topic `registry`; the last one holds."""

    url: Annotated[str, "The registry."]
    in_use: Annotated[bool, "Whether writers are to use its framing."]
    ids: Annotated[dict[str, int], "By `TOPIC/FINGERPRINT`, the latter in hexadecimal."]


class SnapshotChunk(Value, frozen=True):
    """Part of a pool's state, as a short cut through the journal. Topic `snapshots`."""

    offset: Annotated[int, "Offset of the last journal record that it includes."]
    digest: Annotated[bytes, "SHA-256 of that record."]
    index: Annotated[int, "This chunk's place, from 0."]
    count: Annotated[int, "How many chunks there are."]
    data: Annotated[bytes, "Private to the decider."]


class LogRequest(Value, frozen=True):
    """The API asks a node to dial back. Topic `log-requests`, keyed by node name.

    What for (a log, a command or a port) is told only to the agent that shows the node's key.
    """

    reply_to: Annotated[str, "Open a WebSocket to this URL, with the key as a bearer token."]
