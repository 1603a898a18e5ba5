"""Events about attempts and their replicas."""

from gangline.core.folding.rules import rule
from gangline.core.placement.ports import all_listen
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
from gangline.model.jobs import launch_id


def dequeue(state: State, job: Job) -> None:
    job.queued, job.gated, job.not_before = False, False, None
    state.unsorted_waiting.discard(job)


def _disown(state: State, job: Job, replicas: list[Replica]) -> None:
    state.edit_job(job.id)
    gang = state.gangs[job.id]
    for replica in replicas:
        gang.remove(replica)
    state.usage.change(job, amounts_held(replicas), -1, holds_any=bool(gang.ranks))


def release(state: State, job: Job, replicas: list[Replica]) -> None:
    if replicas:
        _disown(state, job, replicas)
    for replica in replicas:
        if replica.listens:
            state.ports.count(replica, -1)
        del state.edit_use(replica.node).replicas[replica.launch]


def release_ended(state: State, job: Job) -> None:
    ranks = state.gangs[job.id].ranks
    release(state, job, [replica for replica in ranks.values() if replica.phase is ENDED])


def _note_if_running(state: State, job_id: str) -> None:
    state.timers.stale_jobs.add(job_id)
    attempt = state.jobs[job_id].attempts[-1]
    if attempt.running_at is None and attempt.cause is None and not state.gangs[job_id].unstarted:
        state.edit_job(job_id)
        attempt.running_at = state.pool.time


@rule
def _gang_placed(state: State, event: e.GangPlaced) -> None:
    job, gang = state.edit_job(event.job), state.gangs[event.job]
    dequeue(state, job)
    job_id, number, ranks = job.id, len(job.attempts), gang.ranks
    placed, era = [], state.pool.era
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
            launch = launch_id(job_id, number, rank, era)
            replica = Replica(
                launch, name, job_id, rank, role, devices[first : first + each], *rest
            )
            ranks[rank] = node.replicas[launch] = replica
            placed.append(replica)
            first += each
    gang.count[SENT] += len(placed)
    leader = [] if ranks[0].listens else [ranks[0]]
    for replica in placed if all_listen(job.spec.framework) else leader:
        replica.listens = (state.nodes[replica.node].registration.address, event.port, event.ports)
        state.ports.count(replica, 1)
    if job.membership and not job.attempts:
        array = state.edit_job(job.membership.array)
        assert array.tally
        array.tally.unstarted -= 1
        state.index_job(array)
    state.usage.change(job, amounts_held(placed), 1, holds_any=True)
    job.attempts.append(Attempt(state.pool.time, event.port, len(ranks), event.allotments, era=era))
    job.claim = None
    state.index_job(job)


@rule
def _nodes_claimed(state: State, event: e.NodesClaimed) -> None:
    job = state.edit_job(event.job)
    state.unsorted_waiting.discard(job)
    job.claim = Claim(event.nodes, event.victims, event.amounts) if event.nodes else None
    state.index_job(job)
    if job.queued:
        state.unsorted_waiting.add(job, state.gangs[job.id])


@rule
def _attempt_paused(state: State, event: e.AttemptPaused) -> None:
    state.edit_job(event.job).attempts[-1].pause = (event.node, event.until)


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
    attempt.failure = event.failure or attempt.failure


@rule
def _stop_ordered(state: State, event: e.StopOrdered) -> None:
    job, gang = state.edit_job(event.job), state.gangs[event.job]
    dequeue(state, job)
    job.attempts[-1].warned = event.warn
    job.attempts[-1].gone_by = state.pool.time + (
        job.spec.stop_ms if event.warn else job.spec.grace_ms
    )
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
    release_ended(state, state.jobs[event.job])


@rule
def _attempt_reopened(state: State, event: e.AttemptReopened) -> None:
    job = state.edit_job(event.job)
    dequeue(state, job)
    attempt = job.attempts[-1]
    attempt.end = attempt.stopped_at = attempt.blame_until = attempt.pause = None
    attempt.failure = None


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
        state.ports.count(replica, -1)
        del state.edit_use(event.node).replicas[event.launch]
        return
    if event.exit_code and replica.phase is STOPPING:
        attempt = state.jobs[replica.job].attempts[-1]
        if attempt.warned and not attempt.unclean:
            state.edit_job(replica.job)
            attempt.unclean = True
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
