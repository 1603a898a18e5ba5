"""Events about nodes."""

from gangline.core.folding.rules import rule
from gangline.core.records import Fault, Node, PastRepair
from gangline.core.state import State
from gangline.model import events as e

HISTORY_KEPT = 32
REPAIRS_KEPT = 512


@rule
def _node_registered(state: State, event: e.NodeRegistered) -> None:
    if event.node not in state.nodes:
        state.nodes[event.node] = Node(event.node, event.boot_id, event.registration)
        state.by_presence[e.Presence.ALIVE].add(event.node)
    node = state.edit_condition(event.node)
    node.boot_id, node.registration = event.boot_id, event.registration


@rule
def _node_heard(state: State, event: e.NodeHeard) -> None:
    state.edit_node(event.node).version = (event.epoch, event.counter)


@rule
def _presence_changed(state: State, event: e.PresenceChanged) -> None:
    node = state.edit_condition(event.node)
    state.by_presence[node.presence].remove(node.name)
    state.by_presence[event.presence].add(node.name)
    node.presence = event.presence


@rule
def _health_changed(state: State, event: e.HealthChanged) -> None:
    state.edit_condition(event.node).unhealthy = event.unhealthy


@rule
def _service_changed(state: State, event: e.ServiceChanged) -> None:
    node = state.edit_condition(event.node)
    node.service, node.reason, node.evict_at = event.service, event.reason, event.evict_at
    state.timers.stale_nodes.add(node.name)


@rule
def _fault_changed(state: State, event: e.FaultChanged) -> None:
    node = state.edit_condition(event.node)
    node.faults[event.tally.key] = Fault(event.tally, event.verdict)
    state.index_node(node)


@rule
def _fault_forgotten(state: State, event: e.FaultForgotten) -> None:
    del state.edit_condition(event.node).faults[event.key]
    state.index_node(state.nodes[event.node])


@rule
def _exits_acknowledged(state: State, event: e.ExitsAcknowledged) -> None:
    state.edit_node(event.node).acknowledged = event.launches


@rule
def _resync_ordered(state: State, event: e.ResyncOrdered) -> None:
    node = state.edit_node(event.node)
    node.resynced = (event.session, event.last_command)
    # A node that is ahead of us would take our next commands for repeats.
    node.sequence = max(node.sequence, event.last_command)
    for replica in node.replicas.values():
        if not replica.seen:
            replica.sequence = node.sequence + 1


@rule
def _repair_changed(state: State, event: e.RepairChanged) -> None:
    node = state.edit_condition(event.node)
    node.repair = event.repair
    state.index_node(node)


@rule
def _repair_deferred(state: State, event: e.RepairDeferred) -> None:
    node = state.edit_node(event.node)
    node.held_back_since, node.tend_at = event.held_back_since, event.until
    state.index_node(node)


@rule
def _repair_ended(state: State, event: e.RepairEnded) -> None:
    node = state.edit_condition(event.node)
    if node.repair:
        past = PastRepair(
            state.pool.time, node.repair.order.reboot, node.repair.order.devices, event.error
        )
        node.repair, node.repairs = None, [*node.repairs[-REPAIRS_KEPT:], past]
    state.index_node(node)


@rule
def _node_isolated(state: State, event: e.NodeIsolated) -> None:
    state.edit_condition(event.node).isolation = event.reason
    _node_noted(state, e.NodeNoted(event.node, f"it was isolated: {event.reason}"))


@rule
def _node_released(state: State, event: e.NodeReleased) -> None:
    node = state.edit_condition(event.node)
    if event.device is None:
        node.isolation, node.losses, node.repairs, node.accusers, node.proofs = None, [], [], [], 0
    else:
        node.repairs = [
            past for past in node.repairs if not (past.reboot or event.device in past.devices)
        ]
    state.index_node(node)


@rule
def _node_noted(state: State, event: e.NodeNoted) -> None:
    node = state.edit_node(event.node)
    node.history = [*node.history[1 - HISTORY_KEPT :], (state.pool.time, event.text)]
    if event.is_loss:
        node.losses = [*node.losses[-REPAIRS_KEPT:], state.pool.time]


@rule
def _risk_changed(state: State, event: e.RiskChanged) -> None:
    node = state.edit_node(event.node)
    node.risk, node.risk_at = event.score, state.pool.time
    state.index_node(node)


@rule
def _accusers_changed(state: State, event: e.AccusersChanged) -> None:
    node = state.edit_node(event.node)
    if not (node.accusers or node.proofs):
        node.accused_since = state.pool.time
    node.accusers, node.proofs = event.jobs, event.proofs
    state.index_node(node)


@rule
def _shut_down_ordered(state: State, event: e.ShutDownOrdered) -> None:
    state.edit_node(event.node).shut_down_session = event.session
