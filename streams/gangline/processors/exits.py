"""Tell when a step would do better to wait a moment for the rest of a gang's exits."""

from collections import Counter
from collections.abc import Iterable

from gangline.core.records import STOPPING
from gangline.core.state import State
from gangline.model.journal import Input
from gangline.model.nodes import NodeReport


def only_part_of_a_stop(state: State, inputs: Iterable[Input]) -> bool:
    """Whether all are reports of replicas that stopped as told, and no gang has quite stopped.

    Such a step decides nothing, and the last exit would have to wait for its commit.
    """
    ended = Counter[str]()
    for message in inputs:
        if not isinstance(message, NodeReport) or not (
            node := state.nodes.get(message.heartbeat.node)
        ):
            return False
        replicas = (
            node.replicas.get(each.launch) for each in message.heartbeat.replicas if each.ended
        )
        if not (jobs := [each.job for each in replicas if each and each.phase is STOPPING]):
            return False
        ended.update(jobs)
    return bool(ended) and all(count < state.gangs[job].stopping for job, count in ended.items())
