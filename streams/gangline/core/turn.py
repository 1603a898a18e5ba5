"""The working memory of one step. Nothing in it outlives the step."""

from gangline.core.evolve import evolve
from gangline.core.records import Job, Node
from gangline.core.state import State
from gangline.model.events import Event
from gangline.model.nodes import NodeReport


class Turn:
    __slots__ = (
        "ended",
        "events",
        "guilty",
        "jobs",
        "nodes",
        "now",
        "reordered",
        "room_changes",
        "silences",
        "state",
    )

    def __init__(self, state: State) -> None:
        self.state = state
        self.now = state.pool.time
        self.events: list[Event] = []
        # Jobs that something befell, in order; they are settled once every input is in.
        self.jobs: dict[str, None] = {}
        # Likewise for nodes whose health needs seeing to.
        self.nodes: dict[str, None] = {}
        # The latest report of each node whose presence is in question.
        self.silences: dict[str, NodeReport] = {}
        self.guilty: list[Node] = []
        # Jobs that ended, and whose arrays and dependents have yet to hear of it.
        self.ended: list[Job] = []
        # Whether a job that waited through the last step may fare differently in this one.
        self.reordered = False
        self.room_changes = state.capacity.changes

    def emit(self, event: Event) -> None:
        evolve(self.state, event)
        self.events.append(event)
