"""Counts of requests, in plain numbers: the library's locks would cost more than a route may."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

_BOUNDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10.0)


class RouteTally:
    def __init__(self) -> None:
        self.statuses = Counter[int]()
        self.buckets, self.seconds = [0] * (len(_BOUNDS) + 1), 0.0

    def count(self, status: int, seconds: float) -> None:
        self.statuses[status] += 1
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds


class Traffic:
    def __init__(self) -> None:
        self._routes: dict[tuple[str, str], RouteTally] = {}

    def tally(self, method: str, path: str) -> RouteTally:
        return self._routes.setdefault((method, path), RouteTally())

    def collect(self) -> Iterator[Metric]:
        labels, bounds = ["method", "route"], [*map(str, _BOUNDS), "+Inf"]
        requests = CounterMetricFamily(
            "gangline_http_requests", "Requests answered.", labels=[*labels, "status"]
        )
        times = HistogramMetricFamily(
            "gangline_http_request_seconds", "Time to answer a request.", labels=labels
        )
        errors = 0
        for route, tally in self._routes.items():
            errors += tally.statuses[500]
            for status, count in tally.statuses.items():
                requests.add_metric([*route, str(status)], count)
            if tally.statuses:
                buckets = list(zip(bounds, accumulate(tally.buckets), strict=True))
                times.add_metric(route, buckets, tally.seconds)
        yield from (requests, times)
        # There from the start, since `increase` misses the first count of a new series.
        yield CounterMetricFamily("gangline_http_crashes", "Requests that hit a bug.", errors)
