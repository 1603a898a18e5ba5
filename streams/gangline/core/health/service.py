"""What operators do to nodes."""

from gangline.core.health.strike import strike
from gangline.core.records import STOPPING, Node
from gangline.core.turn import Turn
from gangline.model.events import ServiceChanged, ShutDownOrdered
from gangline.model.jobs import Cause
from gangline.model.requests import Service, SetService


def set_service(turn: Turn, request: SetService) -> None:
    node = turn.state.nodes[request.node]
    evict_at = turn.now + request.deadline_ms if request.service is Service.DRAINING else None
    turn.emit(ServiceChanged(node.name, request.service, request.reason, evict_at))
    if request.service is Service.DECOMMISSIONED:
        _evict(turn, node)
        turn.emit(ShutDownOrdered(node.name, "it is decommissioned", ""))


def pass_drain_deadline(turn: Turn, node: Node) -> None:
    if node.evict_at is not None and node.evict_at <= turn.now:
        turn.emit(ServiceChanged(node.name, node.service, node.reason, None))
        _evict(turn, node)


def _evict(turn: Turn, node: Node) -> None:
    wanted = [replica for replica in node.replicas.values() if replica.phase < STOPPING]
    strike(turn, wanted, Cause.DRAINED, f"{node.name} was drained")
