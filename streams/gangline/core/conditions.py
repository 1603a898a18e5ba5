"""A node's health in words: its state, its repair, and what waits for a person."""

from gangline.core.placement.room import faulty_devices
from gangline.core.records import Fault, Node
from gangline.model.commands import Repair
from gangline.model.events import Presence
from gangline.model.levels import Level
from gangline.model.requests import Service


def node_condition(node: Node) -> tuple[str, str | None]:
    """Its state, and the reason for it."""
    if node.service is Service.DECOMMISSIONED:
        return "decommissioned", node.reason or None
    if node.refusal:
        return "refused", node.refusal
    # Before presence: isolation outlasts a return, and a reboot is meant to be silent.
    if node.isolation is not None:
        return "isolated", f"{node.isolation}; run `gangline release {node.name}`"
    faults = ", ".join(_fault_text(node, fault) for fault in node.faults.values() if fault.blocks)
    if node.repair and node.repair.order.reboot:
        return "repairing", "; ".join(filter(None, [faults, repair_text(node)]))
    if node.presence is not Presence.ALIVE:
        return node.presence.value, None if node.presence is Presence.LEFT else "no heartbeats"
    if node.service is not Service.OPEN:
        drained = node.service is Service.DRAINING and not node.replicas
        return "drained" if drained else node.service.value, node.reason or None
    if node.unhealthy is not None:
        return "unhealthy", node.unhealthy
    if faults:
        return "unhealthy" if None in faulty_devices(node) else "degraded", faults
    return "ready", None


def repair_text(node: Node) -> str | None:
    if repair := node.repair:
        if repair.on_probation:
            return "rebooted, and watched for a moment before it takes work"
        if repair.ordered:
            return "rebooting" if repair.order.reboot else f"resetting {_devices(repair.order)}"
        return f"waiting for replicas to end before {remedy_text(repair.order)}"
    if node.held_back_since is not None:
        return "waiting for room under the cap on repairs (policy repair_percent)"
    if node.tend_at is None:
        return None
    if node.repairs and (error := node.repairs[-1].error):
        return f"waiting to try again; the last try failed: {error}"
    return "waiting to see whether the fault clears by itself"


def remedy_text(order: Repair) -> str:
    return "a reboot" if order.reboot else f"a reset of {_devices(order)}"


def waits_for_a_person(node: Node) -> bool:
    """Whether it, or a device of it, is isolated."""
    if node.service is Service.DECOMMISSIONED:
        return False
    return node.isolation is not None or any(map(_is_isolated, node.faults.values()))


def _is_isolated(fault: Fault) -> bool:
    return Level.MANUALLY_SEPARATE in fault.verdict.levels


def _fault_text(node: Node, fault: Fault) -> str:
    tally = fault.tally
    if not _is_isolated(fault):
        return tally.label
    why = fault.verdict.why_escalated or f"its level is {Level.MANUALLY_SEPARATE}"
    which = node.name if tally.device is None else f"{node.name} --device {tally.device}"
    return f"{tally.label} is isolated: {why}; run `gangline release {which}`"


def _devices(order: Repair) -> str:
    listed = ", ".join(map(str, sorted(order.devices)))
    return f"device {listed}" if len(order.devices) == 1 else f"devices {listed}"
