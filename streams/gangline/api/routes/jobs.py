"""Routes for jobs."""

import time
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.http import Failure, count, fields_of, read_json, reply, request_id
from gangline.api.routing import route
from gangline.core.queue_rows import why
from gangline.core.rows import JobRow, job_rows, replica_rows
from gangline.core.sharing.tree import admit
from gangline.core.state import Changes, State
from gangline.core.step import step
from gangline.formats import fields as f
from gangline.formats.jobs import job_document, parse_jobs
from gangline.model.access import Clearance
from gangline.model.events import NodesClaimed
from gangline.model.jobs import JobSpec
from gangline.model.requests import CancelJob, SubmitJob
from gangline.processors import snapshots
from gangline.processors.views import Found, by_age
from gangline.wire.journal import Cursor
from gangline.wire.topics import Topic

FINISHED_LISTED = 10_000


@route("POST", "/v1/jobs", Clearance.USER)
async def submit(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        dry_run = query.take("dry_run", f.flag, False)
    specs = parse_jobs([await read_json(request)], "request", "")
    if dry_run or backend.policy.queues or any(spec.queue != "default" for spec in specs):
        await backend.catch_up()  # the queue may have been added or changed a moment ago
    pools = _pools_of(backend, specs)
    key = request_id(request)
    requests = [
        SubmitJob(f"{key}/{n}", caller_of(request).user, spec) for n, spec in enumerate(specs)
    ]
    if dry_run:
        trials: dict[str, dict[str, Any]] = {}
        for state in dict.fromkeys(pools):
            own = [each for each, pool in zip(requests, pools, strict=True) if pool is state]
            trials |= dict(zip((each.request for each in own), _trials(state, own), strict=True))
        return reply([trials[each.request] for each in requests])
    answers = await backend.ask(Topic.JOBS, list(zip(pools, requests, strict=True)))
    return reply(_rows(backend, [find_job(backend, each.job or "") for each in answers]), 201)


@route("GET", "/v1/jobs", Clearance.VIEWER)
async def list_jobs(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        finished = query.take("finished", count, FINISHED_LISTED)
    await backend.catch_up()
    found = backend.views.active_jobs() + backend.views.finished_jobs(finished)
    return reply(_rows(backend, sorted(found, key=by_age)))


@route("GET", "/v1/jobs/{job}", Clearance.VIEWER)
async def show_job(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    state, job = find_job(backend, request.path_params["job"])
    placement = replica_rows(job, len(job.attempts) - 1) if job.attempts else []
    spec = job_document(job.spec) if job.spec.roles else None
    row = msgspec.structs.asdict(job_rows(state)(job))
    return reply(row | {"placement": placement, "spec": spec})


@route("GET", "/v1/jobs/{job}/why", Clearance.VIEWER)
async def explain(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    return reply(why(*find_job(backend, request.path_params["job"]), _now()))


@route("POST", "/v1/jobs/{job}/cancel", Clearance.USER)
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
    await backend.order(Topic.JOBS, state, CancelJob(key, caller_of(request).user, job.id))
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
            # Now and not by the core alone, so that a file is queued whole or not at all.
            problems += [f"job {spec.name}: {each}" for each in admit(backend.policy, spec)[1]]
    f.refuse_any(problems)
    return pools


def _trials(state: State, requests: list[SubmitJob]) -> list[dict[str, Any]]:
    """What the core does with them, on a copy of the state."""
    copy, _ = snapshots.unpack(snapshots.pack(state, Cursor()))
    copy.changes = Changes()
    events = step(copy, _now(), requests)
    claims = {each.job: each for each in events if isinstance(each, NodesClaimed)}
    trials, row = [], job_rows(copy)
    for request in requests:
        job = copy.changes.jobs[copy.answers[request.request].job or ""]
        claim = claims.get(job.id, NodesClaimed(job.id, [], []))
        victims = [copy.changes.jobs.get(each) or copy.jobs[each] for each in claim.victims]
        trials.append(
            {
                "name": job.spec.name,
                "state": row(job).state,
                "reason": row(job).reason,
                "nodes": row(job).attempts[0].nodes if job.attempts else claim.nodes,
                "placement": replica_rows(job, 0) if job.attempts else [],
                "preempts": [
                    {"id": each.id, "name": each.spec.name, "user": each.user} for each in victims
                ],
            }
        )
    return trials


def _now() -> int:
    return time.time_ns() // 1_000_000
