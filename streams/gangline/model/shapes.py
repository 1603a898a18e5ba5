"""What one replica needs, and where it may run."""

from typing import Annotated

from gangline.model.base import Value

# Devices are counted in thousandths, so that a share of one is a whole number.
WHOLE = 1000
DEVICES, CPU, MEMORY = "devices", "cpu", "memory"
HOST = "host"

Labels = dict[str, list[str]]
Amounts = dict[str, int]


class Rules(Value, frozen=True):
    """Which nodes a replica may use. A label with no values listed matches any value."""

    require: Annotated[Labels, "The node must have all these labels."] = {}
    forbid: Annotated[Labels, "It must have none of these."] = {}
    prefer: Annotated[Labels, "Each that it has counts in its favour."] = {}
    avoid: Annotated[Labels, "Each that it has counts against it."] = {}
    dedicated: Annotated[list[str], "It must be dedicated to each of these."] = []
    tolerate: Annotated[list[str], "It may be dedicated to these."] = []
    exclusive: Annotated[list[str], "Names that only one replica on a node may hold."] = []
    ports: Annotated[list[int], "Host ports, which likewise only one may hold."] = []
    nodes: Annotated[list[str], "If there are any, the names or addresses allowed."] = []
    exclude_nodes: Annotated[list[str], "Names or addresses that are not."] = []
    max_per: Annotated[
        dict[str, int], "Most replicas of the role on one `host`, or under one value of a label."
    ] = {}
    within_ring: Annotated[bool, "Its devices must all be in one ring or card."] = False

    @property
    def locks(self) -> list[str]:
        return [*self.exclusive, *map(port_lock, self.ports)]


def port_lock(port: int) -> str:
    return f"port-tcp-{port}"


def has_label(labels: dict[str, str], key: str, values: list[str]) -> bool:
    return key in labels and (not values or labels[key] in values)


class Shape(Value, frozen=True, kw_only=True):
    """The size of one replica."""

    devices: Annotated[int, "Devices."] = 0
    share: Annotated[int, "Thousandths of each; below 1000 only for a single device."] = WHOLE
    npu_cores: Annotated[int, "Instead of devices: AI cores, for a virtual NPU."] = 0
    cpu_milli: Annotated[int, "Thousandths of a core."] = 0
    memory_mib: Annotated[int, "Memory in MiB."] = 0
    resources: Annotated[Amounts, "Any other quantities, under the names that nodes offer."] = {}
    models: Annotated[list[str], "If there are any, the device models allowed."] = []
    rules: Annotated[Rules, "Which nodes it may use."] = Rules()


class Topology(Value, frozen=True):
    """Keeps a gang, or each block of its ranks, under one value of a node label."""

    level: Annotated[str, "The label, such as `rack`."]
    required: Annotated[bool, "If not, the gang spreads as little as it must."] = True
    block_devices: Annotated[int | None, "Devices in a block; null for the whole gang."] = None


def from_milli(milli: int) -> int | float:
    return milli / WHOLE if milli % WHOLE else milli // WHOLE
