"""A slave's description or status, as a simulated node."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from gangline.formats import fields as f
from gangline.formats.hippo import messages as m
from gangline.formats.hippo.resources import (
    DEVICE_KINDS,
    Resource,
    Type,
    quantities,
    take_resources,
)
from gangline.model import limits
from gangline.model.hippo import DEVICE_LABEL
from gangline.model.requests import Service
from gangline.model.validation import Problem
from gangline.model.workload import AMPLE, SimNode

State = IntEnum("State", "ONLINE OFFLINE FROZEN", start=0)
Status = IntEnum("Status", "UNKNOWN DEAD ALIVE", start=0)
Scope = IntEnum("Scope", "GLOBAL PRIORITY NAMESPACE NS_PREFIX RESOURCE", start=0)
Operator = IntEnum("Operator", "IN NOT_IN", start=0)
_NO_COUNTERPART = {
    **dict.fromkeys(("slots", "reservedSlots", "usedSlaveResource"), "the node starts empty"),
    "slotCount": f"a node takes up to {limits.REPLICAS_PER_NODE} replicas",
    **dict.fromkeys(
        (
            *("slaveId", "slaveHttpPort", "restfulHttpPort", "lastHeartbeatTime", "binaryVersion"),
            *("resourceGroup", "noLongerMatchQueue", "attributes", "loadInfo", "diskInfo"),
            *("preferences", "runtimeConfig", "needOfflineSlots", "schedDomain"),
            *("targetSchedDomain", "currentSchedDomain"),
        ),
        "is not used",
    ),
}


class Slave(NamedTuple):
    address: str  # with its port, if it has one
    node: SimNode  # named after its host
    service: Service
    reason: str
    healthy: bool
    notes: m.Notes


def take_slaves(fields: f.Fields) -> Iterator[Slave]:
    """From one slave, or from the list in a request to add them or a reply about them."""
    if key := next(filter(fields.has, ("slaves", "slaveNodeStatus")), None):
        yield from map(_take_slave, m.repeated(fields, key))
    else:
        yield _take_slave(fields)
    fields.finish()


def _take_slave(fields: f.Fields) -> Slave:
    notes: m.Notes = []
    address = fields.need("address", f.word, "")
    resources, amounts = _take_capacity(fields, notes)
    labels, dedicated = _take_labels(fields, resources, notes)
    kind, *others = [kind for kind in DEVICE_KINDS if amounts.get(kind)] or [""]
    if others:
        notes.append(Problem("npu", "is left out, as a node has one kind of device"))
    devices = {each: amounts.pop(each, 0) for each in DEVICE_KINDS}.get(kind, 0)
    notes += [Problem(key, "is not given, so is ample") for key in {"cpu", "mem"} - amounts.keys()]
    queues = [each.name for each in resources if each.type is Type.QUEUE_NAME]
    if 0 < (lease := fields.take("leaseRatio", m.int32, 100)) < 100:
        notes.append(Problem("leaseRatio", "any but 0 lets non-production work use all the node"))
    node = SimNode(
        name=m.host_of(address),
        address=m.host_of(address),
        devices=devices,
        cpu_milli=amounts.pop("cpu", AMPLE),
        memory_mib=amounts.pop("mem", AMPLE),
        resources=amounts,
        labels=labels | ({DEVICE_LABEL: kind} if kind else {}),
        dedicated=dedicated,
        queues=list(dict.fromkeys(filter(None, [fields.take("queue", f.word, ""), *queues]))),
        production_only=not lease,
    )
    _check_limits(fields, node)
    _take_visibilities(fields, notes)
    m.pass_over(fields, notes, _NO_COUNTERPART)
    # The verdict of the health checks is enough, so their codes are not read.
    healthy = m.inner(fields, "health").take("isHealthy", f.flag, True)
    return Slave(address, node, *_take_service(fields), healthy, notes)


def _take_capacity(fields: f.Fields, notes: m.Notes) -> tuple[list[Resource], dict[str, int]]:
    offer = m.inner(fields, "slaveResource")
    resources = take_resources(offer, "resources")
    amounts = quantities(resources, notes)
    for key in ("reservedResources", "sysReservedResources"):
        reserved = take_resources(offer, key)
        notes += [each.noted("cannot be reserved") for each in reserved if each.type]
        for name, amount in quantities(reserved, notes).items():
            if amount > amounts.get(name, 0):
                notes.append(Problem(key, f"more {name[:60]!r} is reserved than there is"))
            if name in amounts:
                amounts[name] = max(amounts[name] - amount, 0)
    offer.finish()
    return resources, amounts


def _take_labels(
    fields: f.Fields, resources: list[Resource], notes: m.Notes
) -> tuple[dict[str, str], list[str]]:
    labels, dedicated = dict(m.parameters(fields, "labels")), {}
    for each in resources:
        key, values = each.label
        if each.type is Type.EXCLUDE_TEXT:
            dedicated[key] = True
        if each.type is Type.TEXT or (each.type is Type.EXCLUDE_TEXT and "=" in each.name):
            if values != [labels.setdefault(key, values[0])]:
                notes.append(each.noted("a label keeps only its first value"))
        elif each.type not in (Type.SCALAR, Type.QUEUE_NAME, Type.EXCLUDE_TEXT):
            notes.append(Problem(each.type.name, "is not used on a node"))
    return labels, list(dedicated)


def _take_visibilities(fields: f.Fields, notes: m.Notes) -> None:
    rules = []
    for each in m.repeated(fields, "visibilities"):
        each.take("pattern", f.text, "")
        limited = each.take("limit", m.int32, limits.REPLICAS_PER_NODE) < limits.REPLICAS_PER_NODE
        scope, op = each.take("scope", m.enum(Scope), 0), each.take("op", m.enum(Operator), 0)
        rules.append((scope, op, limited))
    if any(rule != (Scope.GLOBAL, Operator.IN, False) for rule in rules):
        notes.append(Problem("visibilities", "are not applied; only its queue limits who uses it"))


def _take_service(fields: f.Fields) -> tuple[Service, str]:
    state = fields.take("state", m.enum(State), State.ONLINE)
    offline = fields.take("isOffline", f.flag, False) or state is State.OFFLINE
    reason = fields.take("offlineReason", f.text, "")[: limits.TEXT_LENGTH]
    status = m.inner(fields, "heartbeatStatus").take("status", m.enum(Status), Status.ALIVE)
    schedulable = m.inner(fields, "schedulability").take("schedulable", f.flag, True)
    if offline:
        return Service.DRAINING, reason or "offline"
    if status is not Status.ALIVE:
        return Service.CORDONED, f"its heartbeat status is {status.name}"
    if state is State.FROZEN or not schedulable:
        return Service.CORDONED, "frozen"
    return Service.OPEN, ""


def _check_limits(fields: f.Fields, node: SimNode) -> None:
    """What a heartbeat could not carry."""
    if node.devices > limits.DEVICES_PER_NODE:
        fields.complain("slaveResource", f"more than {limits.DEVICES_PER_NODE} devices")
    for what, names in [
        ("address", [node.address] if node.address else []),
        ("labels", list(node.labels)),
        ("slaveResource", list(node.resources)),
        ("slaveResource", node.dedicated),
        ("queue", node.queues),
    ]:
        if len(names) > limits.LABELS_PER_NODE:
            fields.complain(what, f"more than {limits.LABELS_PER_NODE} names")
        if not all(0 < len(name) <= limits.NAME_LENGTH for name in names):
            fields.complain(what, f"a name must have 1 to {limits.NAME_LENGTH} characters")
    if any(len(value) > limits.TEXT_LENGTH for value in node.labels.values()):
        fields.complain("labels", f"a value is longer than {limits.TEXT_LENGTH} characters")
    if any(amount > limits.QUANTITY for amount in node.resources.values()):
        fields.complain("slaveResource", "an amount is too large")
