"""The record of every step: what came in, and what was decided."""

from typing import Annotated

from gangline.model.base import Value, Variant
from gangline.model.events import Event
from gangline.model.nodes import MonitorGap, NodeReport
from gangline.model.requests import AdminRequest, JobRequest

# Rises only when an older release could decode a record and would still misread it.
FORMAT = 1


class Takeover(Variant, frozen=True):
    """A decider took over the pool."""

    host: Annotated[str, "Where it runs."]


class Garbage(Variant, frozen=True):
    """Stands for an input that could not be read, or that made the core raise."""

    reason: Annotated[str, "What is wrong with it."]
    request: Annotated[str | None, "Its id, if it was a request: the reason is its answer."] = None


Input = JobRequest | AdminRequest | NodeReport | MonitorGap | Takeover | Garbage


class JournalInput(Value, frozen=True):
    """One input, and where it was read."""

    topic: Annotated[str, "`jobs`, `admin` or `node-changes`; empty for the decider's own."]
    offset: Annotated[int, "Its offset in the pool's partition."]
    message: Annotated[Input, "The input."]


class JournalRecord(Value, frozen=True):
    """One step of one pool, or part of a large one. Topic `journal`; use `read_committed`."""

    format: Annotated[int, "Version of the journal's format. Refuse one that you do not know."]
    pool: Annotated[int, "The pool, which is also the partition."]
    step: Annotated[int, "Counts from 1."]
    last: Annotated[bool, "Whether this record completes the step."]
    time: Annotated[int, "The step's time. It never goes back."]
    release: Annotated[str, "The version of Gangline that decided it."]
    previous: Annotated[bytes, "SHA-256 of the pool's previous record; empty for the first."]
    positions: Annotated[dict[str, int], "For each input topic, the next offset to read."]
    commands: Annotated[bytes, "SHA-256 of the step's encoded commands, joined in order."]
    events: Annotated[list[Event], "What the core decided."]
    inputs: Annotated[
        list[JournalInput], "What it was given. Last, so that a reader may stop here."
    ]

    def __post_init__(self) -> None:
        if self.format > FORMAT:
            raise ValueError(
                f"Gangline {self.release} wrote it in format {self.format}, and this release"
                f" reads up to {FORMAT}; upgrade"
            )


class ExportedRecord(Value, frozen=True):
    """One journal record in an exported Avro container file."""

    record: Annotated[JournalRecord, "The record."]
    digest: Annotated[bytes, "SHA-256 of its bytes as they are in Kafka."]
    original: Annotated[bytes | None, "Those bytes, unless encoding the record gives the same."]
    final: Annotated[bool, "Whether it is the last in the file."]
