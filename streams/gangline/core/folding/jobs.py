"""Events about jobs and their replicas."""

from gangline.core.folding.rules import rule
from gangline.core.jobs.gang import Gang
from gangline.core.placement.stranding import learn
from gangline.core.records import (
    ABANDONED,
    DONE,
    ENDED,
    RUNNING,
    SENT,
    STARTING,
    STOPPING,
    Attempt,
    Claim,
    Job,
    Replica,
)
from gangline.core.sharing.usage import amounts_held
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.jobs import JobSpec, Outcome, launch_id

RUNS_REMEMBERED = 8192


def _admit(state: State, job_id: str, user: str, spec: JobSpec) -> Job:
    state.pool.submissions += 1
    state.jobs[job_id] = Job(job_id, state.pool.submissions, user, spec, state.pool.time)
    state.gangs[job_id] = Gang()
    return state.edit_job(job_id)


def _dequeue(state: State, job: Job) -> None:
    job.queued, job.not_before = False, None
    state.waiting.discard(job)


def _disown(state: State, job: Job, replicas: list[Replica]) -> None:
    gang = state.gangs[job.id]
    for replica in replicas:
        gang.remove(replica)
    state.usage.change(job, amounts_held(replicas), -1, holds_any=bool(gang.ranks))


def _release(state: State, job: Job, replicas: list[Replica]) -> None:
    if replicas:
        _disown(state, job, replicas)
    for replica in replicas:
        del state.edit_use(replica.node).replicas[replica.launch]


def _release_ended(state: State, job: Job) -> None:
    ranks = state.gangs[job.id].ranks
    _release(state, job, [replica for replica in ranks.values() if replica.phase is ENDED])


def _note_if_running(state: State, job_id: str) -> None:
    state.timers.stale_jobs.add(job_id)
    attempt = state.jobs[job_id].attempts[-1]
    if attempt.running_at is None and attempt.cause is None and not state.gangs[job_id].unstarted:
        state.edit_job(job_id)
        attempt.running_at = state.pool.time


@rule
def _job_submitted(state: State, event: e.JobSubmitted) -> None:
    state.waiting.add(_admit(state, event.job, event.user, event.spec), state.gangs[event.job])
    state.pool.mix = learn(state.pool.arrivals, event.spec) or state.pool.mix


@rule
def _job_rejected(state: State, event: e.JobRejected) -> None:
    job = _admit(state, event.job, event.user, JobSpec(event.name, []))
    job.queued, job.outcome, job.reason = False, Outcome.REJECTED, event.reason
    _job_ended(state, e.JobEnded(event.job))


@rule
def _gang_placed(state: State, event: e.GangPlaced) -> None:
    job, gang = state.edit_job(event.job), state.gangs[event.job]
    _dequeue(state, job)
    job_id, number, ranks = job.id, len(job.attempts), gang.ranks
    placed = []
    for allotment in event.allotments:
        node = state.edit_use(name := allotment.node)
        role, share, devices = allotment.role, allotment.share, allotment.devices
        shape = job.spec.roles[role].shape(allotment.shape)
        extras = (shape.resources, shape.rules.locks)
        each, first = len(devices) // len(allotment.ranks), 0
        rest = (
            shape.cpu_milli,
            shape.memory_mib,
            node.sequence + 1,
            allotment.shape,
            share,
            extras if any(extras) else None,
        )
        for rank in allotment.ranks:
            launch = launch_id(job_id, number, rank)
            replica = Replica(
                launch, name, job_id, rank, role, devices[first : first + each], *rest
            )
            ranks[rank] = node.replicas[launch] = replica
            placed.append(replica)
            first += each
    gang.count[SENT] += len(placed)
    state.usage.change(job, amounts_held(placed), 1, holds_any=True)
    job.attempts.append(Attempt(state.pool.time, event.port, len(ranks), event.allotments))
    job.claim = None
    state.index_job(job)


@rule
def _nodes_claimed(state: State, event: e.NodesClaimed) -> None:
    job = state.edit_job(event.job)
    state.waiting.discard(job)
    job.claim = Claim(event.nodes, event.victims, event.amounts) if event.nodes else None
    state.index_job(job)
    if job.queued:
        state.waiting.add(job, state.gangs[job.id])


@rule
def _attempt_paused(state: State, event: e.AttemptPaused) -> None:
    state.edit_job(event.job).attempts[-1].pause = (event.node, event.until)


@rule
def _spares_changed(state: State, event: e.SparesChanged) -> None:
    state.edit_job(event.job).spares = event.nodes


@rule
def _retry_refunded(state: State, event: e.RetryRefunded) -> None:
    state.edit_job(event.job).retries_used -= 1


@rule
def _wake_up_set(state: State, event: e.WakeUpSet) -> None:
    state.pool.wake_at = event.at


@rule
def _gang_published(state: State, event: e.GangPublished) -> None:
    state.edit_job(event.job).attempts[-1].gang_offset = event.offset


@rule
def _attempt_blamed(state: State, event: e.AttemptBlamed) -> None:
    attempt = state.edit_job(event.job).attempts[-1]
    attempt.cause, attempt.detail, attempt.culprit = event.cause, event.detail, event.culprit


@rule
def _stop_ordered(state: State, event: e.StopOrdered) -> None:
    job, gang = state.edit_job(event.job), state.gangs[event.job]
    _dequeue(state, job)
    job.attempts[-1].warned = event.warn
    for rank in gang.ranks if event.ranks is None else event.ranks:
        if (replica := gang.ranks[rank]).phase < STOPPING:
            gang.move(replica, STOPPING)
            state.edit_node(replica.node)
        elif replica.phase is DONE:
            gang.move(replica, ENDED)
            state.edit_node(replica.node)


@rule
def _blame_window_opened(state: State, event: e.BlameWindowOpened) -> None:
    attempt = state.edit_job(event.job).attempts[-1]
    attempt.stopped_at, attempt.blame_until = state.pool.time, event.until


@rule
def _attempt_ended(state: State, event: e.AttemptEnded) -> None:
    attempt = state.edit_job(event.job).attempts[-1]
    attempt.cause = event.cause
    if attempt.culprit and attempt.culprit not in (job := state.jobs[event.job]).failed_on:
        job.failed_on.append(attempt.culprit)
    waited = attempt.stopped_at is not None and not attempt.pause
    attempt.end = attempt.stopped_at if waited else state.pool.time
    _release_ended(state, state.jobs[event.job])


@rule
def _attempt_reopened(state: State, event: e.AttemptReopened) -> None:
    job = state.edit_job(event.job)
    _dequeue(state, job)
    attempt = job.attempts[-1]
    attempt.end = attempt.stopped_at = attempt.blame_until = attempt.pause = None


@rule
def _job_requeued(state: State, event: e.JobRequeued) -> None:
    job, gang = state.edit_job(event.job), state.gangs[event.job]
    _dequeue(state, job)
    _release_ended(state, job)
    job.retries_used, job.not_before = event.retries_used, event.not_before
    if event.not_before is None:
        job.queued = True
        state.waiting.add(job, gang)


@rule
def _job_ending(state: State, event: e.JobEnding) -> None:
    job = state.edit_job(event.job)
    _dequeue(state, job)
    job.outcome, job.reason, job.claim = event.outcome, event.reason, None
    state.index_job(job)
    if event.outcome is Outcome.SUCCEEDED:
        state.pool.last_success = state.pool.time


@rule
def _job_ended(state: State, event: e.JobEnded) -> None:
    job, pool = state.edit_job(event.job), state.pool
    job.ended = pool.time
    state.index_job(job)
    _release(state, job, list(state.gangs[job.id].ranks.values()))
    if job.attempts:
        pool.runs += 1
        pool.run_ms += sum((each.end or each.start) - each.start for each in job.attempts)
        if pool.runs == RUNS_REMEMBERED:
            pool.runs, pool.run_ms = pool.runs // 2, pool.run_ms // 2
    del state.gangs[job.id]
    del state.jobs[event.job]


@rule
def _replicas_seen(state: State, event: e.ReplicasSeen) -> None:
    held = state.edit_node(event.node).replicas
    for launch in event.launches:
        replica = held[launch]
        replica.seen = True
        if replica.phase < RUNNING:
            state.gangs[replica.job].move(replica, RUNNING if event.running else STARTING)
            _note_if_running(state, replica.job)


@rule
def _replica_ended(state: State, event: e.ReplicaEnded) -> None:
    replica = state.edit_node(event.node).replicas[event.launch]
    if replica.phase is ABANDONED:
        del state.edit_use(event.node).replicas[event.launch]
        return
    done = event.exit_code == 0 and replica.phase < STOPPING
    state.gangs[replica.job].move(replica, DONE if done else ENDED)
    state.timers.stale_jobs.add(replica.job)
    if done:
        _note_if_running(state, replica.job)


@rule
def _replicas_abandoned(state: State, event: e.ReplicasAbandoned) -> None:
    held = state.edit_node(event.node).replicas
    for launch in event.launches:
        replica = held[launch]
        _disown(state, state.jobs[replica.job], [replica])
        state.timers.stale_jobs.add(replica.job)
        replica.phase = ABANDONED


@rule
def _stray_found(state: State, event: e.StrayFound) -> None:
    stray = Replica(event.launch, event.node, "", 0, 0, event.devices, 0, 0, 0)
    stray.phase, stray.seen = ABANDONED, True
    state.edit_use(event.node).replicas[event.launch] = stray
