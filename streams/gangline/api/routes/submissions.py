"""The route that takes jobs in."""

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.dry_run import try_out
from gangline.api.http import fields_of, read_body, read_json, reply, request_id
from gangline.api.routes.jobs import find_job, rows_of
from gangline.api.routing import route
from gangline.core.sharing.tree import admit
from gangline.core.state import State
from gangline.formats import fields as f
from gangline.formats.documents import parse_documents
from gangline.formats.jobs import read_jobs
from gangline.model.access import Clearance
from gangline.model.jobs import After, JobSpec
from gangline.model.requests import SubmitJob
from gangline.wire.topics import Topic


@route("POST", "/v1/jobs", Clearance.USER)
async def submit(backend: Backend, request: Request) -> Response:
    with fields_of(dict(request.query_params)) as query:
        dry_run, with_notes = (query.take(key, f.flag, False) for key in ("dry_run", "notes"))
    if "yaml" in request.headers.get("content-type", ""):
        documents = parse_documents(await read_body(request), "request")
    else:
        documents = [await read_json(request)]
    specs, notes = read_jobs(documents, "request", "")
    plain = all(
        spec.queue == "default" and not (spec.after or spec.priority_class) for spec in specs
    )
    if dry_run or backend.policy.queues or not plain:
        await backend.catch_up()  # what it names may have been added or changed a moment ago
    caller, key = caller_of(request), request_id(request)
    caller.must_use_queues(backend.policy, (spec.queue for spec in specs))
    requests = [
        (state, SubmitJob(f"{key}/{n}", caller.user, spec))
        for n, (state, spec) in enumerate(_admitted(backend, caller.user, specs))
    ]
    rows: object
    if dry_run:
        rows = try_out(requests)
    else:
        answers = await backend.ask(Topic.JOBS, requests)
        rows = rows_of([find_job(backend, each.job or "") for each in answers])
    response = reply(
        {"jobs": rows, "notes": notes} if with_notes else rows, 200 if dry_run else 201
    )
    if notes:
        response.headers["Gangline-Notes"] = str(len(notes))
    return response


def _admitted(backend: Backend, user: str, specs: list[JobSpec]) -> list[tuple[State, JobSpec]]:
    """Checked now and not by the core alone, so that a file is queued whole or not at all."""
    states, admitted, problems = backend.views.states, [], []
    earlier: dict[str, State] = {}
    for spec in specs:
        found = admit(backend.policy, spec)[1]
        if (pool := backend.policy.pool_of(spec.queue) or 0) >= len(states):
            found.append(f"queue: no queue is named {spec.queue}")
        else:
            if spec.after:
                after = [
                    _awaited(backend, user, each, states[pool], earlier, found)
                    for each in spec.after
                ]
                spec = replace(spec, after=after)
            admitted.append((states[pool], spec))
            earlier[spec.name] = states[pool]
        problems += [f"job {spec.name}: {each}" for each in found]
    f.refuse_any(problems)
    return admitted


def _awaited(
    backend: Backend,
    user: str,
    after: After,
    state: State,
    earlier: dict[str, State],
    problems: list[str],
) -> After:
    """A job that comes earlier in the same request has no id yet, so the core finds it by name."""
    if (home := earlier.get(after.job)) is None:
        if not (found := backend.views.find_jobs(after.job, user, others=False)):
            problems.append(
                f"after: {user} has no job named {after.job}, nor does one come earlier in the file"
            )
            return after
        home, job = found[-1]
        if job.ended is not None:
            return After(job.id, after.when, job.outcome)
        after = After(job.id, after.when)
    if home is not state:
        problems.append(f"after: job {after.job} is in another pool")
    return after
