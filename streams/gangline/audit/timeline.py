"""The cluster as it was at a given time."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from gangline.audit.source import Step
from gangline.core.node_rows import NodeRow, node_row
from gangline.core.records import Pool
from gangline.core.reservations.rows import ReservationRow, reservation_row
from gangline.core.rows import JobRow, job_rows
from gangline.core.state import Changes, State
from gangline.model.base import Refused
from gangline.model.units import parse_duration


def parse_moment(text: str, first: int) -> int:
    """`first` is the time of the journal's first step."""
    text, now = text.strip(), round(1000 * datetime.now().timestamp())
    try:
        if text.lower() == "now":
            return now
        if text.lower().endswith(" ago"):
            return now - parse_duration(text[:-4])
        if re.fullmatch(r"\d{1,12}(\.\d*)?", text):
            return round(1000 * float(text))
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return round(1000 * datetime.fromisoformat(text).timestamp())
        if ":" not in text:
            return first + parse_duration(text)
    except (ValueError, OverflowError):
        pass
    raise Refused(
        f"--at: {text!r} is not a time; write 2027-01-31T18:00, '2h ago', now, seconds as --json"
        " shows them, or a time from the journal's start such as 90m"
    )


def fold(
    steps: Iterable[Step], moment: str | None, *, keep_finished: bool = False
) -> tuple[int, list[State]]:
    """The time that `moment` means, and each pool as it was then. None is the journal's end."""
    states: dict[int, State] = {}
    at, end = None, 0
    for step in steps:
        if at is None and moment is not None:
            at = parse_moment(moment, step.time)
        end = max(end, step.time)
        if at is None or step.time <= at:
            if step.pool not in states:
                states[step.pool] = State(Pool(step.pool))
                states[step.pool].changes = Changes() if keep_finished else None
            step.apply(states[step.pool])
    if at is None:
        at = end if moment is None else parse_moment(moment, 0)
    return at, list(states.values())


def state_at(steps: Iterable[Step], moment: str) -> dict[str, Any]:
    at, states = fold(steps, moment, keep_finished=True)
    jobs: list[JobRow] = []
    nodes: list[NodeRow] = []
    reservations: list[ReservationRow] = []
    for state in states:
        reservations += [reservation_row(state, each, at) for each in state.reservations.values()]
        jobs += map(job_rows(state), state.changes.jobs.values() if state.changes else ())
        nodes += [node_row(state, node) for node in state.nodes.values()]
    return {"at": at / 1000, "jobs": jobs, "nodes": nodes, "reservations": reservations}
