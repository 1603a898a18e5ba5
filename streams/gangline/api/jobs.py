"""Routes for jobs."""

from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.http import Failure, count, fields_of, read_json, reply, request_id
from gangline.core.jobs.gang import Gang
from gangline.core.placement.explain import why_waiting
from gangline.core.placement.schedule import plan_now
from gangline.core.placement.waiting import demand_of
from gangline.core.records import Job
from gangline.core.rows import JobRow, job_rows, replica_rows
from gangline.core.state import State
from gangline.formats import fields as f
from gangline.formats.jobs import job_document, parse_jobs
from gangline.model.jobs import JobSpec
from gangline.model.requests import CancelJob, SubmitJob
from gangline.processors.views import Found, by_age
from gangline.wire.topics import Topic

FINISHED_LISTED = 10_000


async def submit(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        dry_run = query.take("dry_run", f.flag, False)
    specs = parse_jobs([await read_json(request)], "request", "")
    if dry_run or any(spec.queue != "default" for spec in specs):
        await backend.catch_up()  # the queue may have been added a moment ago
    pools = _pools_of(backend, specs)
    if dry_run:
        return reply([_trial(state, spec) for state, spec in zip(pools, specs, strict=True)])
    key = request_id(request)
    requests = [SubmitJob(f"{key}/{n}", backend.user, spec) for n, spec in enumerate(specs)]
    answers = await backend.ask(Topic.JOBS, list(zip(pools, requests, strict=True)))
    return reply(_rows(backend, [find_job(backend, each.job or "") for each in answers]), 201)


async def list_jobs(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        finished = query.take("finished", count, FINISHED_LISTED)
    await backend.catch_up()
    found = backend.views.active_jobs() + backend.views.finished_jobs(finished)
    return reply(_rows(backend, sorted(found, key=by_age)))


async def show_job(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    state, job = find_job(backend, request.path_params["job"])
    placement = replica_rows(job, len(job.attempts) - 1) if job.attempts else []
    spec = job_document(job.spec) if job.spec.roles else None
    row = msgspec.structs.asdict(job_rows(state)(job))
    return reply(row | {"placement": placement, "spec": spec})


async def cancel(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    name, key = request.path_params["job"], request_id(request)
    # On a second try the name may have passed to another job, which must not be cancelled too.
    done = [state.answers[key].job for state in backend.views.states if key in state.answers]
    if done and done[0]:
        return reply(_rows(backend, [find_job(backend, done[0])])[0])
    live = [found for found in backend.views.find_jobs(name) if found.job.outcome is None]
    if len(live) > 1:
        ids = ", ".join(found.job.id for found in live[:20])
        raise Failure(409, f"{len(live)} active jobs are named {name}; give an id: {ids}")
    state, job = live[0] if live else find_job(backend, name)
    if job.ended is not None and job.outcome is not None:
        raise Failure(409, f"job {job.id} ({job.spec.name}) has already ended: {job.outcome}")
    await backend.order(Topic.JOBS, state, CancelJob(key, backend.user, job.id))
    return reply(job_rows(state)(job))


def find_job(backend: Backend, name_or_id: str) -> Found:
    """Of several with one name, the latest."""
    if not (found := backend.views.find_jobs(name_or_id)):
        raise Failure(404, f"no job has the name or id {name_or_id}")
    return found[-1]


def _rows(backend: Backend, found: list[Found]) -> list[JobRow]:
    makers = {state: job_rows(state) for state in backend.views.states}
    return [makers[state](job) for state, job in found]


def _pools_of(backend: Backend, specs: list[JobSpec]) -> list[State]:
    states, pools, problems = backend.views.states, [], []
    for spec in specs:
        pool = backend.policy.pool_of(spec.queue)
        if pool is None or pool >= len(states):
            problems.append(f"job {spec.name}: queue: no queue is named {spec.queue}")
        else:
            pools.append(states[pool])
    f.refuse_any(problems)
    return pools


def _trial(state: State, spec: JobSpec) -> dict[str, Any]:
    demand = demand_of(Job("", 0, "", spec, 0), Gang())
    state.free.refresh()
    plan = plan_now(state, demand)
    nodes = list({name: None for role in plan or [] for name, _ in role})
    return {
        "name": spec.name,
        "nodes": nodes,
        "reason": None if plan else why_waiting(state, demand),
    }
