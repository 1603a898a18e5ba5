"""The rules for a replica's size and for where a gang may run."""

import re
from collections.abc import Iterator
from itertools import filterfalse, islice

import msgspec

from gangline.model import limits
from gangline.model.jobs import JobSpec
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Rules, Shape, Topology
from gangline.model.units import format_memory
from gangline.model.validation.problems import Problem, outside

_NO_RULES = Rules()
_NODE = re.compile(rf"[^\s,\[\]]{{1,{limits.NAME_LENGTH}}}")


def shape_problems(shape: Shape) -> Iterator[tuple[str, str]]:
    yield from outside("devices", shape.devices, 0, limits.DEVICES_PER_NODE)
    if shape.share != WHOLE and not (shape.devices == 1 and 0 < shape.share < WHOLE):
        yield "devices", "must be a whole number, or a share of one device such as 0.25"
    yield from outside("npu_cores", shape.npu_cores, 0, 100 * limits.DEVICES_PER_NODE)
    if shape.npu_cores and shape.devices:
        yield "npu_cores", "cannot go with devices"
    if not 0 <= shape.cpu_milli <= limits.CPU_MILLI:
        yield "cpu", f"must be from 0 to {limits.CPU_MILLI // 1000:,} cores"
    if not 0 <= shape.memory_mib <= limits.MEMORY_MIB:
        yield "memory", f"must be from 0 to {format_memory(limits.MEMORY_MIB)}"
    for name, amount in shape.resources.items():
        if name in (DEVICES, CPU, MEMORY):
            yield "resources", f"{name} has a key of its own"
        yield from outside(f"resources.{name[: limits.NAME_LENGTH]}", amount, 0, limits.QUANTITY)
    if shape.rules != _NO_RULES or shape.resources or shape.models:
        yield from _rule_problems(shape)


def _rule_problems(shape: Shape) -> Iterator[tuple[str, str]]:
    rules = shape.rules
    for key in ("nodes", "exclude_nodes"):
        for odd in islice(filterfalse(_NODE.fullmatch, getattr(rules, key)), 1):
            yield key, f"{odd[:60]!r} is not the name or address of a node"
    for port in rules.ports:
        yield from outside("ports", port, 1, 65_535)
    for key, most in rules.max_per.items():
        yield from outside(f"max_per.{key[: limits.NAME_LENGTH]}", most, 1, limits.REPLICAS_PER_JOB)
    for key, values in rules.require.items():
        banned = rules.forbid.get(key)
        if banned is not None and (not banned or (values and set(values) <= set(banned))):
            yield "forbid", f"rules out every value of {key} that is required"
    if rule_bytes(shape) > limits.RULE_BYTES:
        yield "nodes", f"the rules and lists exceed the limit of {limits.RULE_BYTES // 1024} KiB"


def rule_bytes(shape: Shape) -> int:
    return len(msgspec.msgpack.encode([shape.rules, shape.resources, shape.models]))


def topology_problems(spec: JobSpec, topology: Topology) -> Iterator[Problem]:
    if not 0 < len(topology.level) <= limits.NAME_LENGTH:
        yield Problem("topology", "must name a node label")
    if (block := topology.block_devices) is None:
        return
    if spec.min_replicas is not None or any(
        role.alternatives or role.share != WHOLE for role in spec.roles
    ):
        yield Problem("sp_block", "needs whole devices, and no min_replicas or alternatives")
    elif block < 1 or not spec.total_devices or spec.total_devices % block:
        yield Problem("sp_block", f"must divide the job's {spec.total_devices} devices")
    else:
        before = 0
        for role in spec.roles:
            if role.devices > 0 and (block % role.devices or before % role.devices):
                yield Problem(
                    "sp_block", f"must be a multiple of a replica's {role.devices} devices"
                )
            before += role.replicas * role.devices
