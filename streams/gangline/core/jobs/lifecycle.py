"""From a placed gang to the job's end: blame, stop, wait, then retry or finish."""

from gangline.core.health.blame import excuse, note_success
from gangline.core.jobs.arrays import ending_of
from gangline.core.records import DONE, STARTING, STOPPING, Attempt, Job, Replica, Tally
from gangline.core.timers import final_deadline, replacement_deadline, survivors_deadline
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model.jobs import Cause, JobSpec, OnTimeLimit, Outcome, Restart
from gangline.model.levels import NEEDS_A_PERSON
from gangline.model.units import format_duration, plural

# Causes that explain an error exit, and so replace a provisional blame on the job.
_EXCUSES = (Cause.FAULT, Cause.NODE_LOST, Cause.RESIZED)


def interrupt(
    turn: Turn, replica: Replica, cause: Cause, detail: str, failure: e.Failure | None = None
) -> None:
    """Something befell one replica, which may have ended or been abandoned in this same step."""
    job, gang = turn.state.jobs[replica.job], turn.state.gangs[replica.job]
    turn.jobs[job.id] = None
    culprit = replica.node if cause is Cause.ERROR else None
    blame = e.AttemptBlamed(job.id, cause, detail, culprit, failure)
    if attempt := job.open_attempt:
        # Hardware also excuses a job that was on its way to a clean exit before its time limit.
        provisional = attempt.cause is Cause.ERROR or (
            attempt.cause is Cause.TIME_LIMIT and job.outcome is None
        )
        if attempt.cause is None or (provisional and cause in _EXCUSES):
            turn.emit(blame)
    elif job.outcome is None:
        # A survivor was hit between attempts. Its trouble is judged like any other.
        turn.emit(e.AttemptReopened(job.id))
        turn.emit(blame)
    warn = cause is Cause.DRAINED and job.spec.warning_ms > 0
    if job.spec.restart is Restart.GANG:
        if gang.wanted or gang.count[DONE]:
            turn.emit(e.StopOrdered(job.id, None, warn))
    elif replica.phase < STOPPING or replica.phase is DONE:
        turn.emit(e.StopOrdered(job.id, [replica.rank], warn))


def ask_to_leave(turn: Turn, job: Job, cause: Cause, detail: str) -> None:
    """Stop a healthy gang, with the warning that it asked for."""
    turn.emit(e.AttemptBlamed(job.id, cause, detail))
    turn.emit(e.StopOrdered(job.id, None, job.spec.warning_ms > 0))


def preempt(turn: Turn, job: Job, by: Job, *, reclaimed: bool, lent: bool) -> None:
    spec = by.spec
    why = (
        f"within the guarantee of queue {spec.queue}"
        if reclaimed
        else f"of priority {spec.priority}"
    )
    why = "recovering from a fault" if lent else why
    ask_to_leave(
        turn, job, Cause.PREEMPTED, f"preempted by job {by.id} ({spec.name}), which is {why}"
    )


def evict(turn: Turn, job: Job, detail: str) -> None:
    """Make it give up all that it holds, whether it runs, is paused or waits for a replacement."""
    attempt, warn = job.open_attempt, job.spec.warning_ms > 0
    if attempt and attempt.cause is None:
        ask_to_leave(turn, job, Cause.PREEMPTED, detail)
        return
    if attempt and attempt.pause and attempt.pause[1] > turn.now:
        turn.emit(e.AttemptPaused(job.id, attempt.pause[0], turn.now))
    if turn.state.gangs[job.id].wanted:
        turn.emit(e.StopOrdered(job.id, None, warn))


def end_job(turn: Turn, job: Job, outcome: Outcome, cause: Cause, reason: str) -> None:
    turn.jobs[job.id], gang = None, turn.state.gangs[job.id]
    turn.emit(e.JobEnding(job.id, outcome, None if outcome is Outcome.SUCCEEDED else reason))
    if (attempt := job.open_attempt) and attempt.cause is None:
        turn.emit(e.AttemptBlamed(job.id, cause, reason))
    # A warning is cut short, since no later attempt will want the checkpoint.
    if gang.wanted or (gang.stopping and job.attempts[-1].warned):
        turn.emit(e.StopOrdered(job.id, None))


def settle(turn: Turn, job: Job) -> None:
    """Take the job as far as it can go now."""
    if job.tally:
        _settle_array(turn, job, job.tally)
        return
    gang, spec = turn.state.gangs[job.id], job.spec
    if spec.deadline_ms and (deadline := final_deadline(job)) and deadline <= turn.now:
        reason = f"reached its deadline of {format_duration(spec.deadline_ms)}"
        end_job(turn, job, Outcome.FAILED, Cause.TIME_LIMIT, reason)
    if attempt := job.open_attempt:
        if attempt.cause is None:
            _watch(turn, job, attempt)
    elif gang.wanted:
        _watch_survivors(turn, job)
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
    elif not (job.outcome or job.queued or job.gated) and (job.not_before or 0) <= turn.now:
        turn.emit(e.JobRequeued(job.id, job.retries_used, None))
    if job.gated and job.claim:
        turn.emit(e.NodesClaimed(job.id, [], []))
    if job.gated and job.spares and not gang.wanted:
        turn.emit(e.SparesChanged(job.id, []))
    if job.outcome is not None and not gang.stopping:
        _close(turn, job)


def _settle_array(turn: Turn, job: Job, tally: Tally) -> None:
    if job.outcome is None and (ending := ending_of(tally)):
        turn.emit(e.JobEnding(job.id, *ending))
    if job.outcome is not None and not tally.live:
        _close(turn, job)


def _close(turn: Turn, job: Job) -> None:
    turn.emit(e.JobEnded(job.id))
    turn.ended.append(job)


def _watch(turn: Turn, job: Job, attempt: Attempt) -> None:
    """End an undisturbed attempt that has finished its work or run out of time."""
    gang, age = turn.state.gangs[job.id], turn.now - attempt.start
    limit, timeout = job.spec.time_limit_ms, turn.state.pool.policy.start_timeout_ms
    if not gang.wanted:
        turn.guilty += note_success(turn, job)
        turn.emit(e.AttemptEnded(job.id, Cause.FINISHED))
        turn.emit(e.JobEnding(job.id, Outcome.SUCCEEDED, None))
    elif limit is not None and age >= limit - job.spec.lead_ms:
        if _fails_at_time_limit(job.spec):
            turn.emit(e.JobEnding(job.id, Outcome.FAILED, _time_is_up(job.spec)))
        ask_to_leave(turn, job, Cause.TIME_LIMIT, _time_is_up(job.spec))
    elif gang.count[STARTING] and age >= timeout:
        for replica in gang.in_order():
            if replica.phase is STARTING:
                late = f"did not start within {format_duration(timeout)}"
                interrupt(turn, replica, Cause.ERROR, f"{describe(replica)} {late}")


def _watch_survivors(turn: Turn, job: Job) -> None:
    gang = turn.state.gangs[job.id]
    deadlines = (survivors_deadline(job, gang), replacement_deadline(job, gang, turn.state.pool))
    out_of_time, waited_enough = (each is not None and each <= turn.now for each in deadlines)
    if out_of_time and _fails_at_time_limit(job.spec):
        end_job(turn, job, Outcome.FAILED, Cause.TIME_LIMIT, _time_is_up(job.spec))
    elif out_of_time or waited_enough:
        turn.emit(e.StopOrdered(job.id, None, job.spec.warning_ms > 0))


def _fails_at_time_limit(spec: JobSpec) -> bool:
    """However its replicas take their stop."""
    if spec.on_time_limit is OnTimeLimit.AUTO:
        return not spec.warning_ms
    return spec.on_time_limit is OnTimeLimit.FAIL


def _time_is_up(spec: JobSpec) -> str:
    return f"reached its time limit of {format_duration(spec.time_limit_ms or 0)}"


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
    if reason := _why_not_again(job, attempt):
        end_job(turn, job, Outcome.FAILED, Cause.ERROR, reason)
        return
    retries = job.retries_used
    if attempt.cause is not Cause.ERROR:
        # Free, but a node that drops every launch must not make the pool spin.
        strikes = _false_starts(job) - 1
    else:
        strikes = retries = retries + 1
    policy = turn.state.pool.policy
    delay = (
        min(policy.backoff_ms << min(strikes - 1, 40), policy.max_backoff_ms) if strikes > 0 else 0
    )
    ready = (attempt.end or 0) + delay
    turn.emit(e.JobRequeued(job.id, retries, ready if ready > turn.now else None))


def _why_not_again(job: Job, attempt: Attempt) -> str | None:
    spec, detail = job.spec, attempt.detail or "failed"
    if attempt.cause is Cause.ERROR:
        if job.retries_used >= spec.retries:
            return detail
        if failure := attempt.failure:
            codes = spec.role_of(failure.rank).retry_on
            if codes is not None and failure.exit_code not in codes:
                return f"{detail}, which is not to be retried"
    automatic = attempt.cause is Cause.TIME_LIMIT and spec.on_time_limit is OnTimeLimit.AUTO
    if automatic and attempt.unclean:
        return f"{detail}, and did not exit cleanly when it was warned"
    if spec.max_restarts is not None and len(job.attempts) > spec.max_restarts:
        return f"{detail}; it may restart only {plural(spec.max_restarts, 'time')}"
    return None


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
