"""Jobs of one family join the queue stage by stage, so that their groups grow in proportion."""

from collections import Counter

from gangline.core.jobs.relations import family_of
from gangline.core.records import Job
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model.events import TurnCame


def call_turns(turn: Turn) -> bool:
    """Say whether any job's turn came."""
    state, before = turn.state, len(turn.events)
    for family in sorted({family_of(state.jobs[each]) or "" for each in state.out_of_turn}):
        jobs = _family(state, family)
        started = _groups([job for job in jobs if job.attempts])
        called = _groups([job for job in jobs if job.in_turn])
        for job in jobs:
            assert job.spec.scaling
            group = job.spec.scaling.group
            if job.id in state.out_of_turn and called[group] < _target(job, started).get(group, 0):
                turn.emit(TurnCame(job.id))
                turn.jobs[job.id] = None
                called[group] += 1
    return len(turn.events) > before


def waiting_text(state: State, job: Job) -> str:
    started = _groups([each for each in _family(state, family_of(job) or "") if each.attempts])
    if not (target := _target(job, started)):
        return "its scaling rule has all the jobs that it allows"
    short = [
        f"{started[group]} of {n} in {group}" for group, n in target.items() if started[group] < n
    ]
    return f"its scaling rule first wants other jobs to start: there are {', '.join(short)}"


def _family(state: State, family: str) -> list[Job]:
    jobs = map(state.jobs.__getitem__, state.relations.families[family])
    return [job for job in jobs if job.outcome is None and job.tally is None]


def _groups(jobs: list[Job]) -> Counter[str]:
    return Counter(job.spec.scaling.group for job in jobs if job.spec.scaling)


def _target(job: Job, started: Counter[str]) -> dict[str, int]:
    """The smallest stage that is not yet met."""
    stages = job.spec.scaling.stages if job.spec.scaling else []
    return next((each for each in stages if any(started[g] < n for g, n in each.items())), {})
