"""Routes that change jobs, one or many at a time."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import Caller, caller_of
from gangline.api.contract import (
    Contract,
    Duration,
    Key,
    whole,
)
from gangline.api.http import Failure, fields_of, read_json, reply, request_id
from gangline.api.routes.jobs import find_job, rows_of
from gangline.api.routing import route
from gangline.core.records import Job
from gangline.core.rows import JobRow
from gangline.formats import fields as f
from gangline.model import limits
from gangline.model.access import Clearance
from gangline.model.jobs import Array, Indexes, Outcome
from gangline.model.requests import CancelJob, JobRequest, RequeueJob, SubmitJob, UpdateJob
from gangline.model.units import parse_duration, parse_whole
from gangline.model.validation import name_problems
from gangline.processors.views import Found
from gangline.wire.topics import Topic

MOST_JOBS = 10_000
_Order = Callable[[str, Caller, Job], JobRequest]
_NAMES = {"jobs": Key(list[str], f"At most {MOST_JOBS:,} names or ids.", required=True)}
_CHANGES = {
    "time_limit": Key(Duration, "Its new time limit."),
    "priority": Key(whole(-limits.PRIORITY, limits.PRIORITY), "Larger is more urgent."),
    "queue": Key(str, "The queue to move it to."),
}
_UPDATE = Contract("Change a job", JobRow, body=_CHANGES, refusals=(409,), repeatable=True)


class Ordered(Struct):
    """The jobs for which it was done, and why it was not for each of the rest."""

    jobs: list[JobRow]
    refused: list[str]


def _cancel(key: str, caller: Caller, job: Job) -> JobRequest:
    return CancelJob(key, caller.user, _active(job))


def _hold(key: str, caller: Caller, job: Job) -> JobRequest:
    return UpdateJob(key, caller.user, _active(job), held=True)


def _unhold(key: str, caller: Caller, job: Job) -> JobRequest:
    return UpdateJob(key, caller.user, _active(job), held=False)


def _requeue(key: str, caller: Caller, job: Job) -> JobRequest:
    """A job that has ended is submitted anew; of an array, only the members that failed."""
    if job.ended is None:
        return RequeueJob(key, caller.user, job.id)
    if job.outcome is Outcome.REJECTED:
        raise Failure(409, f"job {job.id} was rejected, so there is nothing to run")
    # The journal must name who asked, and a job runs as that user.
    if caller.user != job.user:
        raise Failure(403, f"job {job.id} has ended, so only {job.user} may submit it again")
    if job.membership:
        array = Array([Indexes(job.membership.index, job.membership.index)])
        name = job.spec.name.rpartition("_")[0]
        return SubmitJob(key, job.user, replace(job.spec, name=name, array=array, held=False))
    spec = replace(job.spec, after=[], held=False)
    if job.tally and spec.array:
        if not job.tally.failed:
            raise Failure(409, f"no member of job {job.id} has failed")
        spec = replace(spec, array=replace(spec.array, indexes=_runs(job.tally.failed)))
    return SubmitJob(key, job.user, spec)


_ORDERS: dict[str, _Order] = {
    "cancel": _cancel,
    "hold": _hold,
    "unhold": _unhold,
    "requeue": _requeue,
}


def _serve(verb: str, order: _Order) -> None:
    one = Contract(f"{verb.title()} a job", JobRow, refusals=(409,), repeatable=True)
    many = Contract(f"{verb.title()} jobs", Ordered, body=_NAMES, repeatable=True)

    @route("POST", f"/v1/jobs/{{job}}/{verb}", Clearance.USER, one)
    async def order_one(backend: Backend, request: Request) -> Response:
        return await _order_one(backend, request, verb, order)

    @route("POST", f"/v1/jobs/{verb}", Clearance.USER, many)
    async def order_many(backend: Backend, request: Request) -> Response:
        with fields_of(await read_json(request)) as body:
            names: list[str] = body.need("jobs", _names, [])
        found, refusals = await _order(backend, request, names, verb, order)
        return reply(Ordered(rows_of(found), [str(each) for each in refusals]))


for _verb in _ORDERS:
    _serve(_verb, _ORDERS[_verb])


@route("PATCH", "/v1/jobs/{job}", Clearance.USER, _UPDATE)
async def update(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        limit = body.take("time_limit", f.within(parse_duration, 1, limits.DURATION_MS), None)
        priority = body.take(
            "priority", f.within(parse_whole, -limits.PRIORITY, limits.PRIORITY), None
        )
        queue = body.take("queue", f.word, None)
        if (limit, priority, queue) == (None, None, None) and not body.problems:
            body.complain("time_limit", "nothing is to change; give it, priority or queue")
        body.problems += name_problems("queue", queue) if queue is not None else []

    def order(key: str, caller: Caller, job: Job) -> JobRequest:
        caller.must_use_queues(backend.policy, [queue] if queue else [])
        return UpdateJob(key, caller.user, _active(job), limit, priority, queue)

    return await _order_one(backend, request, "update", order)


async def _order_one(backend: Backend, request: Request, verb: str, order: _Order) -> Response:
    found, refusals = await _order(backend, request, [request.path_params["job"]], verb, order)
    if refusals:
        raise refusals[0]
    return reply(rows_of(found)[0])


async def _order(
    backend: Backend, request: Request, names: list[str], verb: str, order: _Order
) -> tuple[list[Found], list[Failure]]:
    await backend.catch_up()
    caller, key, states = caller_of(request), request_id(request), backend.views.states
    answers, asking, refusals = [], [], []
    for place, name in enumerate(names):
        own = f"{key}/{place}"
        # On a second try the name may have passed to another job, which must be left alone.
        if known := [state.answers[own] for state in states if own in state.answers]:
            answers += known
            continue
        try:
            state, job = _the_one(backend, name, caller)
            caller.must_own(job.user, f"{verb} job {job.id}")
            if isinstance(each := order(own, caller, job), SubmitJob):
                caller.must_use_queues(backend.policy, [each.spec.queue])
            asking.append((state, each))
        except Failure as refusal:
            refusals.append(refusal)
    answers += await backend.ask(Topic.JOBS, asking)
    refusals += [Failure(409, each.refusal) for each in answers if each.refusal]
    return [find_job(backend, each.job or "") for each in answers if not each.refusal], refusals


def _the_one(backend: Backend, name: str, caller: Caller) -> Found:
    live = [each for each in backend.views.find_jobs(name, caller.user) if not each.job.outcome]
    if len(live) > 1:
        ids = ", ".join(found.job.id for found in live[:20])
        raise Failure(409, f"{len(live)} active jobs are named {name}; give an id: {ids}")
    return live[0] if live else find_job(backend, name, caller.user)


def _active(job: Job) -> str:
    if job.ended is not None:
        raise Failure(409, f"job {job.id} ({job.spec.name}) has already ended: {job.outcome}")
    return job.id


def _names(value: Any) -> list[str]:
    if not isinstance(value, list) or len(value) > MOST_JOBS:
        raise ValueError(f"must be a list of at most {MOST_JOBS:,} names or ids")
    return list(dict.fromkeys(map(f.word, value)))


def _runs(numbers: list[int]) -> list[Indexes]:
    groups = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return [Indexes(run[0], run[-1]) for run in runs]
