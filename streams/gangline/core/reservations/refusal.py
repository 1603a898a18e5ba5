"""Why something cannot be booked."""

from enum import StrEnum
from typing import NamedTuple

from gangline.model.wording import amount_text, format_instant


class Objection(StrEnum):
    OVER_COMMIT = "over-commit"
    QUOTA = "over quota"
    NODES = "no room on the nodes"


class Shortfall(NamedTuple):
    objection: Objection
    instant: int
    resource: str
    amount: int
    detail: str

    def __str__(self) -> str:
        short = amount_text(self.resource, self.amount)
        return f"{self.objection}: {short} short at {format_instant(self.instant)} ({self.detail})"


class Unplaceable(Exception):
    """The message is for the owner."""


class TooIntricate(Unplaceable):
    def __init__(self) -> None:
        super().__init__(
            "it would take too long to plan; narrow its window, or let it recur less often"
        )
