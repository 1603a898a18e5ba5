"""What people ask of jobs. Each function returns its refusal, if there is one."""

from msgspec.structs import replace

from gangline.core.jobs.arrays import members_of_array
from gangline.core.jobs.dependencies import heed_ending, resolve
from gangline.core.jobs.lifecycle import ask_to_leave, end_job
from gangline.core.records import Job
from gangline.core.reservations.fence import overrun
from gangline.core.reservations.requests import join
from gangline.core.sharing.tree import admit
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model import limits
from gangline.model import requests as r
from gangline.model.jobs import Cause, JobSpec, Outcome, job_id
from gangline.model.policy import Policy
from gangline.model.units import format_span
from gangline.model.validation import spec_problems


def submit(turn: Turn, request: r.SubmitJob) -> tuple[str, str | None]:
    """Also returns the job's id."""
    state, spec = turn.state, request.spec
    job = job_id(state.pool.number, state.pool.submissions + 1)
    problems = [str(problem) for problem in spec_problems(spec)]
    if not problems:
        spec, problems = join(state, spec, request.user)
    if not problems:
        spec, problems = admit(state.pool.policy, spec)
    if spec.after and not problems:
        spec, problems = resolve(state, request.user, spec)
    if problems:
        reason = _joined(problems)
        turn.emit(e.JobRejected(job, request.user, spec.name[: limits.NAME_LENGTH], reason))
        return job, reason
    turn.emit(e.JobSubmitted(job, request.user, spec))
    turn.jobs[job] = None
    for after in spec.after:
        if after.outcome is not None:
            heed_ending(turn, state.jobs[job], after.job, after.outcome)
    return job, None


def carry_out(turn: Turn, request: r.CancelJob | r.UpdateJob | r.RequeueJob) -> str | None:
    if (job := turn.state.jobs.get(request.job)) is None:
        return f"job {request.job} has ended or never existed"
    if isinstance(request, r.CancelJob):
        for each in [job, *members_of_array(turn.state, job)]:
            if each.outcome is None:
                reason = f"cancelled by {request.user}"
                end_job(turn, each, Outcome.CANCELLED, Cause.CANCELLED, reason)
        return None
    if job.outcome is not None:
        return f"job {job.id} is ending"
    if isinstance(request, r.RequeueJob):
        return _requeue(turn, job, request.user)
    if not (refusal := _update(turn, job, request)):
        # A member that cannot take the change, being too far along, goes on as it was.
        for member in members_of_array(turn.state, job):
            if member.outcome is None:
                _update(turn, member, request)
    return refusal


def _requeue(turn: Turn, job: Job, user: str) -> str | None:
    attempt = job.open_attempt
    if job.tally:
        if not job.tally.failed:
            return f"no member of job {job.id} has failed"
        turn.emit(e.FailuresRequeued(job.id))
    elif attempt and attempt.cause is None:
        ask_to_leave(turn, job, Cause.REQUEUED, f"requeued by {user}")
    elif job.not_before is not None:
        turn.emit(e.JobRequeued(job.id, job.retries_used, None))
    else:
        return f"job {job.id} is {'stopping' if attempt else 'waiting'} already"
    turn.jobs[job.id] = None
    return None


def _update(turn: Turn, job: Job, request: r.UpdateJob) -> str | None:
    keys = ("time_limit_ms", "priority", "queue")
    changes = {key: value for key in keys if (value := getattr(request, key)) is not None}
    spec = job.spec
    if changes:
        spec, problems = _changed(turn, job, replace(spec, priority_class=None, **changes))
        if problems:
            return _joined(problems)
    held = spec.held if request.held is None else request.held
    turn.emit(e.JobUpdated(job.id, spec.time_limit_ms, spec.priority, spec.queue, held))
    if job.claim and changes.keys() - {"time_limit_ms"}:
        turn.emit(e.NodesClaimed(job.id, [], []))
    turn.jobs[job.id], turn.reordered = None, True
    return None


def _changed(turn: Turn, job: Job, spec: JobSpec) -> tuple[JobSpec, list[str]]:
    pool, attempt = turn.state.pool, job.open_attempt
    if problems := [str(problem) for problem in spec_problems(spec)]:
        return spec, problems
    spec, problems = _readmit(pool.policy, job.spec, spec)
    if spec.queue != job.spec.queue and not problems:
        if pool.policy.pool_of(spec.queue) != pool.number:
            problems.append(f"queue: {spec.queue} is in another pool")
        if turn.state.gangs[job.id].ranks:
            problems.append("queue: the job is running; hold and requeue it first")
    if (limit := spec.time_limit_ms) == job.spec.time_limit_ms:
        return spec, problems
    if attempt and limit and limit <= (age := turn.now - attempt.start):
        problems.append(f"time_limit: the job has already run for {format_span(age / 1000)}")
    elif turn.state.reservations and (in_the_way := overrun(turn.state, job, spec)):
        problems.append(f"time_limit: it would run into a reservation on {in_the_way}")
    return spec, problems


def _readmit(policy: Policy, old: JobSpec, new: JobSpec) -> tuple[JobSpec, list[str]]:
    """A queue that has the job already judges only what changes, and adds no defaults."""
    admitted, problems = admit(policy, new)
    if admitted.queue != old.queue:
        return admitted, problems
    changed = {
        "priority": new.priority != old.priority,
        "time_limit": new.time_limit_ms != old.time_limit_ms,
    }
    objections = [each for each in problems if changed.get(each.partition(":")[0])]
    return replace(new, queue=old.queue), objections


def _joined(problems: list[str]) -> str:
    return "; ".join(problems)[: 4 * limits.TEXT_LENGTH]
