"""Compare what a node holds with what it should."""

from gangline.core.jobs.lifecycle import describe, interrupt
from gangline.core.records import (
    ABANDONED,
    DONE,
    ENDED,
    RUNNING,
    STOPPING,
    Node,
    Replica,
)
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model.jobs import Cause
from gangline.model.nodes import Heartbeat, ReplicaState, ReplicaStatus


def absorb_statuses(turn: Turn, node: Node, heartbeat: Heartbeat) -> None:
    statuses = {status.launch: status for status in heartbeat.replicas}
    starting, running, ended, unwanted = [], [], [], []
    for launch, status in statuses.items():
        replica = node.replicas.get(launch)
        if replica is None or replica.phase is DONE or replica.phase is ENDED:
            if status.ended:
                unwanted.append(launch)
            elif replica is None:
                turn.emit(e.StrayFound(node.name, launch, status.devices))
        elif status.ended:
            ended.append((replica, status))
        elif status.state is ReplicaState.RUNNING:
            if not replica.seen or replica.phase < RUNNING:
                running.append(launch)
        elif not replica.seen:
            starting.append(launch)
    if starting:
        turn.emit(e.ReplicasSeen(node.name, starting, False))
    if running:
        turn.emit(e.ReplicasSeen(node.name, running, True))
    for replica, status in ended:
        _end(turn, replica, status)

    # A node that claims commands we never sent has not applied the ones we did.
    applied = heartbeat.last_command if heartbeat.last_command <= node.sequence else 0
    for replica in [each for each in node.replicas.values() if each.launch not in statuses]:
        if replica.seen or replica.sequence <= applied:
            vanish(turn, replica, "is gone from its node")
    # While a command is on its way, the acknowledgement may be in it.
    if unwanted and applied == node.sequence and not set(unwanted) <= set(node.acknowledged):
        turn.emit(e.ExitsAcknowledged(node.name, unwanted))


def vanish(turn: Turn, replica: Replica, how: str) -> None:
    if replica.phase is not DONE and replica.phase is not ENDED:
        _end(turn, replica, ReplicaStatus(replica.launch, ReplicaState.ABORTED, message=how))


def _end(turn: Turn, replica: Replica, status: ReplicaStatus) -> None:
    phase = replica.phase
    exit_code = status.exit_code if status.state is ReplicaState.EXITED else None
    turn.emit(e.ReplicaEnded(replica.node, replica.launch, exit_code))
    if phase is ABANDONED:
        return
    turn.jobs[replica.job] = None
    if phase is STOPPING or exit_code == 0:
        return
    if exit_code is None:
        detail = f"{describe(replica)} {status.message or 'was aborted'}"
        interrupt(turn, replica, Cause.NODE_LOST, detail)
    else:
        detail = f"{describe(replica)} exited with code {exit_code}"
        interrupt(turn, replica, Cause.ERROR, detail + (status.message and f": {status.message}"))
