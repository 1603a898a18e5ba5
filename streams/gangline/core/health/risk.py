"""A node's past: how likely it is to fail soon, and whether it keeps dropping out."""

from gangline.core.health.strike import strike
from gangline.core.records import Node
from gangline.core.turn import Turn
from gangline.model.events import NodeIsolated, NodeNoted, RiskChanged
from gangline.model.jobs import Cause
from gangline.model.requests import Service
from gangline.model.units import format_duration


def raise_risk(turn: Turn, node: Node, *, again: bool) -> None:
    """`again` is for the end of trouble that was already counted, and only renews the score."""
    score = max(node.risk, 1.0) if again else node.risk_now(turn.now) + 1
    turn.emit(RiskChanged(node.name, score))


def may_be_away(node: Node) -> bool:
    """It was told to reboot, or is drained and so in an operator's hands."""
    rebooting = node.repair and node.repair.ordered and node.repair.order.reboot
    return bool(rebooting) or (node.service is Service.DRAINING and not node.replicas)


def note_loss(turn: Turn, node: Node, how: str) -> None:
    """For a node that went away unasked."""
    policy = turn.state.pool.policy
    raise_risk(turn, node, again=False)
    turn.emit(NodeNoted(node.name, how, is_loss=True))
    losses = sum(time >= turn.now - policy.repair_window_ms for time in node.losses)
    if losses > policy.most_incidents:
        isolate(
            turn,
            node,
            f"it dropped out {losses} times in {format_duration(policy.repair_window_ms)}",
        )


def isolate(turn: Turn, node: Node, reason: str) -> None:
    if node.isolation is None:
        turn.emit(NodeIsolated(node.name, reason))
        strike(turn, node.replicas.values(), Cause.FAULT, f"{node.name} was isolated: {reason}")
