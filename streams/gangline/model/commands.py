"""What the decider tells nodes to do."""

from typing import Annotated

from gangline.model.base import Value
from gangline.model.jobs import Hang
from gangline.model.programs import Program
from gangline.model.rendezvous import Member, Rendezvous


class Launch(Value, frozen=True):
    """One replica to start."""

    id: Annotated[str, "Never used again; heartbeats and later commands name it."]
    rank: Annotated[int, "Its rank in the gang, from 0."]
    devices: Annotated[list[int], "Indexes of the devices that it may use."]


class Start(Value, frozen=True):
    """Start replicas of one role of a job. Skip any launch that the node already holds.

    One with no launches tells the replicas that run on into a new attempt who their peers now are.
    """

    job: Annotated[str, "The job's id."]
    name: Annotated[str, "The job's name."]
    attempt: Annotated[int, "Counts from 0."]
    role: Annotated[str, "The role's name."]
    replicas: Annotated[int, "The size of the whole gang."]
    launches: Annotated[list[Launch], "The replicas for this node."]
    program: Annotated[Program, "What they run."]
    port: Annotated[int, "The first of the ports that are this attempt's alone on its nodes."]
    grace_ms: Annotated[int, "The job's time between SIGTERM and SIGKILL."]
    members: Annotated[list[Member], "The whole gang if it is small; else empty."] = []
    gang_offset: Annotated[
        int | None, "For a large gang: where it begins in the pool's partition of `gangs`."
    ] = None
    rendezvous: Annotated[Rendezvous | None, "Null for one role and no framework."] = None
    cut_off_ms: Annotated[
        int | None, "Abort the replicas after this long without reaching Kafka."
    ] = None
    share: Annotated[int, "Thousandths of its device that each replica may use."] = 1000
    checkpoint_signal: Annotated[str, "Its name without `SIG`."] = "USR1"
    hang: Annotated[Hang | None, "When to treat a replica as hung, and end it as an error."] = None
    user: Annotated[str, "Who submitted the job, and so whom it runs as."] = ""
    cpu_milli: Annotated[int, "Thousandths of a core for each replica; 0 for no limit."] = 0
    memory_mib: Annotated[int, "Memory in MiB for each replica; 0 for no limit."] = 0
    array: Annotated[str | None, "For a member of an array: the array's id."] = None
    index: Annotated[int | None, "And its index in that."] = None


class Stop(Value, frozen=True):
    """Stop one replica, with all its children."""

    launch: Annotated[str, "The launch id."]
    grace_ms: Annotated[int, "Time between SIGTERM and SIGKILL; 0 means SIGKILL at once."]
    reason: Annotated[str, "Why, to tell the replica."] = ""
    pause: Annotated[bool, "It is expected to start here again, once its devices are fit."] = False
    warn_ms: Annotated[
        int, "First send the job's `checkpoint_signal`, and wait up to this long."
    ] = 0


class Repair(Value, frozen=True):
    """Reset devices or reboot the node, once for each id, and only if no process would be hit."""

    id: Annotated[str, "To name in the heartbeat's `repaired`. A reboot shows as a new boot id."]
    reboot: Annotated[bool, "Reboot the node, and not just reset."]
    devices: Annotated[list[int], "For a reset, the whole ring; the first is a faulty one."]


class Command(Value, frozen=True):
    """All that one step has for one node. Topic `commands`; read it with `read_committed`."""

    node: Annotated[str, "The node's name, which is also the record's key."]
    boot_id: Annotated[str, "Ignore the command unless this is the node's boot id."]
    pool: Annotated[int, "Ignore the command unless this is the node's pool."]
    sequence: Annotated[int, "One more than the node's previous command."]
    step: Annotated[int, "The journal step that decided it."]
    start: Annotated[list[Start], "Replicas to start."] = []
    stop: Annotated[list[Stop], "Replicas to stop."] = []
    forget: Annotated[list[str], "Ended launches to leave out of heartbeats from now on."] = []
    repair: Annotated[Repair | None, "A repair to carry out."] = None
    resume: Annotated[
        list[str], "Jobs whose paused replicas, unless in `start`, are given up."
    ] = []
    resync: Annotated[
        bool, "`start` and `stop` are complete: drop all else. Valid after a gap in sequences."
    ] = False
    shut_down: Annotated[str | None, "If set: why the agent must stop its replicas and exit."] = (
        None
    )


class GangChunk(Value, frozen=True):
    """Part of a large gang's members. Topic `gangs`; read it with `read_committed`."""

    job: Annotated[str, "The job's id."]
    attempt: Annotated[int, "The attempt."]
    last: Annotated[bool, "Whether this completes the gang."]
    members: Annotated[list[Member], "In order of first rank."]
