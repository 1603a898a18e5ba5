"""One step: take inputs at a time, and decide.

Every input is absorbed before any job's fate is judged, so that a fault which arrives together
with the exits it caused is seen as their cause, whatever their order.
"""

from collections.abc import Iterable

from gangline.core.evolve import begin_step
from gangline.core.health.repairs import tend_nodes
from gangline.core.health.reports import absorb_report
from gangline.core.health.risk import isolate
from gangline.core.health.service import pass_drain_deadline
from gangline.core.health.silence import judge_silences, note_gap
from gangline.core.jobs.arrays import submit_members
from gangline.core.jobs.dependencies import heed_ending
from gangline.core.jobs.lifecycle import settle
from gangline.core.jobs.scaling import call_turns
from gangline.core.records import Job
from gangline.core.requests import answer
from gangline.core.reservations.review import close_ended, review, set_next_review
from gangline.core.schedule import schedule
from gangline.core.state import State
from gangline.core.timers import JOB
from gangline.core.turn import Turn
from gangline.model.events import Event, InputIgnored, RequestAnswered, RetryRefunded
from gangline.model.jobs import Cause
from gangline.model.journal import Garbage, Input, Takeover
from gangline.model.nodes import MonitorGap, NodeReport


def step(state: State, now: int, inputs: Iterable[Input]) -> list[Event]:
    """Return the events, which have been applied to `state` already.

    A step that returns none is no step: it leaves the state as it was and is not journalled.
    """
    pool = state.pool
    number, before = pool.step, pool.time
    begin_step(state, number + 1, max(now, before))
    # From here on only this step's events make the index stale, as in a state just restored.
    state.capacity.refresh()
    turn = Turn(state)
    if state.reservations:
        close_ended(turn)
    for message in inputs:
        if isinstance(message, NodeReport):
            absorb_report(turn, message)
        elif isinstance(message, MonitorGap):
            note_gap(turn, "monitor", message.start, message.end)
        elif isinstance(message, Takeover):
            if number:
                note_gap(turn, "decider", before, turn.now)
        elif isinstance(message, Garbage):
            turn.emit(InputIgnored(message.reason))
            if message.request and message.request not in state.answers:
                turn.emit(RequestAnswered(message.request, None, message.reason))
        else:
            answer(turn, message)
    if turn.silences:
        judge_silences(turn)
    for _, kind, name in state.timers.due(turn.now):
        if kind == JOB:
            turn.jobs[name] = None
        else:
            pass_drain_deadline(turn, state.nodes[name])
            turn.nodes[name] = None
    if turn.nodes or state.held_back:
        tend_nodes(turn)
    _settle_jobs(turn)
    reviewed = bool(state.reservations) and review(turn)
    _let_in(turn)
    schedule(turn)
    while _let_in(turn):
        schedule(turn)
    if reviewed or state.reservations:
        set_next_review(turn, reviewed=reviewed)
    if not turn.events:
        pool.step, pool.time = number, before
    return turn.events


def _settle_jobs(turn: Turn) -> None:
    jobs = turn.state.jobs
    for job_id in list(turn.jobs):
        settle(turn, jobs[job_id])
    while turn.guilty:
        node = turn.guilty.pop()
        for job in [jobs[each] for each in node.accusers if each in jobs]:
            if job.retries_used and any(
                each.culprit == node.name and each.cause is Cause.ERROR for each in job.attempts
            ):
                turn.emit(RetryRefunded(job.id))
        isolate(turn, node, "jobs that failed there succeeded elsewhere")
        for job_id in [each for each in turn.jobs if each in jobs]:
            settle(turn, jobs[job_id])
    while turn.ended:
        _pass_on_ending(turn, turn.ended.pop())


def _pass_on_ending(turn: Turn, ended: Job) -> None:
    assert ended.outcome
    jobs = turn.state.jobs
    for job in [jobs[each] for each in turn.state.relations.dependents.get(ended.id, ())]:
        heed_ending(turn, job, ended.id, ended.outcome)
        settle(turn, job)
    if ended.membership and (array := jobs.get(ended.membership.array)):
        settle(turn, array)


def _let_in(turn: Turn) -> bool:
    """Queue the jobs that only waited for others of their kind to start. Say if there were any."""
    state = turn.state
    members = bool(state.expanding) and submit_members(turn)
    return (bool(state.out_of_turn and turn.events) and call_turns(turn)) or members
