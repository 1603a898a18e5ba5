"""The rules for a reservation, whichever way it arrives."""

from collections.abc import Iterator

from msgspec.structs import replace

from gangline.model import limits
from gangline.model import reservations as r
from gangline.model.node_ranges import MOST_NODES
from gangline.model.shapes import HOST, WHOLE
from gangline.model.units import format_duration
from gangline.model.validation.problems import (
    Problem,
    duration_problems,
    name_problems,
    outside,
    size_problems,
    text_problems,
)
from gangline.model.validation.shapes import rule_bytes, shape_problems
from gangline.model.wording import format_instant

_YEAR_3000 = 32_503_680_000_000


def reservation_problems(spec: r.ReservationSpec) -> list[Problem]:
    problems = [
        *name_problems("name", spec.name),
        *name_problems("queue", spec.queue),
        *outside("priority", spec.priority, -limits.PRIORITY, limits.PRIORITY),
        *text_problems("note", spec.note),
        *_size_problems(spec),
    ]
    for index, stage in enumerate(spec.stages[: r.MOST_STAGES]):
        prefix = f"stages[{index}]." if len(spec.stages) > 1 else ""
        found = _stage_problems(stage, is_maintenance=bool(spec.maintenance))
        problems += [Problem(prefix + field, cause) for field, cause in found]
    return problems or [*_window_problems(spec), *size_problems(spec, "the reservation")]


def lateness(spec: r.ReservationSpec, now: int) -> Iterator[Problem]:
    """What is wrong only because of when it is asked for."""
    if spec.deadline <= now and not spec.period_ms:
        yield Problem("deadline", f"{format_instant(spec.deadline)} has passed")
    if spec.deadline > now + limits.DURATION_MS:
        yield Problem("deadline", f"is more than {format_duration(limits.DURATION_MS)} away")


def _size_problems(spec: r.ReservationSpec) -> Iterator[Problem]:
    most = 1 if spec.maintenance else r.MOST_STAGES
    if not 1 <= len(spec.stages) <= most:
        yield Problem("stages", f"there must be from 1 to {most}")
    if sum(map(rule_bytes, spec.stages)) > limits.RULE_BYTES:
        yield Problem("stages", f"the rules exceed the limit of {limits.RULE_BYTES // 1024} KiB")
    if len(spec.note) > limits.TEXT_LENGTH:
        yield Problem("note", f"is longer than {limits.TEXT_LENGTH:,} characters")
    if len(spec.users) > r.MOST_USERS:
        yield Problem("users", f"names more than {r.MOST_USERS:,}")
    if not all(0 < len(user) <= limits.NAME_LENGTH for user in spec.users):
        yield Problem("users", f"each has 1 to {limits.NAME_LENGTH} characters")
    yield from text_problems("users", "".join(spec.users))
    if len(spec.maintenance) > MOST_NODES or sum(map(len, spec.maintenance)) > limits.RULE_BYTES:
        yield Problem("maintenance", "names too many nodes for one window")
    yield from text_problems("maintenance", "".join(spec.maintenance))


def _stage_problems(stage: r.Stage, *, is_maintenance: bool) -> Iterator[tuple[str, str]]:
    yield from duration_problems("for", stage.duration_ms, 1)
    if is_maintenance:
        if stage != r.Stage(stage.duration_ms):
            yield "maintenance", "takes whole nodes, so it has no size"
        return
    yield from outside("replicas", stage.replicas, 1, r.MOST_REPLICAS)
    if stage.gang is not None and (stage.gang < 1 or stage.replicas % stage.gang):
        yield "gang", f"must divide the {stage.replicas:,} replicas"
    if stage.is_total:
        yield from outside("devices", stage.devices, 1, r.MOST_REPLICAS)
        if stage.replicas != 1:
            yield "replicas", "cannot go with a total of devices"
    if stage.share != WHOLE or stage.npu_cores:
        yield "devices", "only whole devices can be booked; the jobs may then share them"
    elif not stage.each:
        yield "devices", "give devices, cpu, memory or resources"
    else:
        yield from shape_problems(replace(stage, devices=1) if stage.is_total else stage)
    for key in ("prefer", "avoid", "exclusive", "ports"):
        if getattr(stage.rules, key):
            yield key, "cannot be booked; give it to the jobs"
    if stage.rules.max_per.keys() - {HOST}:
        yield "max_per", f"can be booked only for {HOST}"


def _window_problems(spec: r.ReservationSpec) -> Iterator[Problem]:
    window, period = spec.deadline - spec.arrival, spec.period_ms
    needed = r.span_of(spec.interpreter, [stage.duration_ms for stage in spec.stages])
    if spec.arrival < 0:
        yield Problem("from", "is before 1970")
    elif spec.deadline > _YEAR_3000:
        yield Problem("deadline", "is too far away")
    elif window <= 0:
        yield Problem("deadline", "must be later than the earliest start")
    elif window < needed:
        times = f"{format_duration(window)}, and it needs {format_duration(needed)}"
        yield Problem("deadline", f"leaves {times}")
    elif period and (period < r.SHORTEST_PERIOD_MS or r.WEEK % period):
        yield Problem("every", "must be a minute or more and divide a week, as 6h, 1d and 1w do")
    elif 0 < period < window:
        yield Problem("every", f"is shorter than its window of {format_duration(window)}")
