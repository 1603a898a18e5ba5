"""The rules for what ties a job to other jobs, and to what the cluster has named."""

from collections.abc import Iterator
from itertools import pairwise

from gangline.model import limits
from gangline.model.jobs import Array, JobSpec, Scaling
from gangline.model.validation.problems import Problem, name_problems, outside

LAST_INDEX = 2**31 - 1
MOST_STAGES = 1000
MOST_GROUPS = 32


def relation_problems(spec: JobSpec) -> Iterator[Problem]:
    if spec.priority_class is not None:
        yield from name_problems("priority_class", spec.priority_class)
    if spec.project:
        yield from name_problems("project", spec.project)
    if spec.reservation is not None:
        yield from name_problems("reservation", spec.reservation)
    if len(spec.after) > limits.DEPENDENCIES:
        yield Problem("after", f"more than the limit of {limits.DEPENDENCIES:,} jobs")
    else:
        for each in spec.after:
            yield from name_problems("after", each.job)
    if spec.array:
        yield from _array_problems(spec.array)
    if spec.scaling:
        yield from _scaling_problems(spec.scaling)


def _array_problems(array: Array) -> Iterator[Problem]:
    if array.max_running is not None:
        yield from outside("max_running", array.max_running, 1, limits.ARRAY_MEMBERS)
    if not 1 <= len(array.indexes) <= limits.ARRAY_RANGES:
        yield Problem("array", f"must have 1 to {limits.ARRAY_RANGES:,} ranges")
    elif not all(0 <= each.first <= each.last <= LAST_INDEX for each in array.indexes) or not all(
        0 < each.step <= LAST_INDEX for each in array.indexes
    ):
        yield Problem("array", f"must count upwards, from 0 to at most {LAST_INDEX:,}")
    elif array.size > limits.ARRAY_MEMBERS:
        yield Problem("array", f"more than the limit of {limits.ARRAY_MEMBERS:,} members")
    elif any(after.first <= before.last for before, after in pairwise(array.indexes)):
        seen: set[int] = set()
        for each in array.indexes:
            if twice := seen.intersection(each.numbers):
                yield Problem("array", f"has the index {min(twice)} twice")
                return
            seen.update(each.numbers)


def _scaling_problems(scaling: Scaling) -> Iterator[Problem]:
    yield from name_problems("scaling.family", scaling.family)
    groups = dict.fromkeys(group for stage in scaling.stages for group in stage)
    if len(scaling.stages) > MOST_STAGES or len(groups) > MOST_GROUPS:
        yield Problem("scaling.stages", f"at most {MOST_STAGES:,} stages of {MOST_GROUPS} groups")
        return
    for group in groups:
        yield from name_problems("scaling.stages", group)
    before: dict[str, int] = {}
    for index, stage in enumerate(scaling.stages):
        for group, count in stage.items():
            yield from outside(f"scaling.stages[{index}].{group}", count, 0, limits.ARRAY_MEMBERS)
        if any(stage.get(group, 0) < count for group, count in before.items()):
            yield Problem(f"scaling.stages[{index}]", "has fewer of a group than the stage before")
        before = stage
    if not before.get(scaling.group):
        yield Problem("scaling.group", "is in none of the stages, so the job could never start")
