"""What someone who takes a node out for work needs to know of it."""

from msgspec import Struct
from msgspec.structs import replace

from gangline.core.conditions import node_condition, repair_text
from gangline.core.records import Node
from gangline.model.events import Presence
from gangline.model.requests import Service


class Upkeep(Struct, frozen=True):
    name: str
    service: Service
    reason: str
    boot_id: str
    alive: bool
    replicas: int
    # What would be wrong with it if it were open. A node's own state hides that behind `drained`.
    trouble: str | None


def upkeep_of(node: Node) -> Upkeep:
    state, why = node_condition(replace(node, service=Service.OPEN))
    trouble = None if state == "ready" else ": ".join(filter(None, [state, why]))
    return Upkeep(
        node.name,
        node.service,
        node.reason,
        node.boot_id,
        node.presence is Presence.ALIVE,
        len(node.replicas),
        trouble or (repair_text(node) if node.repair else None),
    )
