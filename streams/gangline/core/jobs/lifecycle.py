"""From a placed gang to the job's end: blame, stop, wait, then retry or finish."""

from gangline.core.health.blame import excuse, note_success
from gangline.core.records import DONE, STARTING, STOPPING, Attempt, Job, Replica
from gangline.core.timers import replacement_deadline, survivors_deadline
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model.jobs import Cause, Outcome, Restart
from gangline.model.levels import NEEDS_A_PERSON
from gangline.model.units import format_duration

# Causes that explain an error exit, and so replace a provisional blame on the job.
_EXCUSES = (Cause.FAULT, Cause.NODE_LOST, Cause.RESIZED)


def interrupt(turn: Turn, replica: Replica, cause: Cause, detail: str) -> None:
    """Something befell one replica, which may have ended or been abandoned in this same step."""
    job, gang = turn.state.jobs[replica.job], turn.state.gangs[replica.job]
    turn.jobs[job.id] = None
    blame = e.AttemptBlamed(job.id, cause, detail, replica.node if cause is Cause.ERROR else None)
    if attempt := job.open_attempt:
        if attempt.cause is None or (attempt.cause is Cause.ERROR and cause in _EXCUSES):
            turn.emit(blame)
    elif job.outcome is None:
        # A survivor was hit between attempts. Its trouble is judged like any other.
        turn.emit(e.AttemptReopened(job.id))
        turn.emit(blame)
    if job.spec.restart is Restart.GANG:
        if gang.wanted or gang.count[DONE]:
            turn.emit(e.StopOrdered(job.id, None))
    elif replica.phase < STOPPING:
        turn.emit(e.StopOrdered(job.id, [replica.rank]))


def preempt(turn: Turn, job: Job, by: Job, *, reclaimed: bool, lent: bool) -> None:
    spec = by.spec
    why = (
        f"within the guarantee of queue {spec.queue}"
        if reclaimed
        else f"of priority {spec.priority}"
    )
    why = "recovering from a fault" if lent else why
    turn.emit(
        e.AttemptBlamed(
            job.id, Cause.PREEMPTED, f"preempted by job {by.id} ({spec.name}), which is {why}"
        )
    )
    turn.emit(e.StopOrdered(job.id, None))


def end_job(turn: Turn, job: Job, outcome: Outcome, cause: Cause, reason: str) -> None:
    turn.jobs[job.id] = None
    turn.emit(e.JobEnding(job.id, outcome, reason))
    if (attempt := job.open_attempt) and attempt.cause is None:
        turn.emit(e.AttemptBlamed(job.id, cause, reason))
    if turn.state.gangs[job.id].wanted:
        turn.emit(e.StopOrdered(job.id, None))


def settle(turn: Turn, job: Job) -> None:
    """Take the job as far as it can go now."""
    gang = turn.state.gangs[job.id]
    if (attempt := job.open_attempt) and attempt.cause is None:
        _watch(turn, job, attempt)
    elif not attempt and (deadline := survivors_deadline(job, gang)) and deadline <= turn.now:
        _end_for_time(turn, job)
    elif (
        not attempt
        and (deadline := replacement_deadline(job, gang, turn.state.pool))
        and deadline <= turn.now
    ):
        turn.emit(e.StopOrdered(job.id, None))
    if gang.stopping:
        return
    if attempt := job.open_attempt:
        if (
            attempt.cause is None
            or _blame_may_change(turn, job, attempt)
            or _is_paused(turn, job, attempt)
        ):
            return
        if (
            attempt.cause is Cause.ERROR
            and job.outcome is None
            and (why := excuse(turn, job, attempt))
        ):
            turn.emit(e.AttemptBlamed(job.id, Cause.FAULT, why, attempt.culprit))
        turn.emit(
            e.AttemptEnded(job.id, attempt.cause, attempt.pause[0] if attempt.pause else None)
        )
        if job.outcome is None:
            _retry_or_fail(turn, job, attempt)
    elif job.outcome is None and not job.queued and (job.not_before or 0) <= turn.now:
        turn.emit(e.JobRequeued(job.id, job.retries_used, None))
    if job.outcome is not None and not gang.stopping:
        turn.emit(e.JobEnded(job.id))


def _watch(turn: Turn, job: Job, attempt: Attempt) -> None:
    """End an undisturbed attempt that has finished its work or run out of time."""
    gang, age = turn.state.gangs[job.id], turn.now - attempt.start
    limit, timeout = job.spec.time_limit_ms, turn.state.pool.policy.start_timeout_ms
    if not gang.wanted:
        turn.guilty += note_success(turn, job)
        turn.emit(e.AttemptEnded(job.id, Cause.FINISHED))
        turn.emit(e.JobEnding(job.id, Outcome.SUCCEEDED, None))
    elif limit is not None and age >= limit:
        _end_for_time(turn, job)
    elif gang.count[STARTING] and age >= timeout:
        for replica in gang.in_order():
            if replica.phase is STARTING:
                late = f"did not start within {format_duration(timeout)}"
                interrupt(turn, replica, Cause.ERROR, f"{describe(replica)} {late}")


def _end_for_time(turn: Turn, job: Job) -> None:
    reason = f"reached its time limit of {format_duration(job.spec.time_limit_ms or 0)}"
    end_job(turn, job, Outcome.FAILED, Cause.TIME_LIMIT, reason)


def _is_paused(turn: Turn, job: Job, attempt: Attempt) -> bool:
    if attempt.pause is None or job.outcome is not None or turn.now >= attempt.pause[1]:
        return False
    node = turn.state.nodes[attempt.pause[0]]
    own = {
        device for each in node.replicas.values() if each.job == job.id for device in each.devices
    }
    faults = [
        each for each in node.faults.values() if each.blocks and each.tally.device in (None, *own)
    ]
    hopeless = node.presence is not e.Presence.ALIVE or node.held_back_since is not None
    if hopeless or any(NEEDS_A_PERSON & set(each.verdict.levels) for each in faults):
        return False
    # A neighbour of a faulty device also sits out the delay between two tries.
    return bool(faults or node.repair or node.tend_at is not None)


def _blame_may_change(turn: Turn, job: Job, attempt: Attempt) -> bool:
    if attempt.cause is not Cause.ERROR or job.outcome is not None:
        return False
    if attempt.blame_until is None:
        turn.emit(e.BlameWindowOpened(job.id, turn.now + turn.state.pool.policy.blame_window_ms))
    return turn.now < (attempt.blame_until or 0)


def _retry_or_fail(turn: Turn, job: Job, attempt: Attempt) -> None:
    retries = job.retries_used
    if attempt.cause is not Cause.ERROR:
        # Free, but a node that drops every launch must not make the pool spin.
        strikes = _false_starts(job) - 1
    elif retries < job.spec.retries:
        strikes = retries = retries + 1
    else:
        end_job(turn, job, Outcome.FAILED, Cause.ERROR, attempt.detail or "failed")
        return
    policy = turn.state.pool.policy
    delay = (
        min(policy.backoff_ms << min(strikes - 1, 40), policy.max_backoff_ms) if strikes > 0 else 0
    )
    ready = (attempt.end or 0) + delay
    turn.emit(e.JobRequeued(job.id, retries, ready if ready > turn.now else None))


def _false_starts(job: Job) -> int:
    """How many attempts in a row, up to the latest, lost a replica before the gang ran."""
    count = 0
    for attempt in reversed(job.attempts):
        if attempt.running_at is not None or attempt.cause is not Cause.NODE_LOST:
            break
        count += 1
    return count


def describe(replica: Replica) -> str:
    return f"replica {replica.rank} on {replica.node}"
