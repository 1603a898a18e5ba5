"""The working memory of one step. Nothing in it outlives the step."""

from gangline.core.evolve import evolve
from gangline.core.state import State
from gangline.model.events import Event
from gangline.model.nodes import NodeReport


class Turn:
    __slots__ = ("events", "jobs", "now", "reordered", "silences", "state")

    def __init__(self, state: State) -> None:
        self.state = state
        self.now = state.pool.time
        self.events: list[Event] = []
        # Jobs that something befell, in order; they are settled once every input is in.
        self.jobs: dict[str, None] = {}
        # The latest report of each node whose presence is in question.
        self.silences: dict[str, NodeReport] = {}
        self.reordered = False

    def emit(self, event: Event) -> None:
        evolve(self.state, event)
        self.events.append(event)
