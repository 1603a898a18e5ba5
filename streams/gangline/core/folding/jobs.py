"""Events about a job as a whole."""

from msgspec.structs import replace

from gangline.core.folding.attempts import dequeue, release, release_ended
from gangline.core.folding.rules import rule
from gangline.core.jobs.gang import Gang
from gangline.core.placement.stranding import learn
from gangline.core.records import Ending, Job, Tally
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.jobs import JobSpec, Outcome

RUNS_REMEMBERED = 8192


def _admit(state: State, job: Job) -> Job:
    job.serial = state.pool.submissions = state.pool.submissions + 1
    state.jobs[job.id], state.gangs[job.id] = job, Gang()
    state.relations.add(job)
    return state.edit_job(job.id)


def _enqueue(state: State, job: Job) -> None:
    job.gated = job.is_kept_back
    job.queued = not job.gated
    if job.queued:
        state.unsorted_waiting.add(job, state.gangs[job.id])
    else:
        state.index_job(job)


def _open_gate(state: State, job: Job) -> None:
    if job.gated:
        _enqueue(state, job)
    state.index_job(job)


@rule
def _job_submitted(state: State, event: e.JobSubmitted) -> None:
    spec = event.spec
    job = Job(event.job, 0, event.user, spec, state.pool.time, membership=event.membership)
    if spec.after:
        job.awaits = list({each.job: None for each in spec.after if each.outcome is None})
    if spec.array:
        job.tally = Tally(spec.array.size)
    else:
        job.in_turn = spec.scaling is None
        state.pool.mix = learn(state.pool.arrivals, spec) or state.pool.mix
    _enqueue(state, _admit(state, job))
    if event.membership:
        array = state.edit_job(event.membership.array)
        tally = array.tally
        assert tally
        if tally.again:
            tally.again.pop()
        else:
            tally.submitted += 1
        tally.live, tally.unstarted = tally.live + 1, tally.unstarted + 1
        state.index_job(array)


@rule
def _job_rejected(state: State, event: e.JobRejected) -> None:
    job = _admit(state, Job(event.job, 0, event.user, JobSpec(event.name, []), state.pool.time))
    job.queued, job.outcome, job.reason = False, Outcome.REJECTED, event.reason
    _job_ended(state, e.JobEnded(event.job))


@rule
def _job_updated(state: State, event: e.JobUpdated) -> None:
    job = state.edit_job(event.job)
    state.unsorted_waiting.discard(job)
    if held := dict(state.usage.jobs.get(job.id, {})):
        state.usage.count(job, held, -1, holds_any=False)
    job.spec = replace(
        job.spec,
        time_limit_ms=event.time_limit_ms,
        priority=event.priority,
        priority_class=job.spec.priority_class if event.priority == job.spec.priority else None,
        queue=event.queue,
        held=event.held,
    )
    if held:
        state.usage.count(job, held, 1, holds_any=True)
    if job.queued:
        _enqueue(state, job)
    else:
        _open_gate(state, job)


@rule
def _dependency_met(state: State, event: e.DependencyMet) -> None:
    job = state.edit_job(event.job)
    job.awaits.remove(event.awaited)
    state.relations.stop_waiting(job, event.awaited)
    _open_gate(state, job)


@rule
def _turn_came(state: State, event: e.TurnCame) -> None:
    job = state.edit_job(event.job)
    job.in_turn = True
    _open_gate(state, job)


@rule
def _failures_requeued(state: State, event: e.FailuresRequeued) -> None:
    job = state.edit_job(event.job)
    assert job.tally
    job.tally.again, job.tally.failed = sorted(job.tally.again + job.tally.failed)[::-1], []
    state.index_job(job)


@rule
def _spares_changed(state: State, event: e.SparesChanged) -> None:
    state.edit_job(event.job).spares = event.nodes


@rule
def _retry_refunded(state: State, event: e.RetryRefunded) -> None:
    state.edit_job(event.job).retries_used -= 1


@rule
def _job_requeued(state: State, event: e.JobRequeued) -> None:
    job = state.edit_job(event.job)
    dequeue(state, job)
    release_ended(state, job)
    job.retries_used, job.not_before = event.retries_used, event.not_before
    if event.not_before is None:
        _enqueue(state, job)


@rule
def _job_ending(state: State, event: e.JobEnding) -> None:
    job = state.edit_job(event.job)
    dequeue(state, job)
    job.outcome, job.reason, job.claim = event.outcome, event.reason, None
    state.index_job(job)
    if event.outcome is Outcome.SUCCEEDED:
        state.pool.last_success = state.pool.time


@rule
def _job_ended(state: State, event: e.JobEnded) -> None:
    job, pool = state.edit_job(event.job), state.pool
    assert job.outcome
    job.ended = pool.time
    state.index_job(job)
    release(state, job, list(state.gangs[job.id].ranks.values()))
    if job.attempts:
        pool.runs += 1
        pool.run_ms += sum((each.end or each.start) - each.start for each in job.attempts)
        if pool.runs == RUNS_REMEMBERED:
            pool.runs, pool.run_ms = pool.runs // 2, pool.run_ms // 2
    if job.membership:
        _count_ending(state, job, job.membership)
    state.relations.remove(job)
    state.endings[job.id] = Ending(pool.time, job.outcome)
    if state.changes:
        state.changes.endings.add(job.id)
    del state.gangs[job.id]
    del state.jobs[event.job]


def _count_ending(state: State, member: Job, membership: e.Membership) -> None:
    array = state.edit_job(membership.array)
    tally = array.tally
    assert tally
    tally.live -= 1
    tally.unstarted -= not member.attempts
    if member.outcome is Outcome.SUCCEEDED:
        tally.succeeded += 1
    elif member.outcome is Outcome.CANCELLED:
        tally.cancelled += 1
    else:
        tally.failed.append(membership.index)
    state.index_job(array)
