"""Tell a job that fails everywhere from a node on which everything fails.

A job that fails accuses the node of its first failed replica. It withdraws that if it also fails
elsewhere, and proves it if it succeeds elsewhere. Any success on the node clears it.
"""

from gangline.core.records import Attempt, Job, Node
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import events as e

ACCUSERS_TO_SUSPECT = 3
PROOFS_TO_ISOLATE = 2
ACCUSERS_KEPT = 16


def is_suspect(state: State, node: Node) -> bool:
    """Unless something has succeeded elsewhere meanwhile, the jobs may all be broken."""
    enough = node.proofs or len(node.accusers) >= ACCUSERS_TO_SUSPECT
    return bool(enough and state.pool.last_success > node.accused_since)


def excuse(turn: Turn, job: Job, attempt: Attempt) -> str | None:
    """For an attempt that ended in an error: why it is not held against the job, if it is not."""
    state = turn.state
    if attempt.culprit is None:
        return None
    node = state.nodes[attempt.culprit]
    elsewhere = [name for name in job.failed_on if name != node.name]
    for other in (state.nodes[name] for name in elsewhere):
        if job.id in other.accusers:
            turn.emit(
                e.AccusersChanged(
                    other.name, [each for each in other.accusers if each != job.id], other.proofs
                )
            )
    if job.failed_on:
        return None
    suspect = is_suspect(state, node)
    turn.emit(e.AccusersChanged(node.name, [*node.accusers[-ACCUSERS_KEPT:], job.id], node.proofs))
    return f"{attempt.detail}, where other jobs have been failing too" if suspect else None


def note_success(turn: Turn, job: Job) -> list[Node]:
    """Returns the nodes that this proves to be at fault."""
    state, guilty = turn.state, []
    if not state.accused:
        return []
    used = {replica.node for replica in state.gangs[job.id].ranks.values()}
    for name in sorted(state.accused & used):
        turn.emit(e.AccusersChanged(name, [], 0))
    for node in (state.nodes[name] for name in job.failed_on):
        if job.id in node.accusers:
            turn.emit(
                e.AccusersChanged(
                    node.name, [each for each in node.accusers if each != job.id], node.proofs + 1
                )
            )
            guilty += [node] if node.proofs >= PROOFS_TO_ISOLATE else []
    return guilty
