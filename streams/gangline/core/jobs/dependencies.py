"""Jobs that wait for others to end. They are in no queue meanwhile, so they hold no capacity."""

from msgspec.structs import replace

from gangline.core.jobs.lifecycle import end_job
from gangline.core.records import Job
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import limits
from gangline.model.events import DependencyMet
from gangline.model.jobs import JOB_ID, After, Cause, JobSpec, Outcome, When


def resolve(state: State, user: str, spec: JobSpec) -> tuple[JobSpec, list[str]]:
    """The spec with an id in every `after`, and an outcome in those that have one."""
    found, problems = [], []
    for after in spec.after:
        if after.outcome is not None:
            found.append(after)
        elif ending := state.endings.get(after.job):
            found.append(replace(after, outcome=ending.outcome))
        elif awaited := _find(state, user, after.job):
            found.append(After(awaited, after.when))
        else:
            problems.append(
                f"after: no job {after.job[: limits.NAME_LENGTH]} is active in its pool"
            )
    return replace(spec, after=found), problems


def _find(state: State, user: str, name: str) -> str | None:
    if JOB_ID.fullmatch(name):
        return name if name in state.jobs else None
    named = reversed(state.relations.named.get(name, {}))
    return next((each for each in named if state.jobs[each].user == user), None)


def heed_ending(turn: Turn, job: Job, awaited: str, outcome: Outcome) -> None:
    if job.outcome is not None:
        return
    wishes = [after.when for after in job.spec.after if after.job == awaited]
    if unmet := [when for when in wishes if not when.is_met_by(outcome)]:
        ended = f"was {outcome}" if outcome in (Outcome.CANCELLED, Outcome.REJECTED) else outcome
        reason = f"it waited for job {awaited} {_WISHES[unmet[0]]}, and that {ended}"
        end_job(turn, job, Outcome.CANCELLED, Cause.CANCELLED, reason)
    elif awaited in job.awaits:
        turn.emit(DependencyMet(job.id, awaited))
        turn.jobs[job.id] = None


def waiting_text(state: State, job: Job) -> str:
    after = next(each for each in job.spec.after if each.job in job.awaits)
    more = f", and for {len(job.awaits) - 1:,} more" if len(job.awaits) > 1 else ""
    name = state.jobs[after.job].spec.name
    return f"waiting for job {after.job} ({name}) {_WISHES[after.when]}{more}"


_WISHES = {When.SUCCESS: "to succeed", When.FAILURE: "to fail", When.ANY: "to end"}
