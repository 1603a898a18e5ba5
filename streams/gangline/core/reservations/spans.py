"""Intervals of time, found at a cost that follows how many overlap and not how long they are."""

from collections.abc import Iterator

from sortedcontainers import SortedList

Key = tuple[str, int]


def occurrences(start: int, end: int, period: int, since: int, until: int) -> range:
    """The starts of those that overlap `since` up to `until`."""
    if not period:
        return range(start, start + 1) if start < until and end > since else range(0)
    return range(start + max((since - end) // period + 1, 0) * period, until, period)


class Spans:
    """Those of about one length are kept together, so that a long one slows no search."""

    def __init__(self) -> None:
        self._by_length: dict[int, SortedList[tuple[int, int, Key]]] = {}
        self.recurring: dict[Key, tuple[int, int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_length or self.recurring)

    def add(self, start: int, end: int, period: int, key: Key) -> None:
        if period:
            self.recurring[key] = (start, end, period)
        else:
            self._by_length.setdefault(_bits(end - start), SortedList()).add((start, end, key))

    def remove(self, start: int, end: int, period: int, key: Key) -> None:
        if period:
            del self.recurring[key]
            return
        alike = self._by_length[bits := _bits(end - start)]
        alike.remove((start, end, key))
        if not alike:
            del self._by_length[bits]

    def single(self, since: int, until: int) -> Iterator[tuple[int, int, Key]]:
        """Those that do not recur and that overlap, in no set order."""
        for bits, alike in self._by_length.items():
            for span in alike.irange((since - (1 << bits), 0, _LEAST), (until, -1, _LEAST)):
                if span[1] > since:
                    yield span

    def between(self, since: int, until: int) -> Iterator[tuple[int, int, Key]]:
        yield from self.single(since, until)
        for key, (start, end, period) in self.recurring.items():
            for time in occurrences(start, end, period, since, until):
                yield time, time + end - start, key

    def next_start(self, after: int) -> int | None:
        starts = [
            alike[place][0]
            for alike in self._by_length.values()
            if (place := alike.bisect_left((after + 1, -1, _LEAST))) < len(alike)
        ]
        for start, _, period in self.recurring.values():
            starts.append(start + max((after - start) // period + 1, 0) * period)
        return min(starts, default=None)

    def last_start(self) -> int:
        firsts = [start for start, _, _ in self.recurring.values()]
        return max([0, *firsts, *(alike[-1][0] for alike in self._by_length.values())])


_LEAST = ("", 0)


def _bits(length: int) -> int:
    return length.bit_length() | 1
