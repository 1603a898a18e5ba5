"""A job's course in Kubernetes' terms, and the replica whose failure began its trouble."""

from msgspec import Struct

from gangline.core.records import Job
from gangline.core.rows import JobRow, replica_row


class Condition(Struct):
    type: str
    status: bool
    reason: str
    message: str
    since: float


class FirstFailure(Struct):
    attempt: int
    rank: int
    role: str
    node: str
    exit_code: int


_FAILURES = {"failed": "JobFailed", "cancelled": "JobCancelled", "rejected": "JobValidFailed"}


def conditions(row: JobRow) -> list[Condition]:
    """Those that have ever held. Running and Restarting displace each other."""
    waiting = row.reason if row.state == "pending" else None
    created = "JobPending" if waiting else "JobCreated"
    found = [Condition("Created", True, created, waiting or "", row.submitted)]
    if ran := [each.running_at for each in row.attempts if each.running_at is not None]:
        found.append(Condition("Running", row.state == "running", "JobRunning", "", ran[-1]))
    restarting = row.state == "restarting"
    if restarted := row.attempts if restarting else row.attempts[:-1]:
        last, under_way = restarted[-1], restarting or row.state == "starting"
        since = last.end or last.running_at or last.start
        found.append(Condition("Restarting", under_way, "JobRestarting", last.detail or "", since))
    if row.ended is not None:
        kind = "Failed" if row.state in _FAILURES else "Succeeded"
        reason = _FAILURES.get(row.state, "JobSucceeded")
        found.append(Condition(kind, True, reason, row.reason or "", row.ended))
    return found


def first_failure(job: Job) -> FirstFailure | None:
    """Of the latest attempt in which a replica exited with an error of its own."""
    for number in reversed(range(len(job.attempts))):
        if failure := job.attempts[number].failure:
            replica = replica_row(job, number, failure.rank)
            return FirstFailure(number, failure.rank, replica.role, replica.node, failure.exit_code)
    return None
