"""The whole cluster in as few bytes as will draw its map, and what in it needs a person."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gangline.core.conditions import node_condition, repair_text, waits_for_a_person
from gangline.core.explain import why_never
from gangline.core.placement.room import accepts_work, faulty_devices
from gangline.core.pools import current_nodes
from gangline.core.records import RUNNING, Node
from gangline.core.rows import job_state
from gangline.core.state import State
from gangline.model.events import Presence
from gangline.model.levels import NEEDS_A_PERSON
from gangline.model.requests import Service
from gangline.model.shapes import WHOLE

# One letter for each device. The console's states.js has their names and colours.
FREE, BUSY, SHARED, HELD, WARNING, FAULTY, REPAIRING, CLOSED, OFFLINE = "fbshwxrco"
MOST_CONCERNS = 100
_TROUBLED = ("lost", "refused", "unhealthy", "degraded")
_URGENCY = {kind: place for place, kind in enumerate(["outage", "isolated", *_TROUBLED])}

Json = dict[str, Any]


def overview(states: list[State]) -> Json:
    racks: dict[str, list[tuple[str, str, str, list[str]]]] = {}
    reasons: dict[str, str] = {}
    concerns = [each for state in states for each in _pool_concerns(state)]
    for state, node in current_nodes(states):
        condition, reason = node_condition(node)
        jobs = list({each.job: None for each in node.replicas.values() if each.job in state.jobs})
        row = (node.name, condition, device_letters(node), jobs)
        racks.setdefault(_rack(state, node), []).append(row)
        if reason:
            reasons[node.name] = reason
        if condition != "ready" and (concern := _node_concern(node, condition, reason)):
            concerns.append(concern)
    concerns.sort(key=lambda each: _URGENCY.get(each["kind"], len(_URGENCY)))
    return {
        "racks": racks,
        "reasons": reasons,
        "names": {job: each.jobs[job].spec.name for each in states for job in each.usage.jobs},
        "jobs": Counter(
            job_state(job) for each in states for job in each.jobs.values() if not job.tally
        ),
        "concerns": concerns[:MOST_CONCERNS],
        "concern_count": len(concerns),
    }


def is_installed(node: Node) -> bool:
    return node.presence is not Presence.LEFT and node.service is not Service.DECOMMISSIONED


def device_letters(node: Node) -> str:
    """In the order of its registration."""
    devices = node.registration.devices
    rebooting = node.repair and node.repair.order.reboot
    if not is_installed(node) or (node.presence is not Presence.ALIVE and not rebooting):
        return OFFLINE * len(devices)
    letters: dict[int | None, str] = {}
    shares: dict[int, int] = {}
    for replica in node.replicas.values():
        for index in replica.devices:
            shares[index] = share = shares.get(index, 0) + replica.share
            letters[index] = (
                HELD if replica.phase is not RUNNING else BUSY if share >= WHOLE else SHARED
            )
    if node.faults or node.repair:
        letters |= {fault.tally.device: WARNING for fault in node.faults.values() if fault.warns}
        letters |= dict.fromkeys(faulty_devices(node), FAULTY)
    if node.repair and node.repair.ordered:
        mended = [each.index for each in devices] if rebooting else node.repair.order.devices
        letters |= dict.fromkeys(mended, REPAIRING)
    if node.isolation is not None or node.unhealthy is not None:
        letters[None] = FAULTY
    idle = letters.get(None) or (FREE if accepts_work(node) else CLOSED)
    return "".join([letters.get(each.index, idle) for each in devices])


def _rack(state: State, node: Node) -> str:
    labels = node.registration.labels
    for level in ("rack", *state.pool.policy.levels):
        if level in labels:
            return labels[level]
    return f"pool {state.pool.number}"


def _node_concern(node: Node, condition: str, reason: str | None) -> Json | None:
    """What a repair is seeing to, or an operator has closed, needs nobody."""
    beyond_repair = any(
        not NEEDS_A_PERSON.isdisjoint(fault.verdict.levels) and fault.blocks
        for fault in node.faults.values()
    )
    if waits_for_a_person(node):
        kind = "isolated"
    elif node.service is not Service.OPEN:
        return None
    elif node.held_back_since is not None:
        kind, reason = "held-back", repair_text(node)
    elif beyond_repair or (condition in _TROUBLED and not repair_text(node)):
        kind = condition
    else:
        return None
    return {"kind": kind, "node": node.name, "text": reason}


def _pool_concerns(state: State) -> Iterator[Json]:
    if state.pool.outage_since is not None:
        silent = len(state.by_presence[Presence.SILENT])
        text = f"{silent} nodes of pool {state.pool.number} went silent together."
        yield {"kind": "outage", "text": f"{text} No job restarts until that is confirmed."}
    for line in islice(state.waiting.lines.values(), MOST_CONCERNS if state.nodes else 0):
        state.capacity.refresh()
        if never := why_never(state, line):
            job = state.jobs[line.first]
            yield {"kind": "stuck", "job": job.id, "name": job.spec.name, "text": never}
