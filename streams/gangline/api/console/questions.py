"""What the API asks its historian. Times are in milliseconds."""

from msgspec import Struct

from gangline.api.caller import Caller
from gangline.processors.listing import JobFilter
from gangline.reports.usage.ledger import By


class Asked(Struct, tag=True):
    at: int


class Series(Asked):
    span: int | None


class Interruptions(Asked):
    job: str | None


class Overview(Asked):
    pass


class Queues(Asked):
    pass


class Calendar(Asked):
    start: int
    end: int


class Jobs(Asked):
    wanted: JobFilter
    skip: int
    limit: int


class JobPage(Asked):
    job: str
    caller: Caller


class NodePage(Asked):
    node: str


class Usage(Asked):
    """From `start` until `at`."""

    start: int
    zone: str
    by: By


ConsoleQuestion = Series | Interruptions | Overview | Queues | Calendar | Jobs | JobPage | NodePage
Question = ConsoleQuestion | Usage
