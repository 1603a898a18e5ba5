"""Usage from a journal file."""

import contextlib
from collections.abc import Iterable

from gangline.audit.source import Step
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.reports.usage.ledger import By, Ledger, Row
from gangline.reports.usage.meter import Meter
from gangline.reports.usage.periods import Period, read_period


def usage_in(
    steps: Iterable[Step], by: By, start: str | None, end: str | None, zone: str | None
) -> tuple[Period, list[Row]]:
    """The journal's last step stands for the present."""
    meters: dict[int, Meter] = {}
    firsts = []
    with contextlib.closing(Ledger()) as ledger:
        for step in steps:
            if step.pool not in meters:
                meters[step.pool] = Meter(State(Pool(step.pool)))
                firsts.append(step.time)
            step.apply(meters[step.pool].state)
            if spans := meters[step.pool].observe(step.events):
                ledger.add(step.pool, spans)
        now = max((meter.state.pool.time for meter in meters.values()), default=0)
        period = read_period(start, end, zone, now, min(firsts, default=0))
        still_open = [span for meter in meters.values() for span in meter.open_spans(now)]
        return period, ledger.usage(by, period, still_open)
