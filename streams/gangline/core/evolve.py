"""Apply events to the state. Nothing here decides, so any release can fold any journal."""

from gangline.core.folding import attempts, jobs, nodes, pool, reservations  # noqa: F401  (they fill the table)
from gangline.core.folding.rules import RULES
from gangline.core.records import Answer, Ending
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.units import HOUR, MINUTE

ANSWER_MEMORY_MS = HOUR
# However busy a pool is, its memory and its snapshots stay bounded.
MOST_ANSWERS = 100_000
# For a job that ends while one that waits for it is on its way in.
ENDING_MEMORY_MS = MINUTE


def begin_step(state: State, number: int, time: int) -> None:
    state.pool.step, state.pool.time = number, time
    changes = state.changes
    _forget(state.answers, time - ANSWER_MEMORY_MS, changes.answers if changes else None)
    _forget(state.endings, time - ENDING_MEMORY_MS, changes.endings if changes else None)
    # All of one time go together, since a restored state does not know their order.
    while (
        len(state.answers) > MOST_ANSWERS
        and (oldest := next(iter(state.answers.values())).time) < time
    ):
        _forget(state.answers, oldest, changes.answers if changes else None)


def _forget(
    table: dict[str, Answer] | dict[str, Ending], until: int, changed: set[str] | None
) -> None:
    while table and table[oldest := next(iter(table))].time <= until:
        del table[oldest]
        if changed is not None:
            changed.add(oldest)


def evolve(state: State, event: e.Event) -> None:
    RULES[type(event)](state, event)
