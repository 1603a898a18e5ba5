"""A reservation, in the simple form of one size and time or in the full form with stages."""

from collections.abc import Callable
from datetime import UTC
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from gangline.formats import fields as f
from gangline.formats.reservations.moments import Clock, Stopwatch, local, parse_zone
from gangline.formats.shapes import shape_document, take_shape
from gangline.formats.values import names, nonzero_duration
from gangline.model import reservations as r
from gangline.model.node_ranges import expand_nodes, fold_nodes
from gangline.model.shapes import Shape
from gangline.model.units import DAY, MINUTE, format_duration, parse_duration, parse_whole
from gangline.model.validation.reservations import reservation_problems

T = TypeVar("T")
# How long after `now`, or after it is asked for with no start at all, it may begin.
SOON_MS, SOMETIME_MS = 10 * MINUTE, 30 * DAY

_NOTHING = r.ReservationSpec("", [r.Stage(0, is_total=True)], 0, 0, planner=r.Planner.GREEDY)
_planner = f.choice({each.value: each for each in r.Planner})
_PERIODS = {"hour": "1h", "hourly": "1h", "day": "1d", "daily": "1d", "week": "1w", "weekly": "1w"}


def take_reservation(
    fields: f.Fields, clock: Clock | Stopwatch, base: r.ReservationSpec | None = None
) -> r.ReservationSpec:
    """For an update, what is left out is as in `base`."""
    before, old = len(fields.problems), base or _NOTHING
    if isinstance(clock, Clock):
        clock = clock._replace(zone=fields.take("time_zone", parse_zone, clock.zone))
    spec = replace(
        old,
        name=fields.take("name", f.word, old.name) if base else fields.need("name", f.word, ""),
        queue=fields.take("queue", f.word, old.queue),
        interpreter=fields.take("interpreter", _interpreter, old.interpreter),
        period_ms=_either(fields, ("every", "recurrence"), _period, old.period_ms),
        priority=fields.take("priority", parse_whole, old.priority),
        late=fields.take("late", f.flag, old.late),
        users=fields.take("users", names, old.users),
        maintenance=fields.take("maintenance", _nodes, old.maintenance),
        note=fields.take("note", f.text, old.note),
    )
    if (listed := fields.take("stages", f.items, None)) is not None:
        stages = [_listed_stage(fields, *each) for each in enumerate(listed[: r.MOST_STAGES + 1])]
        spec = replace(spec, stages=stages, planner=old.planner if base else r.Planner.AUTO)
    elif len(old.stages) == 1:
        spec = replace(spec, stages=[_stage(fields, old.stages[0])])
    spec = replace(spec, planner=fields.take("planner", _planner, spec.planner))
    spec = _with_window(fields, clock, spec, base)
    if len(fields.problems) == before:
        for problem in reservation_problems(spec):
            fields.complain(*problem)
    return spec


def reservation_document(spec: r.ReservationSpec) -> dict[str, Any]:
    """In the full form, with its times in UTC."""
    return {
        "name": spec.name,
        "queue": spec.queue,
        "arrival": local(spec.arrival, UTC).isoformat(),
        "deadline": local(spec.deadline, UTC).isoformat(),
        "interpreter": spec.interpreter.value,
        "stages": [_stage_document(stage) for stage in spec.stages],
        "every": format_duration(spec.period_ms),
        "priority": spec.priority,
        "planner": spec.planner.value,
        "late": spec.late,
        "users": spec.users,
        "maintenance": fold_nodes(spec.maintenance) or None,
        "note": spec.note,
    }


def _stage_document(stage: r.Stage) -> dict[str, Any]:
    counts = {} if stage.is_total else {"replicas": stage.replicas, "gang": stage.gang}
    return {"for": format_duration(stage.duration_ms)} | counts | shape_document(stage, Shape())


def _listed_stage(top: f.Fields, index: int, document: object) -> r.Stage:
    fields = top.within(f"stages[{index}]", document)
    if isinstance(document, dict) and not (fields.has("for") or fields.has("duration")):
        fields.complain("for", "is required")
    stage = _stage(fields, _NOTHING.stages[0])
    fields.finish()
    return stage


def _stage(fields: f.Fields, base: r.Stage) -> r.Stage:
    """With no `replicas`, its devices are the total."""
    replicas = fields.take("replicas", parse_whole, None)
    gang = _either(fields, ("gang", "concurrency"), parse_whole, base.gang)
    shape = take_shape(fields, base)
    return r.Stage(
        _either(fields, ("for", "duration"), nonzero_duration, base.duration_ms),
        base.replicas if replicas is None else replicas,
        gang,
        base.is_total and replicas is None and shape.devices > 0,
        **asdict(shape),
    )


def _with_window(
    fields: f.Fields,
    clock: Clock | Stopwatch,
    spec: r.ReservationSpec,
    base: r.ReservationSpec | None,
) -> r.ReservationSpec:
    given = _either(fields, ("from", "arrival"), lambda text: clock.read(text, clock.now), None)
    arrival = given if given is not None else base.arrival if base else clock.now
    deadline = _either(fields, ("until", "deadline"), lambda text: clock.read(text, arrival), None)
    if base:
        slack = base.deadline - base.arrival - _length(base)
        # A start that is named is meant, and does not inherit the freedom of having named none.
        slack = 0 if given is not None and slack in (SOON_MS, SOMETIME_MS) else slack
    elif given is None and not spec.period_ms:
        slack = SOMETIME_MS
    else:
        slack = SOON_MS if given == clock.now and not spec.period_ms else 0
    if len(spec.stages) == 1:
        stage = spec.stages[0]
        fills_window = base and not slack and stage.duration_ms == base.stages[0].duration_ms
        if deadline is not None and (fills_window or not stage.duration_ms):
            spec = replace(spec, stages=[replace(stage, duration_ms=max(deadline - arrival, 1))])
        elif not stage.duration_ms and not fields.problems:
            fields.complain("for", "is required, unless `until` is given")
    if deadline is None:
        deadline = arrival + _length(spec) + slack
    return replace(spec, arrival=arrival, deadline=deadline)


def _length(spec: r.ReservationSpec) -> int:
    """Of the window that it has unless one is stated."""
    durations = [stage.duration_ms for stage in spec.stages]
    return sum(durations) if spec.interpreter.ordered else max(durations, default=0)


def _either(fields: f.Fields, keys: tuple[str, str], parse: Callable[[object], T], default: T) -> T:
    """The second name is YARN's."""
    if all(map(fields.has, keys)):
        fields.complain(keys[1], f"is the same as {keys[0]}; give only one")
    return fields.take(keys[1], parse, fields.take(keys[0], parse, default))


def _interpreter(value: object) -> r.Interpreter:
    spelled = f.word(value).upper().replace("-", "_").removeprefix("R_")
    if spelled not in r.Interpreter.__members__:
        raise ValueError(f"must be one of: {', '.join(r.Interpreter)}")
    return r.Interpreter[spelled]


def _period(value: object) -> int:
    return parse_duration(_PERIODS.get(f.word(value).lower(), value))


def _nodes(value: object) -> list[str]:
    return sorted(expand_nodes(*f.words(value)))
