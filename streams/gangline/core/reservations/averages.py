"""Resource-time within sliding windows."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, pairwise

from gangline.model.shapes import Amounts
from gangline.model.units import DAY


class Integral:
    """Of a sum of (start, end, amount) over time."""

    def __init__(self, loads: Iterable[tuple[int, int, int]]) -> None:
        changes = Counter[int]()
        for start, end, amount in loads:
            changes[start] += amount
            changes[end] -= amount
        self.edges = sorted(changes)
        self._levels = list(accumulate(changes[edge] for edge in self.edges))
        stretches = zip(pairwise(self.edges), self._levels, strict=False)
        self._sums = [0, *accumulate((end - start) * level for (start, end), level in stretches)]

    def over(self, start: int, end: int) -> int:
        return self._up_to(end) - self._up_to(start)

    def fullest(self, window: int, first: int, last: int) -> tuple[int, int]:
        """The most in a window that starts from `first` to `last`, and that start."""
        # It is linear until one end of the window meets an edge.
        starts = {min(max(edge - back, first), last) for edge in self.edges for back in (0, window)}
        return max(((self.over(start, start + window), start) for start in starts), default=(0, 0))

    def _up_to(self, time: int) -> int:
        at = bisect_right(self.edges, time) - 1
        return self._sums[at] + (time - self.edges[at]) * self._levels[at] if at >= 0 else 0


class DailyTotals:
    """They show that most requests are well within an average, however many bookings there are."""

    def __init__(self) -> None:
        self._totals = Counter[tuple[str, int]]()

    def count(self, start: int, end: int, amounts: Amounts, sign: int) -> None:
        for day in range(start // DAY, (end - 1) // DAY + 1):
            ms = min(end, (day + 1) * DAY) - max(start, day * DAY)
            for name, amount in amounts.items():
                self._totals[name, day] += sign * amount * ms
                if not self._totals[name, day]:
                    del self._totals[name, day]

    def bound(self, resource: str, window: int, since: int, until: int) -> int:
        """No window of that length from `since` to `until` holds more."""
        days = range(since // DAY, until // DAY + 1)
        sums = [0, *accumulate(self._totals[resource, day] for day in days)]
        touched = min((window - 1) // DAY + 2, len(days))
        return max(after - before for before, after in zip(sums, sums[touched:], strict=False))
