"""What the console's routes take and give. Its pages build these answers as plain mappings."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from gangline.api.contract import Contract, Count, JobDocument, Key, Keys, whole
from gangline.api.routes.jobs import FILTERS
from gangline.core.job_conditions import FirstFailure
from gangline.core.node_rows import FaultRow, NodeRow
from gangline.core.queue_rows import QueueRow, Why
from gangline.core.reservations.rows import ReservationRow
from gangline.core.rows import JobRow, ReplicaRow
from gangline.model.requests import Service

MOST_JOBS, MOST_SKIPPED = 1000, 100_000
LATEST_S = 2**40

_Seconds = Annotated[float, Meta(ge=0, le=LATEST_S)]
_AT = {"at": Key(_Seconds, "Show the cluster as it was then.")}


class Change(Struct):
    version: int
    now: float
    cluster: str


class Overview(Struct):
    """A rack lists each node's name, state, a letter for each device, and jobs."""

    racks: dict[str, list[list[str | list[str]]]]
    reasons: dict[str, str]
    names: dict[str, str]
    jobs: dict[str, int]
    concerns: list[dict[str, str | None]]
    concern_count: int


class Series(Struct):
    span: float | None
    start: float
    end: float
    allocation: list[float | None]
    goodput: list[float | None]
    mean_allocation: float | None
    mean_goodput: float | None
    interruptions: list[int]
    indexed: float


class FaultEntry(FaultRow):
    active: bool


class Interruption(Struct):
    job: str
    name: str
    attempt: int
    cause: str
    detail: str
    node: str | None
    fault: FaultEntry | None
    time: float
    lost: float


class JobPage(JobRow, kw_only=True):
    placement: list[ReplicaRow]
    why: Why | None
    simulated: bool
    first_failure: FirstFailure | None
    owned: bool
    spec: JobDocument | None


class Card(Struct):
    index: int
    model: str
    letter: str
    jobs: list[str]


class NodePage(NodeRow):
    jobs: list[JobRow]  # type: ignore[assignment]
    faults: list[FaultEntry]  # type: ignore[assignment]
    service: Service
    address: str
    isolated: bool
    product: str | None
    ring: int | None
    cards: list[Card]
    repairs: list[dict[str, Any]]


def _of_any_time(summary: str, answer: object, query: Keys | None = None) -> Contract:
    return Contract(summary, answer, {**_AT, **(query or {})}, refusals=(404, 504))


CHANGES = Contract("Await a change", Change, {"after": Key(Count, "The version last seen.")})
OVERVIEW = _of_any_time("The map", Overview)
SERIES = _of_any_time("The charts", Series, {"span": Key(_Seconds, "How far to look back.")})
INTERRUPTIONS = _of_any_time("Interruptions", list[Interruption], {"job": Key(str, "Its id.")})
QUEUES = _of_any_time("All queues", list[QueueRow])
CALENDAR = _of_any_time(
    "The calendar",
    list[ReservationRow],
    {"from": Key(_Seconds, "Its start.", True), "until": Key(_Seconds, "Its end.", True)},
)
JOBS = _of_any_time(
    "Earlier jobs",
    list[JobRow],
    {
        "at": _AT["at"]._replace(required=True),
        "limit": Key(whole(1, MOST_JOBS), "The most rows; 50 by default."),
        "skip": Key(whole(0, MOST_SKIPPED), "How many rows to leave out first."),
    }
    | FILTERS,
)
JOB_PAGE = _of_any_time("A job's page", JobPage)
NODE_PAGE = _of_any_time("A node's page", NodePage)
