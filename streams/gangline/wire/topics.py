"""The topics of a cluster, and how each is configured."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from aiokafka.partitioner import murmur2

from gangline.model import limits
from gangline.model.units import DAY, HOUR, MINUTE

# The largest is a command that starts a full node's replicas, each with the longest program.
LARGEST_RECORD_BYTES = 32 * 1024 * 1024

# The broker's time on every record, so that no writer's clock matters.
COMMON_CONFIG = {"message.timestamp.type": "LogAppendTime"}


class Topic(StrEnum):
    HEARTBEATS = "heartbeats"
    FAULTS = "faults"
    NODE_CHANGES = "node-changes"
    JOBS = "jobs"
    ADMIN = "admin"
    JOURNAL = "journal"
    COMMANDS = "commands"
    GANGS = "gangs"
    SNAPSHOTS = "snapshots"
    SCHEMAS = "schemas"
    REGISTRY = "registry"
    DEAD_LETTERS = "dead-letters"
    LOG_REQUESTS = "log-requests"
    # Faust derives this name from its application id and its table's name.
    MONITOR_TABLE = "monitor-nodes-changelog"


class Layout(NamedTuple):
    pools: int = 1
    node_partitions: int = 8


class Shape(NamedTuple):
    partitions: int
    config: dict[str, str]


def shapes(layout: Layout) -> dict[Topic, Shape]:
    def kept(ms: int) -> dict[str, str]:
        # Only closed segments are deleted, so they must close well within the retention.
        segment = {"segment.ms": str(min(ms, 7 * DAY))} if ms > 0 else {}
        return {
            "cleanup.policy": "delete",
            "retention.ms": str(ms),
            "retention.bytes": "-1",
        } | segment

    pools, nodes = layout
    compacted = {"cleanup.policy": "compact", "segment.ms": str(DAY)}
    large = {"max.message.bytes": str(LARGEST_RECORD_BYTES)}
    # The next heartbeat or request replaces one that a power cut takes.
    unflushed = {"flush.messages": str(2**63 - 1)}
    # The broker unpacks what others compress. So the limit holds for what a reader gets, and no
    # reader meets a codec that it lacks.
    inputs = {"max.message.bytes": str(limits.MESSAGE_BYTES), "compression.type": "uncompressed"}
    return {
        Topic.HEARTBEATS: Shape(nodes, kept(HOUR) | unflushed | inputs),
        Topic.FAULTS: Shape(nodes, kept(365 * DAY) | inputs),
        Topic.NODE_CHANGES: Shape(pools, compacted | large | {"min.compaction.lag.ms": str(DAY)}),
        Topic.JOBS: Shape(pools, kept(30 * DAY) | inputs),
        Topic.ADMIN: Shape(pools, kept(30 * DAY) | inputs),
        Topic.JOURNAL: Shape(pools, kept(-1) | large),
        Topic.COMMANDS: Shape(nodes, kept(7 * DAY) | large),
        Topic.GANGS: Shape(pools, kept(90 * DAY) | large),
        Topic.SNAPSHOTS: Shape(pools, compacted | {"segment.bytes": str(64 * 1024 * 1024)}),
        Topic.SCHEMAS: Shape(1, compacted | inputs),
        Topic.REGISTRY: Shape(1, compacted),
        Topic.DEAD_LETTERS: Shape(1, kept(30 * DAY)),
        Topic.LOG_REQUESTS: Shape(nodes, kept(5 * MINUTE) | unflushed),
        Topic.MONITOR_TABLE: Shape(nodes, compacted | large),
    }


@lru_cache(maxsize=1 << 17)
def node_partition(node: str, partitions: int) -> int:
    """As Kafka's Java producer hashes a key."""
    return int(murmur2(node.encode()) & 0x7FFFFFFF) % partitions
