"""An independent judge of a history. It reads events and keeps books of its own.

It imports nothing from the core, so that a mistake in the core's accounting cannot hide here too.
"""

from collections.abc import Callable, Iterable

from gangline.model.events import Event
from gangline.sim.checker import jobs, nodes, reservations  # noqa: F401 (they fill RULES)
from gangline.sim.checker.rest import judge_at_rest
from gangline.sim.checker.rules import RULES, Books, Violation

__all__ = ["Checker", "Violation"]


class Checker:
    def __init__(self) -> None:
        self._books = books = Books()
        self.violations, self.plan, self._nodes = books.violations, books.plan, books.nodes

    def observe(self, time: int, events: Iterable[Event]) -> None:
        books = self._books
        books.time = time
        for event in events:
            if rule := RULES.get(type(event)):
                try:
                    rule(books, event)
                except LookupError as error:
                    books.fail(f"{type(event).__name__} names {error}, which does not exist")
        reservations.judge_lost_nodes(books)

    def at_rest(self, never_ends: Callable[[str], bool]) -> None:
        judge_at_rest(self._books, never_ends)
