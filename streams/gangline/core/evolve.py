"""Apply events to the state. Nothing here decides, so any release can fold any journal."""

from collections.abc import Callable
from typing import Any, TypeVar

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
    Answer,
    Attempt,
    Claim,
    Fault,
    Gap,
    Job,
    Node,
    Replica,
)
from gangline.core.sharing.usage import amounts_held
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.jobs import JobSpec, Outcome, launch_id
from gangline.model.units import HOUR

ANSWER_MEMORY_MS = HOUR
GAPS_KEPT = 8
RUNS_REMEMBERED = 8192

_Kind = TypeVar("_Kind", bound=e.Event)
_Rule = Callable[[State, _Kind], None]
_RULES: dict[type, _Rule[Any]] = {}


def begin_step(state: State, number: int, time: int) -> None:
    state.pool.step, state.pool.time = number, time
    answers = state.answers
    while answers and answers[oldest := next(iter(answers))].time <= time - ANSWER_MEMORY_MS:
        del answers[oldest]
        if state.changes:
            state.changes.answers.add(oldest)


def evolve(state: State, event: e.Event) -> None:
    _RULES[type(event)](state, event)


def _rule(apply: _Rule[_Kind]) -> _Rule[_Kind]:
    _RULES[apply.__annotations__["event"]] = apply
    return apply


def _admit(state: State, job_id: str, user: str, spec: JobSpec) -> Job:
    state.pool.submissions += 1
    state.jobs[job_id] = Job(job_id, state.pool.submissions, user, spec, state.pool.time)
    state.gangs[job_id] = Gang()
    return state.edit_job(job_id)


def _dequeue(state: State, job: Job) -> None:
    job.queued, job.not_before, job.claim = False, None, None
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


@_rule
def _job_submitted(state: State, event: e.JobSubmitted) -> None:
    state.waiting.add(_admit(state, event.job, event.user, event.spec), state.gangs[event.job])
    state.pool.mix = learn(state.pool.arrivals, event.spec) or state.pool.mix


@_rule
def _job_rejected(state: State, event: e.JobRejected) -> None:
    job = _admit(state, event.job, event.user, JobSpec(event.name, []))
    job.queued, job.outcome, job.reason = False, Outcome.REJECTED, event.reason
    _job_ended(state, e.JobEnded(event.job))


@_rule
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


@_rule
def _nodes_claimed(state: State, event: e.NodesClaimed) -> None:
    job = state.edit_job(event.job)
    state.waiting.discard(job)
    job.claim = Claim(event.nodes, event.victims, event.amounts) if event.nodes else None
    state.waiting.add(job, state.gangs[job.id])


@_rule
def _wake_up_set(state: State, event: e.WakeUpSet) -> None:
    state.pool.wake_at = event.at


@_rule
def _gang_published(state: State, event: e.GangPublished) -> None:
    state.edit_job(event.job).attempts[-1].gang_offset = event.offset


@_rule
def _attempt_blamed(state: State, event: e.AttemptBlamed) -> None:
    attempt = state.edit_job(event.job).attempts[-1]
    attempt.cause, attempt.detail = event.cause, event.detail


@_rule
def _stop_ordered(state: State, event: e.StopOrdered) -> None:
    job, gang = state.edit_job(event.job), state.gangs[event.job]
    _dequeue(state, job)
    for rank in gang.ranks if event.ranks is None else event.ranks:
        if (replica := gang.ranks[rank]).phase < STOPPING:
            gang.move(replica, STOPPING)
            state.edit_node(replica.node)
        elif replica.phase is DONE:
            gang.move(replica, ENDED)
            state.edit_node(replica.node)


@_rule
def _blame_window_opened(state: State, event: e.BlameWindowOpened) -> None:
    attempt = state.edit_job(event.job).attempts[-1]
    attempt.stopped_at, attempt.blame_until = state.pool.time, event.until


@_rule
def _attempt_ended(state: State, event: e.AttemptEnded) -> None:
    attempt = state.edit_job(event.job).attempts[-1]
    attempt.cause = event.cause
    attempt.end = state.pool.time if attempt.stopped_at is None else attempt.stopped_at
    _release_ended(state, state.jobs[event.job])


@_rule
def _attempt_reopened(state: State, event: e.AttemptReopened) -> None:
    job = state.edit_job(event.job)
    _dequeue(state, job)
    attempt = job.attempts[-1]
    attempt.end = attempt.stopped_at = attempt.blame_until = None


@_rule
def _job_requeued(state: State, event: e.JobRequeued) -> None:
    job, gang = state.edit_job(event.job), state.gangs[event.job]
    _dequeue(state, job)
    _release_ended(state, job)
    job.retries_used, job.not_before = event.retries_used, event.not_before
    if event.not_before is None:
        job.queued = True
        state.waiting.add(job, gang)


@_rule
def _job_ending(state: State, event: e.JobEnding) -> None:
    job = state.edit_job(event.job)
    _dequeue(state, job)
    job.outcome, job.reason = event.outcome, event.reason


@_rule
def _job_ended(state: State, event: e.JobEnded) -> None:
    job, pool = state.edit_job(event.job), state.pool
    job.ended = pool.time
    _release(state, job, list(state.gangs[job.id].ranks.values()))
    if job.attempts:
        pool.runs += 1
        pool.run_ms += sum((each.end or each.start) - each.start for each in job.attempts)
        if pool.runs == RUNS_REMEMBERED:
            pool.runs, pool.run_ms = pool.runs // 2, pool.run_ms // 2
    del state.gangs[job.id]
    del state.jobs[event.job]


@_rule
def _node_registered(state: State, event: e.NodeRegistered) -> None:
    if event.node not in state.nodes:
        state.nodes[event.node] = Node(event.node, event.boot_id, event.registration)
        state.by_presence[e.Presence.ALIVE].add(event.node)
    node = state.edit_condition(event.node)
    node.boot_id, node.registration = event.boot_id, event.registration


@_rule
def _node_heard(state: State, event: e.NodeHeard) -> None:
    state.edit_node(event.node).version = (event.epoch, event.counter)


@_rule
def _presence_changed(state: State, event: e.PresenceChanged) -> None:
    node = state.edit_condition(event.node)
    state.by_presence[node.presence].remove(node.name)
    state.by_presence[event.presence].add(node.name)
    node.presence = event.presence


@_rule
def _health_changed(state: State, event: e.HealthChanged) -> None:
    state.edit_condition(event.node).unhealthy = event.unhealthy


@_rule
def _service_changed(state: State, event: e.ServiceChanged) -> None:
    node = state.edit_condition(event.node)
    node.service, node.reason, node.evict_at = event.service, event.reason, event.evict_at
    state.timers.stale_nodes.add(node.name)


@_rule
def _fault_changed(state: State, event: e.FaultChanged) -> None:
    state.edit_condition(event.node).faults[event.tally.key] = Fault(event.tally, event.fatal)


@_rule
def _fault_forgotten(state: State, event: e.FaultForgotten) -> None:
    del state.edit_condition(event.node).faults[event.key]


@_rule
def _replicas_seen(state: State, event: e.ReplicasSeen) -> None:
    held = state.edit_node(event.node).replicas
    for launch in event.launches:
        replica = held[launch]
        replica.seen = True
        if replica.phase < RUNNING:
            state.gangs[replica.job].move(replica, RUNNING if event.running else STARTING)
            _note_if_running(state, replica.job)


@_rule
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


@_rule
def _replicas_abandoned(state: State, event: e.ReplicasAbandoned) -> None:
    held = state.edit_node(event.node).replicas
    for launch in event.launches:
        replica = held[launch]
        _disown(state, state.jobs[replica.job], [replica])
        state.timers.stale_jobs.add(replica.job)
        replica.phase = ABANDONED


@_rule
def _stray_found(state: State, event: e.StrayFound) -> None:
    stray = Replica(event.launch, event.node, "", 0, 0, event.devices, 0, 0, 0)
    stray.phase, stray.seen = ABANDONED, True
    state.edit_use(event.node).replicas[event.launch] = stray


@_rule
def _exits_acknowledged(state: State, event: e.ExitsAcknowledged) -> None:
    state.edit_node(event.node).acknowledged = event.launches


@_rule
def _resync_ordered(state: State, event: e.ResyncOrdered) -> None:
    node = state.edit_node(event.node)
    node.resynced = (event.session, event.last_command)
    # A node that is ahead of us would take our next commands for repeats.
    node.sequence = max(node.sequence, event.last_command)
    for replica in node.replicas.values():
        if not replica.seen:
            replica.sequence = node.sequence + 1


@_rule
def _reset_ordered(state: State, event: e.ResetOrdered) -> None:
    """The device is already out of service, and stays so until its faults are cleared."""


@_rule
def _shut_down_ordered(state: State, event: e.ShutDownOrdered) -> None:
    state.edit_node(event.node).shut_down_session = event.session


@_rule
def _request_answered(state: State, event: e.RequestAnswered) -> None:
    state.answers[event.request] = Answer(state.pool.time, event.job, event.refusal)
    if state.changes:
        state.changes.answers.add(event.request)


@_rule
def _input_ignored(state: State, event: e.InputIgnored) -> None:
    """It is journalled only so that the input is never read again."""


@_rule
def _policy_changed(state: State, event: e.PolicyChanged) -> None:
    state.pool.policy = event.policy
    state.index_for_policy()
    state.timers.stale_jobs.update(state.jobs)


@_rule
def _outage_changed(state: State, event: e.OutageChanged) -> None:
    if event.suspected:
        state.pool.outage_since = event.as_of
    else:
        state.pool.outage_since, state.pool.outage_ended = None, event.as_of


@_rule
def _gap_noticed(state: State, event: e.GapNoticed) -> None:
    state.pool.gaps = [*state.pool.gaps, Gap(event.part, event.start, event.end)][-GAPS_KEPT:]


@_rule
def _commands_issued(state: State, event: e.CommandsIssued) -> None:
    for name in event.nodes:
        state.edit_node(name).sequence += 1
