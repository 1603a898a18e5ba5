"""The decider's time."""

import time


class Clock:
    """Wall time that neither goes back nor stands still.

    A successor whose clock is an hour slow carries on from the journal's last time, so a delay
    that was running still ends on time instead of an hour late.
    """

    def __init__(self, floor_ms: int) -> None:
        self._lead = floor_ms - _monotonic_ms()

    def now(self) -> int:
        steady = _monotonic_ms()
        self._lead = max(self._lead, time.time_ns() // 1_000_000 - steady)
        return steady + self._lead


def _monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000
