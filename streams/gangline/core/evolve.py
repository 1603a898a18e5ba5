"""Apply events to the state. Nothing here decides, so any release can fold any journal."""

from gangline.core.folding import jobs, nodes, pool  # noqa: F401  (they fill the table)
from gangline.core.folding.rules import RULES
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.units import HOUR

ANSWER_MEMORY_MS = HOUR


def begin_step(state: State, number: int, time: int) -> None:
    state.pool.step, state.pool.time = number, time
    answers = state.answers
    while answers and answers[oldest := next(iter(answers))].time <= time - ANSWER_MEMORY_MS:
        del answers[oldest]
        if state.changes:
            state.changes.answers.add(oldest)


def evolve(state: State, event: e.Event) -> None:
    RULES[type(event)](state, event)
