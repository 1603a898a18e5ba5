"""What a node says about itself, and what the monitor passes on."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from gangline.model import limits
from gangline.model.base import Count, DeviceIndex, Name, Text, Token, Value, Variant
from gangline.model.faults import FaultTally

PROTOCOL = 1

_Devices = Annotated[list[DeviceIndex], Meta(max_length=limits.DEVICES_PER_NODE)]
_Tokens = Annotated[list[Token], Meta(max_length=limits.LABELS_PER_NODE)]


class Device(Value, frozen=True):
    """One accelerator."""

    index: Annotated[DeviceIndex, "Its number on the node, as in CUDA_VISIBLE_DEVICES."]
    model: Annotated[Text, "The product, such as `h100`."] = ""
    cores: Annotated[Count, "AI cores, for virtual NPUs; 0 to go by the product."] = 0
    board: Annotated[
        Text, "Its board id, such as `0x28`, on which the size of a reset may depend."
    ] = ""
    address: Annotated[Text, "The address of its own network port, for rank tables."] = ""
    super_id: Annotated[Text, "Its id within its super pod, likewise."] = ""


class Registration(Value, frozen=True):
    """What a node has to offer."""

    address: Annotated[Token, "Host name or IP address at which peers reach its replicas."]
    cpu_milli: Annotated[Count, "Thousandths of a core."]
    memory_mib: Annotated[Count, "Memory in MiB."]
    devices: Annotated[
        list[Device], Meta(max_length=limits.DEVICES_PER_NODE), "Its accelerators."
    ] = []
    labels: Annotated[
        dict[Token, Text], Meta(max_length=limits.LABELS_PER_NODE), "Such as its rack."
    ] = {}
    pool: Annotated[Count, "The pool that schedules it."] = 0
    heartbeat_ms: Annotated[
        int, Meta(ge=100, le=limits.HEARTBEAT_INTERVAL_MS), "Longest time between heartbeats."
    ] = 5000
    protocol: Annotated[Count, "Version of the node protocol that it speaks."] = PROTOCOL
    resources: Annotated[
        dict[Token, Count], Meta(max_length=limits.LABELS_PER_NODE), "Other quantities, by name."
    ] = {}
    dedicated: Annotated[
        _Tokens, "It takes only jobs that ask for, or tolerate, all of these."
    ] = []
    queues: Annotated[
        _Tokens, "If there are any, it takes only jobs of these or their children."
    ] = []
    production_only: Annotated[bool, "It takes no job whose priority is below 0."] = False
    can_reset: Annotated[bool, "It can reset its devices, so they are repaired unasked."] = False
    can_reboot: Annotated[bool, "Likewise for `reboot`."] = False
    key_digest: Annotated[
        Text, "SHA-256 of the key that its agent shows when it dials the API."
    ] = ""

    def __post_init__(self) -> None:
        if len({device.index for device in self.devices}) < len(self.devices):
            raise ValueError("two devices have the same index")


class ReplicaState(StrEnum):
    """`exited` is the process's own end; `aborted` is the node's doing, and costs no retry."""

    STARTING = "starting"
    RUNNING = "running"
    EXITED = "exited"
    ABORTED = "aborted"


class ReplicaStatus(Value, frozen=True):
    """One launch that a node holds. An ended one is repeated until a command says to forget it."""

    launch: Annotated[Token, "The launch id from the start command."]
    state: Annotated[ReplicaState, "Where it is in its life."]
    devices: Annotated[_Devices, "The devices that it was given."] = []
    exit_code: Annotated[int, "Once exited: its status, or 128 plus the signal."] = 0
    message: Annotated[Text, "Why it could not start, was killed or was aborted."] = ""
    ended_at: Annotated[Count, "When it exited, by the node's clock; 0 if unknown or told to."] = 0

    @property
    def ended(self) -> bool:
        return self.state in ("exited", "aborted")


class RepairResult(Value, frozen=True):
    """How the latest reset went, or why the latest reboot did not happen."""

    id: Annotated[Token, "The repair's id, from its command."]
    error: Annotated[Text | None, "What went wrong; null if the devices are fit again."] = None


class Heartbeat(Value, frozen=True):
    """All about one node. Topic `heartbeats`, keyed by node name. The first one registers it."""

    node: Annotated[Name, "The node's name."]
    boot_id: Annotated[Token, "Changes when the node reboots, which ends all its replicas."]
    session: Annotated[Token, "Changes each time the node's agent starts."]
    counter: Annotated[Count, "Rises within a session whenever anything else here changes."]
    registration: Annotated[Registration, "Its capacity."]
    last_command: Annotated[Count, "Sequence of the last command applied; 0 for none."] = 0
    wants_resync: Annotated[bool, "It missed a command, or has no saved position."] = False
    replicas: Annotated[
        list[ReplicaStatus],
        Meta(max_length=4 * limits.REPLICAS_PER_NODE),
        "Every launch that it has not been told to forget.",
    ] = []
    unhealthy: Annotated[Text | None, "Why the node judges itself unfit; null if it is fit."] = None
    leaving: Annotated[bool, "This is its last heartbeat."] = False
    repaired: Annotated[RepairResult | None, "Repeated until there is a later one."] = None


class Tick(Value, frozen=True):
    """The monitor's note to itself on `heartbeats` and `faults`. Other readers skip it."""

    owner: Annotated[Token, "Names one monitor's claim to this partition."]
    claim: Annotated[bool, "The claim itself; its offset on `faults` is the epoch."]


class NodeReport(Variant, frozen=True):
    """The monitor's whole statement of one node. Topic `node-changes`."""

    epoch: Annotated[Count, "Rises each time a monitor takes over the node's partition."]
    counter: Annotated[Count, "Rises within an epoch."]
    as_of: Annotated[Count, "Broker time of the statement."]
    heartbeat: Annotated[Heartbeat, "The node's latest word."]
    silent_since: Annotated[Count | None, "Broker time from which it is unheard; else null."] = None
    out_of_sync: Annotated[bool, "Its heartbeat counter went back."] = False
    faults: Annotated[list[FaultTally], "Its faults, cleared ones included."] = []
    down_since: Annotated[
        Count | None, "In the first report after a reboot: broker time of the heartbeat before."
    ] = None
    recalled: Annotated[
        bool, "The node has not been heard in this epoch, so later words may have been reported."
    ] = False


class MonitorGap(Variant, frozen=True):
    """A time in which the monitor could not listen. Topic `node-changes`."""

    start: Annotated[Count, "Broker time at which it began."]
    end: Annotated[Count, "Broker time at which it ended; the earlier if that was set back."]
