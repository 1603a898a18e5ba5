"""The decider's time."""

import time
from collections.abc import Callable

from gangline.wire.wall_clock import now_ms


class Clock:
    """Wall time that neither goes back nor stands still.

    A successor whose clock is an hour slow carries on from the journal's last time, so a delay
    that was running still ends on time instead of an hour late.
    """

    def __init__(
        self,
        floor_ms: int,
        wall_ms: Callable[[], int] = now_ms,
        steady_ms: Callable[[], int] = lambda: time.monotonic_ns() // 1_000_000,
    ) -> None:
        self._wall_ms, self._steady_ms = wall_ms, steady_ms
        self._lead = floor_ms - steady_ms()

    def now(self) -> int:
        # In this order, or a pause between the two would put it ahead for good.
        wall, steady = self._wall_ms(), self._steady_ms()
        self._lead = max(self._lead, wall - steady)
        return steady + self._lead
