"""What a job asks for, and the words for what becomes of it."""

import re
from enum import StrEnum
from typing import Annotated

from gangline.model.base import Value
from gangline.model.programs import Program
from gangline.model.rendezvous import Ascend
from gangline.model.shapes import Shape, Topology, from_milli

JOB_ID = re.compile(r"([1-9][0-9]{0,17})(?:p([1-9][0-9]{0,5}))?")


def job_id(pool: int, serial: int) -> str:
    return f"{serial}p{pool}" if pool else str(serial)


def launch_id(job: str, attempt: int, rank: int, era: int = 0) -> str:
    """A restored pool makes attempts again that nodes have seen, and `era` tells them apart."""
    return f"{job}.r{era}.{attempt}.{rank}" if era else f"{job}.{attempt}.{rank}"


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
    REQUEUED = "requeued"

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


class OnTimeLimit(StrEnum):
    """`auto` requeues a job that exits cleanly after its warning, and fails any other."""

    AUTO = "auto"
    FAIL = "fail"
    REQUEUE = "requeue"


class When(StrEnum):
    """The ending that a job waits for. Any but success is a `failure`."""

    SUCCESS = "success"
    FAILURE = "failure"
    ANY = "any"

    def is_met_by(self, outcome: Outcome) -> bool:
        return self is When.ANY or (self is When.SUCCESS) == (outcome is Outcome.SUCCEEDED)


class After(Value, frozen=True):
    """A job of the same pool that must end first."""

    job: Annotated[str, "Its id, or the name of the submitter's latest job of that name."]
    when: Annotated[When, "How it must end."] = When.SUCCESS
    outcome: Annotated[
        Outcome | None, "How it did end. The sender sets it for a job that has ended already."
    ] = None


class Indexes(Value, frozen=True):
    """Whole numbers at even steps."""

    first: Annotated[int, "The first."]
    last: Annotated[int, "None is larger."]
    step: Annotated[int, "From one to the next."] = 1

    @property
    def numbers(self) -> range:
        return range(self.first, self.last + 1, self.step)


class Array(Value, frozen=True):
    """Jobs that differ only in GANGLINE_INDEX."""

    indexes: Annotated[list[Indexes], "One member for each; no index comes twice."]
    max_running: Annotated[int | None, "Most members under way at once; null for no limit."] = None

    @property
    def size(self) -> int:
        return sum(len(each.numbers) for each in self.indexes)


class Scaling(Value, frozen=True):
    """Jobs of one family start in an order that keeps their groups in proportion."""

    family: Annotated[str, "The same for all of one user's jobs that scale together."]
    group: Annotated[str, "This job's group."]
    stages: Annotated[
        list[dict[str, int]], "How many jobs of each group are to run, smallest stage first."
    ]


class Role(Shape, frozen=True):
    """Replicas of one job that are alike."""

    name: Annotated[str, "Unique within the job."]
    program: Annotated[Program, "What each replica runs."]
    replicas: Annotated[int, "How many there are."] = 1
    alternatives: Annotated[
        list[Shape], "Other shapes that will do, in order. All the role's replicas get the same."
    ] = []
    retry_on: Annotated[
        list[int] | None, "The exit codes that may be retried; null for all of them."
    ] = None
    keep_running: Annotated[bool, "It is a service: even an exit with 0 is an error."] = False

    def shape(self, index: int) -> Shape:
        """0 is the role's own, and the alternatives follow."""
        return self.alternatives[index - 1] if index else self


class JobSpec(Value, frozen=True):
    """A gang of replicas that start together. Ranks count through the roles in order."""

    name: Annotated[str, "For people; it may be used again by a later job."]
    roles: Annotated[list[Role], "At least one."]
    queue: Annotated[str, "The queue to wait in."] = "default"
    priority: Annotated[int, "Larger is more urgent. Below 0 is non-production."] = 0
    framework: Annotated[str | None, "Adds that framework's rendezvous variables."] = None
    min_replicas: Annotated[
        int | None, "Fewest replicas worth starting; only the last role shrinks. Null for all."
    ] = None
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
    warning_ms: Annotated[
        int, "`checkpoint_signal` comes this long before a time limit, preemption or drain."
    ] = 0
    fault_grace_ms: Annotated[
        int | None, "In place of `grace_ms` after a fault or a lost node; null for the same."
    ] = None
    on_time_limit: Annotated[OnTimeLimit, "What follows a time limit."] = OnTimeLimit.AUTO
    deadline_ms: Annotated[int | None, "It fails this long after its first start."] = None
    max_restarts: Annotated[int | None, "Restarts allowed for any cause; null for any number."] = (
        None
    )
    succeeds_with: Annotated[
        str | None, "It succeeds once this role has, and the rest are stopped; null for all roles."
    ] = None
    priority_class: Annotated[str | None, "A name in the policy, which sets `priority`."] = None
    ascend: Annotated[Ascend | None, "What it expects of MindCluster."] = None
    scaling: Annotated[Scaling | None, "The jobs that it scales with."] = None
    after: Annotated[list[After], "It waits for all of these."] = []
    array: Annotated[Array | None, "Makes it many jobs."] = None
    held: Annotated[bool, "It does not start until it is let go."] = False
    project: Annotated[str, "For accounts."] = ""
    reservation: Annotated[str | None, "The reservation to run in, while that lasts."] = None

    def ranks_of(self, name: str) -> range:
        first = 0
        for role in self.roles:
            if role.name == name:
                return range(first, first + role.replicas)
            first += role.replicas
        return range(0)

    def role_of(self, rank: int) -> Role:
        return next(role for role in self.roles if rank in self.ranks_of(role.name))

    @property
    def lead_ms(self) -> int:
        """`warning_ms`, unless a queue's time limit leaves no room for that."""
        limit = self.time_limit_ms
        return self.warning_ms if limit is None or self.warning_ms < limit else limit // 2

    @property
    def stop_ms(self) -> int:
        """The longest that it takes to make way."""
        return self.lead_ms + self.grace_ms

    @property
    def replicas(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def total_devices(self) -> int | float:
        return from_milli(sum(role.replicas * role.devices * role.share for role in self.roles))
