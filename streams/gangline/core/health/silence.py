"""Decide when a silent node is lost, and when the silence is our own fault."""

from gangline.core.health.risk import may_be_away, note_loss
from gangline.core.health.strike import abandon
from gangline.core.records import Node
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model.events import GapNoticed, OutageChanged, Presence, PresenceChanged
from gangline.model.policy import Policy

# The monitor reports silence after two missed intervals. Waiting for four lets every node that
# went quiet at the same moment be counted before the first of them is judged.
LEAST_INTERVALS = 4


def loss_timeout(node: Node, policy: Policy) -> int:
    return max(policy.node_timeout_ms, LEAST_INTERVALS * node.registration.heartbeat_ms)


def judge_silences(turn: Turn) -> None:
    state, pool = turn.state, turn.state.pool
    suspected = _too_many_silent(state)
    if suspected != (pool.outage_since is not None):
        turn.emit(OutageChanged(suspected, max(each.as_of for each in turn.silences.values())))
    if suspected:
        return
    for name, report in turn.silences.items():
        node = state.nodes[name]
        if node.presence is Presence.SILENT and report.silent_since is not None:
            # The last nodes to come back from an outage get a whole time-out to do so.
            silence = report.as_of - max(report.silent_since, pool.outage_ended)
            if silence >= loss_timeout(node, pool.policy):
                _lose(turn, node)


def confirm_outage(turn: Turn) -> str | None:
    state = turn.state
    if state.pool.outage_since is None:
        return "no outage is suspected"
    for name in sorted(state.by_presence[Presence.SILENT]):
        _lose(turn, state.nodes[name])
    turn.emit(OutageChanged(False, state.pool.outage_since))
    return None


def note_gap(turn: Turn, part: str, start: int, end: int) -> None:
    pool = turn.state.pool
    if end < start:
        # The broker's clock was set back, and no silence would count until it had caught up.
        if pool.outage_since is None and pool.outage_ended > end:
            turn.emit(OutageChanged(False, end))
    # Each of the monitor's partitions reports the same gap.
    elif not any(gap.part == part and start < gap.end for gap in pool.gaps):
        turn.emit(GapNoticed(part, start, end))


def _too_many_silent(state: State) -> bool:
    silent, policy = len(state.by_presence[Presence.SILENT]), state.pool.policy
    present = silent + len(state.by_presence[Presence.ALIVE])
    return silent >= policy.outage_nodes and 100 * silent >= policy.outage_percent * present


def _lose(turn: Turn, node: Node) -> None:
    turn.emit(PresenceChanged(node.name, Presence.LOST))
    abandon(turn, node, f"{node.name} stopped sending heartbeats")
    if not may_be_away(node):
        note_loss(turn, node, "it stopped sending heartbeats")
