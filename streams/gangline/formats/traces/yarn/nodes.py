"""YARN nodes: those of a nodes file, those that a trace names, and generated ones."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from gangline.formats.traces import bounds
from gangline.formats.traces.names import numbered_apart, safe_name
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.records import records
from gangline.formats.traces.source import Source, quoted
from gangline.formats.traces.yarn.fields import NODE_CORES, NODE_MEMORY_MIB, Cores, Devices, Memory
from gangline.model import limits
from gangline.model.workload import SimNode, Workload

_LABEL_SETTINGS = re.compile(r"\([^()]*\)")


class _Node(Struct):
    node: str | None = None
    memory_mib: Memory = field(name="memory-mb", default=NODE_MEMORY_MIB)
    vcores: Cores = NODE_CORES
    devices: Devices = field(name="yarn.io/gpu", default=0)
    labels: str = ""


class _Rack(Struct):
    rack: str
    nodes: list[_Node]


def read(source: Source, options: TraceOptions) -> Workload:
    listed: dict[tuple[str, str], _Node] = {}
    for line, rack in records(source, _Rack):
        for node in rack.nodes:
            place = rack.rack.strip().strip("/"), (node.node or "").strip()
            if not place[1]:
                source.count("entries with no node name skipped")
            elif place in listed:
                source.problem(f"{quoted(place[1])} is listed twice in its rack", line, "node")
            else:
                listed[place] = node
    if not listed:
        source.refuse("lists no node")
    return Workload(nodes=_sim_nodes(source, listed))


def nodes_at(source: Source, hosts: Iterable[str]) -> list[SimNode]:
    """Nodes of the default size, from paths such as `/rack/host`."""
    places = (host.strip().strip("/").rpartition("/") for host in hosts)
    return _sim_nodes(source, {(rack, name): _Node() for rack, _, name in places if name})


def generated_hosts(nodes: int, racks: int) -> list[str]:
    return [f"/rack{index % max(1, racks)}/node{index}" for index in range(nodes)]


def _sim_nodes(source: Source, listed: dict[tuple[str, str], _Node]) -> list[SimNode]:
    if len(listed) > bounds.NODES:
        source.refuse(f"has more than the limit of {bounds.NODES:,} nodes")
    racks_with = Counter(host for _, host in listed)
    nodes = []
    for rack, host in sorted(listed):
        node = listed[rack, host]
        marks = [label.strip() for label in _LABEL_SETTINGS.sub("", node.labels).split(",")]
        labels = {"rack": rack[: limits.TEXT_LENGTH] or "default-rack"}
        for mark in list(filter(None, marks))[: limits.LABELS_PER_NODE - 1]:
            labels.setdefault(mark[: limits.NAME_LENGTH], "true")
        name = safe_name(host if racks_with[host] == 1 else f"{rack}-{host}", "node")
        nodes.append(SimNode(name, node.devices, "", node.vcores * 1000, node.memory_mib, labels))
    names = numbered_apart([node.name for node in nodes])
    renamed = [replace(node, name=name) for node, name in zip(nodes, names, strict=True)]
    return sorted(renamed, key=lambda node: node.name)
