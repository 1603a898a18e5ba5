"""Absorb the monitor's statement of one node."""

from gangline.core.health.faults import absorb_faults
from gangline.core.health.repairs import absorb_result
from gangline.core.health.replicas import absorb_exits, absorb_statuses, vanish
from gangline.core.health.risk import may_be_away, note_loss, raise_risk
from gangline.core.health.strike import abandon, strike
from gangline.core.records import STOPPING, Node
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model.jobs import Cause
from gangline.model.nodes import Heartbeat, NodeReport
from gangline.model.requests import Service

ALIVE, SILENT, LOST, LEFT = e.Presence


def absorb_report(turn: Turn, report: NodeReport) -> None:
    heartbeat, emitted = report.heartbeat, len(turn.events)
    node = turn.state.nodes.get(heartbeat.node)
    if node is None:
        turn.emit(e.NodeRegistered(heartbeat.node, heartbeat.boot_id, heartbeat.registration))
        node = turn.state.nodes[heartbeat.node]
    elif (report.epoch, report.counter) <= node.version:
        return
    if node.repair or node.faults:
        turn.nodes[node.name] = None
    if report.recalled and len(turn.events) == emitted:
        _absorb_recalled(turn, node, report)
    else:
        _absorb_current(turn, node, report)
    # A new epoch is recorded even with no news, to shut out the monitor that it replaced.
    if len(turn.events) > emitted or report.epoch != node.version[0]:
        turn.emit(e.NodeHeard(node.name, report.epoch, report.counter))


def _absorb_recalled(turn: Turn, node: Node, report: NodeReport) -> None:
    """Only what stays true however old the heartbeat is."""
    if report.faults or node.faults:
        absorb_faults(turn, node, report.faults)
    absorb_exits(turn, node, report.heartbeat)
    if report.silent_since is not None and node.presence is not LEFT:
        _note_presence(turn, node, report)


def _absorb_current(turn: Turn, node: Node, report: NodeReport) -> None:
    heartbeat = report.heartbeat
    rebooted = heartbeat.boot_id != node.boot_id
    if (
        rebooted
        and node.presence is not LOST
        and node.presence is not LEFT
        and not may_be_away(node)
    ):
        note_loss(turn, node, "it rebooted")
    # Before the faults, so that one which is reported again after the repair is a new one.
    absorb_result(turn, node, heartbeat, rebooted=rebooted)
    if rebooted or heartbeat.registration != node.registration:
        _register_again(turn, node, heartbeat, rebooted)
    if report.faults or node.faults:
        absorb_faults(turn, node, report.faults)
    if heartbeat.unhealthy != node.unhealthy:
        turn.emit(e.HealthChanged(node.name, heartbeat.unhealthy))
        if heartbeat.unhealthy is not None:
            detail = f"{node.name} is unhealthy: {heartbeat.unhealthy}"
            strike(turn, node.replicas.values(), Cause.FAULT, detail)
    absorb_statuses(turn, node, heartbeat)
    _note_presence(turn, node, report)
    if not heartbeat.leaving:
        _steer_agent(turn, node, report, rebooted)


def _register_again(turn: Turn, node: Node, heartbeat: Heartbeat, rebooted: bool) -> None:
    turn.emit(e.NodeRegistered(node.name, heartbeat.boot_id, heartbeat.registration))
    if rebooted:
        strike(turn, node.replicas.values(), Cause.NODE_LOST, f"{node.name} rebooted")
        for replica in list(node.replicas.values()):
            vanish(turn, replica, "was lost in a reboot")
        return
    offer = node.registration
    devices = {device.index for device in offer.devices}
    cpu, memory, displaced = offer.cpu_milli, offer.memory_mib, []
    # In order of arrival, so the oldest work keeps its place.
    for replica in node.replicas.values():
        if replica.phase >= STOPPING:
            continue
        fits = replica.cpu_milli <= cpu and replica.memory_mib <= memory
        if fits and devices.issuperset(replica.devices):
            cpu, memory = cpu - replica.cpu_milli, memory - replica.memory_mib
        else:
            displaced.append(replica)
    strike(turn, displaced, Cause.RESIZED, f"{node.name} shrank")


def _note_presence(turn: Turn, node: Node, report: NodeReport) -> None:
    if report.heartbeat.leaving:
        presence = LEFT
    elif report.silent_since is None:
        presence = ALIVE
    else:
        presence = LOST if node.presence is LOST else SILENT
    if SILENT in (presence, node.presence):
        turn.silences[node.name] = report
    if presence is not node.presence:
        if node.presence is LOST:
            raise_risk(turn, node, again=True)
        turn.emit(e.PresenceChanged(node.name, presence))
        if presence is LEFT:
            abandon(turn, node, f"{node.name} left the pool")


def _steer_agent(turn: Turn, node: Node, report: NodeReport, rebooted: bool) -> None:
    heartbeat = report.heartbeat
    adrift = heartbeat.wants_resync or report.out_of_sync or heartbeat.last_command > node.sequence
    resync = rebooted or (adrift and node.resynced != (heartbeat.session, heartbeat.last_command))
    if resync:
        turn.emit(e.ResyncOrdered(node.name, heartbeat.session, heartbeat.last_command))
    refusal = "it is decommissioned" if node.service is Service.DECOMMISSIONED else node.refusal
    if refusal and (resync or node.shut_down_session != heartbeat.session):
        strike(turn, node.replicas.values(), Cause.DRAINED, f"{node.name} was shut down")
        turn.emit(e.ShutDownOrdered(node.name, refusal, heartbeat.session))
