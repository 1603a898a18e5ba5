"""An array holds nothing itself. It submits its members, a few ahead of those that have started."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from gangline.core.records import Job, Tally
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model import limits
from gangline.model.jobs import Array, Outcome, job_id


def member_name(array: str, index: int) -> str:
    suffix = f"_{index}"
    return array[: limits.NAME_LENGTH - len(suffix)] + suffix


def members_of_array(state: State, array: Job) -> list[Job]:
    return [state.jobs[each] for each in state.relations.members.get(array.id, ())]


def submit_members(turn: Turn) -> bool:
    """Say whether there were any."""
    state = turn.state
    arrays = sorted(map(state.jobs.__getitem__, state.expanding), key=lambda job: job.serial)
    for job in arrays:
        assert job.tally and job.spec.array
        alike = replace(job.spec, array=None, after=[])
        for index in list(islice(_unsubmitted(job.spec.array, job.tally), job.room_for_members)):
            member = job_id(state.pool.number, state.pool.submissions + 1)
            spec = replace(alike, name=member_name(alike.name, index))
            turn.emit(e.JobSubmitted(member, job.user, spec, e.Membership(job.id, index)))
            turn.jobs[member] = None
    return bool(arrays)


def ending_of(tally: Tally) -> tuple[Outcome, str | None] | None:
    """Once every member has ended."""
    if tally.live or tally.unsubmitted:
        return None
    if tally.failed:
        return Outcome.FAILED, f"{len(tally.failed):,} of its {tally.size:,} members failed"
    if tally.cancelled:
        return (
            Outcome.CANCELLED,
            f"{tally.cancelled:,} of its {tally.size:,} members were cancelled",
        )
    return Outcome.SUCCEEDED, None


def _unsubmitted(array: Array, tally: Tally) -> Iterator[int]:
    yield from reversed(tally.again)
    skip = tally.submitted
    for indexes in array.indexes:
        yield from indexes.numbers[skip:]
        skip = max(skip - len(indexes.numbers), 0)
