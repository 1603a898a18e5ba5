"""The route that takes jobs in."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.contract import (
    AnyOf,
    Contract,
    Key,
    ref,
    shaped,
)
from gangline.api.dry_run import Trial, try_out
from gangline.api.fairness import read_aside, room_for
from gangline.api.http import Failure, fields_of, json_in, read_body, reply, request_id
from gangline.api.routes.jobs import find_job, rows_of
from gangline.api.routing import route
from gangline.core.reservations.requests import join
from gangline.core.rows import JobRow
from gangline.core.sharing.tree import admit
from gangline.core.state import State
from gangline.formats import fields as f
from gangline.formats.documents import parse_documents
from gangline.formats.jobs import Jobs, read_jobs
from gangline.model.access import Clearance
from gangline.model.jobs import After, JobSpec
from gangline.model.requests import SubmitJob
from gangline.wire.topics import Topic

_FOREIGN = {
    "type": "object",
    "description": "A Kubernetes manifest (docs/manifests.md) or a Hippo request (docs/hippo.md).",
}
_ONE = {"anyOf": [ref("Job"), _FOREIGN]}


class Submitted(Struct):
    """`notes` name what the jobs ask for and will not get."""

    jobs: list[Any]
    notes: list[str]


_SUBMIT = Contract(
    "Submit jobs",
    AnyOf(list[JobRow], list[Trial], Submitted),
    {
        "dry_run": Key(bool, "Queue nothing, and answer 200 with what would happen."),
        "notes": Key(bool, "Answer with the rows as `jobs`, and with `notes`."),
    },
    shaped({"anyOf": [ref("Job"), _FOREIGN, {"type": "array", "items": _ONE}]}),
    statuses=(200, 201),
    headers={"Gangline-Notes": "How many notes there are, if any."},
    refusals=(409,),
    takes_yaml=True,
    repeatable=True,
)


@route("POST", "/v1/jobs", Clearance.USER, _SUBMIT)
async def submit(backend: Backend, request: Request) -> Response:
    """All are queued, or none."""
    dry_run = with_notes = False
    if request.scope["query_string"]:
        with fields_of(dict(request.query_params)) as query:
            dry_run, with_notes = (query.take(key, f.flag, False) for key in ("dry_run", "notes"))
    caller, key, body = caller_of(request), request_id(request), await read_body(request)
    is_yaml = "yaml" in request.headers.get("content-type", "")
    specs, notes = await read_aside(caller.user, len(body), lambda: _read(body, is_yaml))
    plain = all(
        spec.queue == "default" and not (spec.after or spec.priority_class or spec.reservation)
        for spec in specs
    )
    if dry_run or backend.policy.queues or not plain:
        await backend.catch_up()  # what it names may have been added or changed a moment ago
    caller.must_use_queues(backend.policy, (spec.queue for spec in specs))
    requests = [
        (state, SubmitJob(f"{key}/{n}", caller.user, spec))
        for n, (state, spec) in enumerate(_admitted(backend, caller.user, specs))
    ]
    rows: list[Any]
    if dry_run:
        rows = await try_out(requests)
    else:
        with room_for(caller.user, requests, backend.views.states):
            answers = await backend.ask(Topic.JOBS, requests)
        if crashes := [each.refusal or "" for each in answers if each.job is None]:
            raise Failure(500, *crashes[: f.MOST_PROBLEMS])
        rows = rows_of([find_job(backend, each.job or "") for each in answers])
    response = reply(Submitted(rows, notes) if with_notes else rows, 200 if dry_run else 201)
    if notes:
        response.headers["Gangline-Notes"] = str(len(notes))
    return response


def _read(body: bytes, is_yaml: bool) -> Jobs:
    documents = parse_documents(body, "request") if is_yaml else [json_in(body)]
    return read_jobs(documents, "request", "")


def _admitted(backend: Backend, user: str, specs: list[JobSpec]) -> list[tuple[State, JobSpec]]:
    """Checked now and not by the core alone, so that a file is queued whole or not at all."""
    states, admitted, problems = backend.views.states, [], []
    earlier: dict[str, State] = {}
    for spec in specs:
        if (pool := backend.policy.pool_of(spec.queue) or 0) >= len(states):
            found = [f"queue: no queue is named {spec.queue}"]
        else:
            joined, found = join(states[pool], spec, user)
            found = found or admit(backend.policy, joined)[1]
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
