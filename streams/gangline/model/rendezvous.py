"""How the replicas of a gang find each other."""

from typing import Annotated

from gangline.model.base import Value

# The first ports of an attempt, on which its first replica may listen.
SHARED_PORTS = 2
# The role that a framework's other replicas connect to. If a job has one, it is the first.
LEADERS = {"pytorch": ("master",), "tensorflow": ("chief", "master"), "mindspore": ("scheduler",)}


class Inference(Value, frozen=True):
    """What marks a MindIE job, which gets none of the variables for training."""

    task: Annotated[str, "Its label `jobID`."]
    app: Annotated[str, "Its label `app`."]


class Ascend(Value, frozen=True):
    """The job expects MindCluster's variables or its rank table."""

    variables: Annotated[bool, "Whether to set the variables of an AscendJob."] = True
    rank_table: Annotated[str | None, "The version of `hccl.json`, 1.0 or 1.2; null for none."] = (
        None
    )
    rank_table_folder: Annotated[
        str, "Where a container finds `hccl.json`; empty for anywhere."
    ] = ""
    sp_block: Annotated[int | None, "Devices in a logical super pod."] = None
    soft_super_pods: Annotated[bool, "Logical super pods follow where the replicas are."] = False
    recover: Annotated[list[str], "The tokens of `recover-strategy`."] = []
    pod_rescheduling: Annotated[bool, "Whether `pod-rescheduling` is on."] = False
    hot_switch: Annotated[bool, "Whether `subHealthyStrategy` is `hotSwitch`."] = False
    host_network: Annotated[list[str], "The roles whose `HostNetwork` is true."] = []
    device_name: Annotated[str, "Its resource without `huawei.com/`."] = "Ascend910"
    inference: Annotated[Inference | None, "Null for a job that trains."] = None


class RoleSize(Value, frozen=True):
    """One role of a placed gang. Ranks count through the roles in order."""

    name: Annotated[str, "The role's name."]
    replicas: Annotated[int, "How many of it this attempt has."]
    devices: Annotated[int, "Devices that each holds, a share counting as one."]
    sliced: Annotated[bool, "Whether it asked for AI cores, and not devices."] = False


class Chip(Value, frozen=True):
    """One device of a gang, as a rank table lists it."""

    rank: Annotated[int, "The replica that holds it."]
    index: Annotated[int, "Its number on the node."]
    address: Annotated[str, "The address of its own network port; empty if it has none."]
    super_id: Annotated[str, "Its id within its super pod; empty if it is in none."]


class Member(Value, frozen=True):
    """The part of a gang that is on one node."""

    node: Annotated[str, "The node's name."]
    address: Annotated[str, "Where its replicas can be reached."]
    ranks: Annotated[list[int], "The ranks that run there."]
    chips: Annotated[list[Chip], "Only if the job wants a rank table: by rank, in order."] = []
    super_pod: Annotated[str, "Only for a job with `ascend`: the node's `super-pod` label."] = ""


class Rendezvous(Value, frozen=True):
    """What a gang's variables depend on, apart from its members."""

    framework: Annotated[str | None, "Whose variables to set."]
    roles: Annotated[list[RoleSize], "Every role."]
    ascend: Annotated[Ascend | None, "Null for the framework's own conventions."] = None
    port_by_rank: Annotated[
        bool, "It has a port for every rank, so that no replica's changes when another moves."
    ] = False


def ports_needed(framework: str | None, most_on_one_address: int) -> int:
    """In TensorFlow every replica listens on one of its own."""
    return SHARED_PORTS + (most_on_one_address if framework == "tensorflow" else 0)
