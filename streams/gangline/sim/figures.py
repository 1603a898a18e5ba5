"""The figures of one or more outcomes as tables of text, for the terminal and the report alike."""

from collections.abc import Callable
from typing import Any

from gangline.model.units import format_duration, format_span
from gangline.sim.outcome import Outcome

Table = tuple[list[str], list[list[str]]]


def _percent(share: float) -> str:
    return f"{100 * share:.2f}%"


def _count(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 or number == int(number) else f"{number:.2f}"


_LINES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("allocation", "allocation", _percent),
    ("goodput", "goodput", _percent),
    ("mean job goodput", "mean_job_goodput", _percent),
    ("device hours lost", "device_hours_lost", _count),
    ("mean wait", "mean_wait_s", format_span),
    ("99th percentile wait", "p99_wait_s", format_span),
    ("the same, for 32 devices or more", "p99_big_wait_s", format_span),
    ("mean completion time", "mean_completion_s", format_span),
    ("duration", "duration_s", format_span),
    ("violations", "violations", _count),
]


def headline_table(outcomes: list[Outcome]) -> Table:
    summaries = [outcome.summary for outcome in outcomes]
    rows = [
        [title, *(show(each[key]) if key in each else "" for each in summaries)]
        for title, key, show in _LINES
        if key in summaries[0]
    ]
    if summaries[0]["resource"] != "devices":
        rows[0][0] = f"allocation of {summaries[0]['resource']}"
    for group, title in [
        ("states", "jobs {}"),
        ("restarts", "restarts for {}"),
        ("reservations", "reservations {}"),
    ]:
        for name in sorted({name for each in summaries for name in each.get(group, ())}):
            rows.append(
                [
                    title.format(name),
                    *(_count(each.get(group, {}).get(name, 0)) for each in summaries),
                ]
            )
    return ["", *(outcome.label for outcome in outcomes)], rows


def reservation_table(outcome: Outcome) -> Table:
    def time(seconds: float | None) -> str:
        return "" if seconds is None else format_duration(max(round(1000 * seconds), 0))

    return ["RESERVATION", "STATE", "DEVICES", "FROM", "TO", "REASON"], [
        [
            row.name,
            row.state,
            str(row.total_devices or ""),
            time(row.start),
            time(row.end),
            row.reason or "",
        ]
        for row in outcome.reservations
    ]


def wait_table(outcomes: list[Outcome], group: str, title: str) -> Table:
    """`group` is `by_size` or `by_queue`."""
    compared = len(outcomes) > 1
    rows = [
        [name, *([outcome.label] if compared else []), _count(waits["jobs"])]
        + [format_span(waits[key]) for key in ("mean_wait_s", "p99_wait_s", "mean_completion_s")]
        for name in {name: None for outcome in outcomes for name in outcome.summary[group]}
        for outcome in outcomes
        if (waits := outcome.summary[group].get(name))
    ]
    return [
        title,
        *(["run"] if compared else []),
        "jobs",
        "mean wait",
        "p99 wait",
        "completion",
    ], rows
