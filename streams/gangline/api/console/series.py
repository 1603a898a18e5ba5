"""Allocation and goodput over time, at a cost that does not grow with the journal's length."""

from itertools import pairwise

import numpy as np

from gangline.api.console.chronicle import Chronicle
from gangline.api.console.overview import Json

POINTS = 120


def series(chronicles: list[Chronicle], span: int | None, end: int) -> Json:
    """Exact means over equal parts of the `span` before `end`, or of all the time before it."""
    firsts = [each.first_time() for each in chronicles]
    first = min((time for time in firsts if time is not None), default=end)
    start = min(first if span is None else max(first, end - span), end - POINTS)
    times = [start + (end - start) * n // POINTS for n in range(POINTS + 1)]
    sums = np.zeros((POINTS + 1, 3))
    lost, edges = np.zeros(POINTS + 1), np.array(times)
    for chronicle in chronicles:
        sums += [chronicle.level_at(time).sums_at(time) for time in times]
        for begin, until, devices in chronicle.losses(start):
            if begin < end:
                lost += devices * (edges.clip(begin, until) - begin)
    installed, held, running = np.diff(sums, axis=0).T
    useful = running - np.diff(lost)
    return {
        "span": span and span / 1000,
        "start": start / 1000,
        "end": end / 1000,
        "allocation": list(map(_ratio, held, installed)),
        "goodput": list(map(_ratio, useful, held)),
        "mean_allocation": _ratio(held.sum(), installed.sum()),
        "mean_goodput": _ratio(useful.sum(), held.sum()),
        "interruptions": [
            sum(each.count_interruptions(*part) for each in chronicles) for part in pairwise(times)
        ],
    }


def _ratio(part: float, whole: float) -> float | None:
    return round(float(min(max(part / whole, 0), 1)), 4) if whole > 0 else None
