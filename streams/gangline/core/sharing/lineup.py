"""The lines of one pass, handed out in order while starts move them back.

A start moves all the lines of a queue, and looking at each again would be quadratic. So lines that
move together form a group, and only the first of each group competes.
"""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import count

from gangline.core.sharing.order import Place, Turns
from gangline.core.sharing.waiting import Line

# Each line's order in its group, and its place as of so many changes.
_Group = list[tuple[tuple[bool, tuple[int, int], int], int, Place, Line]]


class Lineup:
    def __init__(self, lines: Iterable[Line], turns: Turns) -> None:
        self._turns, self._changes, self._tickets = turns, 0, count()
        self._groups: dict[object, _Group] = {}
        # No line stands further forward than its place here says.
        self._firsts: list[tuple[Place, int, int, Line, _Group]] = []
        for line in lines:
            self.add(line)

    def note_change(self, turns: Turns) -> None:
        """After a start or a claim, which can only move lines back."""
        self._turns, self._changes = turns, self._changes + 1
        turns.forget()

    def add(self, line: Line, place: Place | None = None) -> None:
        place = place or self._turns.place(line)
        group = self._groups.setdefault(self._turns.group_of(line, place), [])
        heappush(group, (place.within_group, self._changes, place, line))
        if group[0][-1] is line:
            heappush(self._firsts, (place, next(self._tickets), self._changes, line, group))

    def pop(self, is_hopeless: Callable[[Line], bool]) -> tuple[Place, Line] | None:
        """One that cannot start anyway is not looked at again, and so may come early."""
        while self._firsts:
            place, _, changes, line, group = heappop(self._firsts)
            if not group or group[0][-1] is not line:
                continue
            now = (
                place if changes == self._changes or is_hopeless(line) else self._turns.place(line)
            )
            if now == place:
                self._drop_first(group, place)
                return place, line
            if self._groups.get(self._turns.group_of(line, now)) is group:
                heappush(self._firsts, (now, next(self._tickets), self._changes, line, group))
            else:
                self._drop_first(group, place)
                self.add(line, now)
        return None

    def rest(self) -> list[Line]:
        return [each[-1] for group in self._groups.values() for each in group]

    def _drop_first(self, group: _Group, its_place: Place) -> None:
        heappop(group)
        if group:
            order, changes, place, line = group[0]
            if changes != self._changes:
                place = Place(*its_place[:4], *order)
            heappush(self._firsts, (place, next(self._tickets), changes, line, group))
