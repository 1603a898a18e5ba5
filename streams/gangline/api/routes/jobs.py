"""Routes that tell of jobs."""

from collections.abc import Callable

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.answers import json_reply
from gangline.api.aside import on_a_copy
from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.contract import (
    Contract,
    JobDocument,
    Key,
)
from gangline.api.http import Failure, count, fields_of, reply
from gangline.api.paging import LIMIT, LINK, take_limit, with_link
from gangline.api.routing import route
from gangline.core.job_conditions import Condition, FirstFailure, conditions, first_failure
from gangline.core.queue_rows import Why, why
from gangline.core.records import Job
from gangline.core.rows import JobRow, ReplicaRow, job_rows, replica_rows
from gangline.core.state import State
from gangline.formats import fields as f
from gangline.formats.jobs import job_document
from gangline.model.access import Clearance
from gangline.processors.listing import ACTIVE, FINISHED, JobFilter
from gangline.processors.views import Found
from gangline.wire.wall_clock import now_ms

# Each distinct reason for waiting is a plan to make, so a page with more is written aside.
MOST_REASONS_IN_PLACE = 8
_STATES = {"active": ACTIVE, "finished": FINISHED} | {
    each: frozenset([each]) for each in sorted(ACTIVE | FINISHED)
}

FILTERS = {
    "state": Key(str, f"One or more of these, with commas: {', '.join(_STATES)}."),
    "user": Key(str, "Only this user's."),
    "queue": Key(str, "Only those in this queue or below it."),
    "project": Key(str, "Only this project's."),
    "name": Key(str, "Only those of exactly this name."),
    "search": Key(str, "Only those whose name holds this, in any letter case."),
    "array": Key(str, "Only the members of this array."),
}
_BEFORE = {"before": Key(str, "Where the page begins, as the last page's `Link` gives it.")}
_LIST = Contract(
    "List jobs", list[JobRow], FILTERS | LIMIT | _BEFORE, refusals=(404,), headers=LINK
)


class JobDetails(JobRow, kw_only=True):
    """Only its owner and administrators get the `spec`."""

    attempt: int | None
    retries_left: int
    conditions: list[Condition]
    first_failure: FirstFailure | None
    placement: list[ReplicaRow]
    spec: JobDocument | None


@route("GET", "/v1/jobs", Clearance.VIEWER, _LIST)
async def list_jobs(backend: Backend, request: Request) -> Response:
    """The latest first. A page of a search may be short or empty and still not be the last."""
    with fields_of(dict(request.query_params)) as query:
        wanted = take_filter(query)
        limit = take_limit(query)
        before = query.take("before", lambda text: [count(n) for n in f.text(text).split("-")], [])
    await backend.catch_up()
    wanted = in_full(backend, wanted, caller_of(request).user)
    found, rest = await backend.views.list_jobs(wanted, limit, before)
    lines = {state.waiting.line_of.get(job.id) for state, job in found}
    if len(lines) > MOST_REASONS_IN_PLACE:
        response = json_reply(await on_a_copy(backend.views.states, lambda: rows_of(found)))
    else:
        response = reply(rows_of(found))
    return with_link(response, request, before="-".join(map(str, rest))) if rest else response


def take_filter(query: f.Fields) -> JobFilter:
    def states(text: object) -> frozenset[str]:
        return frozenset().union(*map(f.choice(_STATES), f.text(text).split(",")))

    return JobFilter(
        query.take("state", states, ACTIVE | FINISHED),
        **{key: query.take(key, f.text, None) for key in ("user", "queue", "project", "name")},
        search=query.take("search", lambda text: f.text(text).lower(), None),
        array=query.take("array", f.text, None),
    )


def in_full(backend: Backend, wanted: JobFilter, user: str) -> JobFilter:
    """With the queue's full name, and the array's id."""
    return msgspec.structs.replace(
        wanted,
        queue=wanted.queue and (backend.policy.queue_named(wanted.queue) or wanted.queue),
        array=wanted.array and find_job(backend, wanted.array, user).job.id,
    )


@route("GET", "/v1/jobs/{job}", Clearance.VIEWER, Contract("Show a job", JobDetails))
async def show_job(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    caller = caller_of(request)
    state, job = find_job(backend, request.path_params["job"], caller.user)
    row = job_rows(state, brief=True)(job)
    details = JobDetails(
        **msgspec.structs.asdict(row),
        attempt=len(job.attempts) - 1 if job.attempts else None,
        retries_left=row.retries - row.retries_used,
        conditions=conditions(row),
        first_failure=first_failure(job),
        placement=replica_rows(job, len(job.attempts) - 1) if job.attempts else [],
        spec=job_document(job.spec) if job.spec.roles and caller.owns(job.user) else None,
    )
    return reply(details)


@route("GET", "/v1/jobs/{job}/why", Clearance.VIEWER, Contract("Why a job waits", Why))
async def explain(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    state, job = find_job(backend, request.path_params["job"], caller_of(request).user)
    return await job_reply(state, job, lambda: why(state, job, now_ms()))


async def job_reply(state: State, job: Job, answer: Callable[[], object]) -> Response:
    """To say when a waiting job will start is to plan for it, which in a large pool takes long."""
    return json_reply(await on_a_copy([state], answer)) if job.queued else reply(answer())


def find_job(backend: Backend, name_or_id: str, user: str | None = None) -> Found:
    """Of several with one name, the latest, and the user's own before any other's."""
    if not (found := backend.views.find_jobs(name_or_id, user)):
        raise Failure(404, f"no job has the name or id {name_or_id}")
    return found[-1]


def rows_of(found: list[Found]) -> list[JobRow]:
    makers = {state: job_rows(state, brief=True) for state in {state for state, _ in found}}
    return [makers[state](job) for state, job in found]
