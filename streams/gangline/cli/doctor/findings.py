"""What a check reports."""

from enum import StrEnum
from typing import NamedTuple

WORRYING_SKEW_S, HARMFUL_SKEW_S = 2, 30


class Result(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILED = "failed"


class Finding(NamedTuple):
    check: str
    result: Result
    detail: str
    advice: str = ""


def judge_clock(ahead_s: float, other: str) -> Finding:
    if abs(ahead_s) <= WORRYING_SKEW_S:
        return Finding("clock", Result.OK, f"within {WORRYING_SKEW_S} s of {other}")
    return Finding(
        "clock",
        Result.FAILED if abs(ahead_s) > HARMFUL_SKEW_S else Result.WARNING,
        f"this host is {abs(ahead_s):,.0f} s {'ahead of' if ahead_s > 0 else 'behind'} {other}",
        "Run NTP on both. Time limits, tokens and the order of failures go by hosts' clocks.",
    )
