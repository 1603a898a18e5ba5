"""What a job asks for, and the words for what becomes of it."""

import re
from enum import StrEnum
from typing import Annotated

from gangline.model.base import Value
from gangline.model.shapes import Shape, Topology, from_milli

JOB_ID = re.compile(r"([1-9][0-9]{0,17})(?:p([1-9][0-9]{0,5}))?")


def job_id(pool: int, serial: int) -> str:
    return f"{serial}p{pool}" if pool else str(serial)


def launch_id(job: str, attempt: int, rank: int) -> str:
    return f"{job}.{attempt}.{rank}"


class Restart(StrEnum):
    """What starts again after a failure: the whole gang, or only the replicas that were hit."""

    GANG = "gang"
    REPLICA = "replica"


class Cause(StrEnum):
    """Why an attempt ended. Only `error` costs a retry."""

    FINISHED = "finished"
    ERROR = "error"
    FAULT = "fault"
    NODE_LOST = "node_lost"
    PREEMPTED = "preempted"
    DRAINED = "drained"
    RESIZED = "resized"
    CANCELLED = "cancelled"
    TIME_LIMIT = "time_limit"

    @property
    def label(self) -> str:
        """The spelling for people; an Avro symbol cannot hold a hyphen."""
        return self.value.replace("_", "-")


class OnWarning(StrEnum):
    """When its hardware ails: go on; checkpoint and move; just move; or move only if it can."""

    IGNORE = "ignore"
    GRACE_EXIT = "graceExit"
    FORCE_EXIT = "forceExit"
    HOT_SWITCH = "hotSwitch"


class Hang(Value, frozen=True):
    """A replica is hung when it has shown no sign of life for so long."""

    after_ms: Annotated[int, "How long."]
    by_progress: Annotated[
        bool, "The only sign is touching GANGLINE_PROGRESS_FILE; else output or a busy device is."
    ] = False


class Outcome(StrEnum):
    """How a job ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REJECTED = "rejected"


class Program(Value, frozen=True):
    """What a replica runs."""

    command: Annotated[list[str], "The program and its arguments. No shell reads them."]
    workdir: Annotated[str, "Absolute directory to run in; empty for the agent's choice."] = ""
    env: Annotated[dict[str, str], "Environment variables. Never put a secret here."] = {}
    secrets: Annotated[list[str], "Variables whose values the node supplies at start."] = []


class Role(Shape, frozen=True):
    """Replicas of one job that are alike."""

    name: Annotated[str, "Unique within the job."]
    program: Annotated[Program, "What each replica runs."]
    replicas: Annotated[int, "How many there are."] = 1
    alternatives: Annotated[
        list[Shape], "Other shapes that will do, in order. All the role's replicas get the same."
    ] = []

    def shape(self, index: int) -> Shape:
        """0 is the role's own, and the alternatives follow."""
        return self.alternatives[index - 1] if index else self


class JobSpec(Value, frozen=True):
    """A gang of replicas that start together. Ranks count through the roles in order."""

    name: Annotated[str, "For people; it may be used again by a later job."]
    roles: Annotated[list[Role], "At least one."]
    queue: Annotated[str, "The queue to wait in."] = "default"
    priority: Annotated[int, "Larger is more urgent. Below 0 is non-production."] = 0
    framework: Annotated[str | None, "`pytorch` adds its rendezvous variables."] = None
    min_replicas: Annotated[int | None, "Fewest replicas worth starting; null for all."] = None
    restart: Annotated[Restart, "What starts again after a failure."] = Restart.GANG
    preemptible: Annotated[bool, "Whether a more urgent job may take its place."] = True
    time_limit_ms: Annotated[int | None, "Longest run of one attempt; null for no limit."] = None
    retries: Annotated[int, "Restarts allowed for the job's own failures."] = 0
    grace_ms: Annotated[int, "Time between SIGTERM and SIGKILL."] = 30_000
    cut_off_ms: Annotated[
        int | None, "Kill a replica once its node has been unable to reach Kafka this long."
    ] = None

    checkpoint_ms: Annotated[
        int | None, "Work between the job's own checkpoints, if known; 0 if it never loses any."
    ] = None
    restart_cost_ms: Annotated[int | None, "Time that it takes to resume, if known."] = None
    topology: Annotated[Topology | None, "How close together its nodes must be."] = None
    on_warning: Annotated[OnWarning, "What to do when its hardware is ailing."] = OnWarning.IGNORE
    checkpoint_signal: Annotated[str, "Asks it to checkpoint; a name without `SIG`."] = "USR1"
    hang: Annotated[Hang | None, "When to treat it as hung; null for never."] = None
    spares: Annotated[int, "Nodes to keep for its recovery, lent meanwhile to small jobs."] = 0

    @property
    def replicas(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def total_devices(self) -> int | float:
        return from_milli(sum(role.replicas * role.devices * role.share for role in self.roles))
