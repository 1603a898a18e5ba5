"""Find the replicas that trouble on a node touches."""

from collections.abc import Iterable

from gangline.core.jobs.lifecycle import interrupt
from gangline.core.records import ABANDONED, ENDED, STOPPING, Node, Replica
from gangline.core.turn import Turn
from gangline.model.events import AttemptPaused, ReplicasAbandoned
from gangline.model.jobs import Cause


def strike(turn: Turn, replicas: Iterable[Replica], cause: Cause, detail: str) -> None:
    """One that has ended with an error counts too, since an exit can outrun its cause."""
    for replica in list(replicas):
        phase = replica.phase
        if phase <= STOPPING or (phase is ENDED and turn.state.jobs[replica.job].open_attempt):
            interrupt(turn, replica, cause, detail)


def pause(turn: Turn, node: Node, replicas: list[Replica], detail: str, wait_ms: int) -> None:
    """As `strike`, but their jobs keep their places until the devices are fit or time is up."""
    jobs = {each.job: None for each in replicas if each.phase < STOPPING or each.phase is ENDED}
    fresh = [
        job
        for job in map(turn.state.jobs.__getitem__, jobs)
        if job.outcome is None
        and job.open_attempt
        and job.attempts[-1].cause in (None, Cause.ERROR)
    ]
    for job in fresh:
        turn.emit(AttemptPaused(job.id, node.name, turn.now + wait_ms))
    strike(turn, replicas, Cause.FAULT, detail)


def abandon(turn: Turn, node: Node, detail: str) -> None:
    """Let the node's jobs go on without it."""
    struck = [replica for replica in node.replicas.values() if replica.phase is not ABANDONED]
    alive = [replica for replica in struck if replica.phase <= STOPPING]
    if alive:
        turn.emit(ReplicasAbandoned(node.name, [replica.launch for replica in alive]))
    for replica in alive:
        interrupt(turn, replica, Cause.NODE_LOST, detail)
    strike(turn, struck, Cause.NODE_LOST, detail)
