"""Compare what a node holds with what it should."""

from gangline.core.health.blame import note_success
from gangline.core.jobs.lifecycle import describe, end_job, interrupt
from gangline.core.records import (
    ABANDONED,
    DONE,
    ENDED,
    RUNNING,
    STOPPING,
    Job,
    Node,
    Replica,
)
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model.jobs import Cause, Outcome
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


def absorb_exits(turn: Turn, node: Node, heartbeat: Heartbeat) -> None:
    for status in heartbeat.replicas:
        replica = node.replicas.get(status.launch)
        if status.ended and replica and replica.phase not in (DONE, ENDED):
            _end(turn, replica, status)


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
    job = turn.state.jobs[replica.job]
    if exit_code is None:
        if phase is not STOPPING:
            detail = f"{describe(replica)} {status.message or 'was aborted'}"
            interrupt(turn, replica, Cause.NODE_LOST, detail)
    elif exit_code or (phase is not STOPPING and job.spec.roles[replica.role].keep_running):
        _fail(turn, job, replica, status, expected=phase is STOPPING)
    elif job.spec.succeeds_with and phase is not STOPPING:
        _succeed_if_role_has(turn, job, job.spec.succeeds_with)


def _fail(turn: Turn, job: Job, replica: Replica, status: ReplicaStatus, *, expected: bool) -> None:
    attempt = job.open_attempt
    # Reports do not arrive in the order of the exits that they tell of.
    known = attempt.failure if attempt and attempt.cause is Cause.ERROR else None
    earlier = known is not None and 0 < status.ended_at < known.at
    if expected and not earlier:
        return
    detail = f"{describe(replica)} exited with code {status.exit_code}"
    detail += status.message and f": {status.message}"
    failure = e.Failure(replica.rank, status.exit_code, status.ended_at)
    if earlier:
        turn.emit(e.AttemptBlamed(job.id, Cause.ERROR, detail, replica.node, failure))
    if not expected:
        interrupt(turn, replica, Cause.ERROR, detail, failure)


def _succeed_if_role_has(turn: Turn, job: Job, role: str) -> None:
    gang, ranks = turn.state.gangs[job.id], job.spec.ranks_of(role)
    ranks = range(ranks.start, min(ranks.stop, job.attempts[-1].size))
    if job.outcome is not None or gang.count[DONE] < len(ranks):
        return
    if all(rank in gang.ranks and gang.ranks[rank].phase is DONE for rank in ranks):
        turn.guilty += note_success(turn, job)
        end_job(turn, job, Outcome.SUCCEEDED, Cause.FINISHED, f"its role {role} has finished")
