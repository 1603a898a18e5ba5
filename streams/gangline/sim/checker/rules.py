"""What the checker knows so far, and the table of its rules, which judge an event and note it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from gangline.model.jobs import After, JobSpec, Outcome
from gangline.model.policy import Policy
from gangline.sim.checker.node_book import NodeBook, Use
from gangline.sim.checker.plan_book import PlanBook
from gangline.sim.checker.quota_book import QuotaBook


class Violation(NamedTuple):
    time: int
    what: str


@dataclass(slots=True)
class Job:
    spec: JobSpec
    user: str
    array: str | None = None
    attempts: int = 0
    errors: int = 0
    placed: bool = False
    keeps_spares: bool = False
    started: int = 0
    size: int = 0
    alive: dict[int, Use] = field(default_factory=dict)  # by rank
    done: set[int] = field(default_factory=set)
    stopped: set[int] = field(default_factory=set)
    members: set[str] = field(default_factory=set)
    awaits: list[After] = field(default_factory=list)
    outcome: Outcome | None = None


class Books:
    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self.time = self.era = 0
        self.policy = Policy()
        self.preempted_until = -1
        self.outage = self.links_failed = False
        self.nodes: dict[str, NodeBook] = {}
        self.gone: set[str] = set()
        self.jobs: dict[str, Job] = {}
        self.recovering: set[str] = set()
        self.waiting_for: dict[str, list[Job]] = defaultdict(list)
        self.quotas = QuotaBook()
        self.plan = PlanBook(self.nodes)

    def fail(self, what: str) -> None:
        self.violations.append(Violation(self.time, what))


Rule = TypeVar("Rule", bound=Callable[[Books, Any], None])
RULES: dict[type, Callable[[Books, Any], None]] = {}


def rule(judge: Rule) -> Rule:
    """For the kind of event that its annotation names."""
    RULES[judge.__annotations__["event"]] = judge
    return judge
