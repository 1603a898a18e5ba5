"""Nodes over all pools. One that has changed pool is also in its former one, as having left."""

from collections.abc import Iterator, Sequence

from gangline.core.records import Node
from gangline.core.state import State


def pool_of_node(states: Sequence[State], name: str) -> State | None:
    found = None
    for state in states:
        node = state.nodes.get(name)
        if node and (found is None or node.version > found.nodes[name].version):
            found = state
    return found


def current_nodes(states: Sequence[State]) -> Iterator[tuple[State, Node]]:
    for state in states:
        for node in state.nodes.values():
            if pool_of_node(states, node.name) is state:
                yield state, node
