"""Nodes as people see them, and what an operator should know of them."""

from msgspec import Struct

from gangline.core.conditions import node_condition, repair_text, waits_for_a_person
from gangline.core.records import ABANDONED, Fault, Node
from gangline.core.reservations.fence import kept_now
from gangline.core.state import State
from gangline.model.events import Presence
from gangline.model.shapes import from_milli
from gangline.model.units import plural

_NAMES_SHOWN = 6


class FaultRow(Struct):
    device: int | None
    code: str
    level: str | None  # the gravest in force
    blocks: bool
    count: int
    last_at: float
    message: str


class HistoryRow(Struct):
    time: float
    text: str


class NodeRow(Struct):
    name: str
    state: str
    reason: str | None
    pool: int
    devices: int
    free_devices: int | float
    cpu: float
    free_cpu: float
    memory_mib: int
    free_memory_mib: int
    resources: dict[str, int]
    free_resources: dict[str, int]
    labels: dict[str, str]
    jobs: list[str]
    faults: list[FaultRow]
    risk: float
    repair: str | None
    history: list[HistoryRow]


def node_row(state: State, node: Node) -> NodeRow:
    state.capacity.refresh()
    offer, bucket = node.registration, state.capacity.free.by_name.get(node.name)
    free = bucket.room if bucket else None
    condition, reason = node_condition(node)
    if free and node.name in state.calendar.on_node:
        free, kept = kept_now(state, node.name, free)
        reason = reason or kept
    return NodeRow(
        node.name,
        condition,
        reason,
        state.pool.number,
        len(offer.devices),
        from_milli(free.devices) if free else 0,
        offer.cpu_milli / 1000,
        free.cpu_milli / 1000 if free else 0,
        offer.memory_mib,
        free.memory_mib if free else 0,
        offer.resources,
        dict(free.resources) if free else dict.fromkeys(offer.resources, 0),
        offer.labels,
        list({each.job: None for each in node.replicas.values() if each.phase is not ABANDONED}),
        [fault_row(fault) for fault in node.faults.values() if is_active(fault)],
        round(node.risk_now(state.pool.time), 2),
        repair_text(node),
        [HistoryRow(time / 1000, text) for time, text in node.history],
    )


def is_active(fault: Fault) -> bool:
    return fault.tally.ongoing or bool(fault.verdict.levels)


def fault_row(fault: Fault) -> FaultRow:
    tally, levels = fault.tally, fault.verdict.levels
    return FaultRow(
        tally.device,
        tally.code,
        levels[-1].value if levels else None,
        fault.blocks,
        tally.count,
        tally.last_at / 1000,
        tally.message,
    )


def notices(state: State) -> list[str]:
    """What an operator should know about the pool as a whole."""
    pool, found = state.pool, []
    if pool.outage_since is not None:
        silent = plural(len(state.by_presence[Presence.SILENT]), "node")
        found.append(
            f"{silent} in pool {pool.number} went silent together, so no job is being restarted."
            " If they are really gone, run `gangline confirm-outage`."
        )
    if state.held_back:
        found.append(
            f"The cap on repairs ({pool.policy.repair_percent}% of pool {pool.number}) holds back"
            f" {_some(state.held_back)}. To lift it, raise `repair_percent` in the policy."
        )
    if isolated := {name for name, node in state.nodes.items() if waits_for_a_person(node)}:
        found.append(
            f"Isolated in whole or in part, and waiting for a person: {_some(isolated)}."
            " `gangline nodes NODE` shows why, and `gangline release NODE` ends it."
        )
    return found


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + more
