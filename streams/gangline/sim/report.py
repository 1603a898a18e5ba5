"""One self-contained HTML page of plots and tables, with no script and nothing fetched."""

import math
from bisect import bisect_right
from collections.abc import Callable
from html import escape
from itertools import pairwise

from gangline.model.units import format_span
from gangline.sim.accounts import Point
from gangline.sim.figures import Table, headline_table, wait_table
from gangline.sim.outcome import Outcome, first_waits

Line = list[tuple[float, float]]
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 880, 250, 56, 24, 12, 28
BINS = 200
COLOURS = 6

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5d6877; --rule: #dde1e7; --page: #fff }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9ee; --faint: #9aa4b2; --rule: #333b47; --page: #14181f }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--page);
  max-width: 900px; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.05rem; margin: 2rem 0 .4rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .9rem; text-align: right; border-bottom: 1px solid var(--rule) }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
svg { width: 100% } svg text { fill: var(--faint); font-size: 12px }
svg line { stroke: var(--rule) } polyline { fill: none; stroke: currentColor; stroke-width: 1.8 }
.key { margin-right: 1.2rem; font-weight: 600 } li { color: var(--faint) }
.c0 { color: #2b7bd6 } .c1 { color: #e07b1a } .c2 { color: #1a9e77 }
.c3 { color: #c74a8b } .c4 { color: #8a6bd1 } .c5 { color: #9a8a22 }
"""


def report_page(title: str, outcomes: list[Outcome]) -> str:
    key = "".join(
        f'<span class="key c{n % COLOURS}">&#9644; {escape(each.label)}</span>'
        for n, each in enumerate(outcomes)
    )
    allocation = [_course(each.course, lambda a, b: _rate(a, b, 1, 2)) for each in outcomes]
    waiting = [_course(each.course, lambda a, b: _rate(a, b, 3, 0)) for each in outcomes]
    sections = {
        "Summary": _table(headline_table(outcomes)),
        "Share of the cluster allocated": key
        + _plot(allocation, _time_ticks(allocation), 1, "{:.0%}"),
        "Jobs waiting": key + _plot(waiting, _time_ticks(waiting), _top(waiting), "{:g}"),
        "Share of jobs that started within a wait of": key + _wait_plot(outcomes),
        "By size": _table(wait_table(outcomes, "by_size", "devices")),
        "By queue": _table(wait_table(outcomes, "by_queue", "queue")),
    }
    remarks = [*outcomes[0].notes, *(each.what for one in outcomes for each in one.violations)]
    if remarks:
        sections["Notes"] = (
            f"<ul>{''.join(f'<li>{escape(each)}</li>' for each in remarks[:100])}</ul>"
        )
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items())
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n"
        f"<h1>{escape(title)}</h1>\n{body}\n</html>\n"
    )


def _table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    return f"<table>{row('th', table[0])}{''.join(row('td', cells) for cells in table[1])}</table>"


def _rate(before: Point, after: Point, part: int, whole: int) -> float:
    return (after[part] - before[part]) / ((after[whole] - before[whole]) or 1)


def _course(points: list[Point], value: Callable[[Point, Point], float]) -> Line:
    """A step line of the means between points, of which a long run keeps only some."""
    spacing = points[-1].time / BINS if len(points) > BINS else 0
    kept = points[:1]
    for point in points[1:]:
        if point.time - kept[-1].time >= spacing or point is points[-1]:
            kept.append(point)
    return [(edge.time / 1000, value(a, b)) for a, b in pairwise(kept) for edge in (a, b)]


def _top(lines: list[Line]) -> float:
    most = max((y for line in lines for _, y in line), default=0) or 1
    step = 10.0 ** math.floor(math.log10(most / 4))
    return 4 * step * next(size for size in (1, 2, 2.5, 5, 10) if 4 * step * size >= most)


def _time_ticks(lines: list[Line]) -> list[tuple[float, str]]:
    end = max((x for line in lines for x, _ in line), default=0) or 1
    return [(end * n / 6, format_span(end * n / 6)) for n in range(7)]


def _wait_plot(outcomes: list[Outcome]) -> str:
    marks = {
        "0": 0,
        "10s": 10,
        "1m": 60,
        "10m": 600,
        "1h": 3600,
        "6h": 21_600,
        "1d": 86_400,
        "1w": 604_800,
    }
    runs = [first_waits(outcome.jobs) for outcome in outcomes]
    end = math.log1p(max(604_800, *(waits[-1] if waits else 0 for waits in runs)))
    places = [end * n / BINS for n in range(BINS + 1)]
    lines = [
        [(x, bisect_right(waits, math.expm1(x) + 1e-6) / len(waits)) for x in places]
        if waits
        else []
        for waits in runs
    ]
    ticks = [(math.log1p(seconds), label) for label, seconds in marks.items()]
    return _plot(lines, [*ticks, (end, "")], 1, "{:.0%}")


def _plot(lines: list[Line], ticks: list[tuple[float, str]], top: float, label: str) -> str:
    def across(x: float) -> str:
        return f"{LEFT + (WIDTH - LEFT - RIGHT) * x / ticks[-1][0]:.1f}"

    def up(y: float) -> str:
        return f"{HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * min(y / top, 1):.1f}"

    parts = []
    for y in (top * n / 4 for n in range(5)):
        parts.append(f'<line x1="{LEFT}" x2="{WIDTH - RIGHT}" y1="{up(y)}" y2="{up(y)}"/>')
        parts.append(
            f'<text x="{LEFT - 8}" y="{up(y)}" dy="4" text-anchor="end">{label.format(y)}</text>'
        )
    for x, text in ticks:
        parts.append(f'<text x="{across(x)}" y="{HEIGHT - 8}" text-anchor="middle">{text}</text>')
    for number, line in enumerate(lines):
        points = " ".join(f"{across(x)},{up(y)}" for x, y in line)
        parts.append(f'<polyline class="c{number % COLOURS}" points="{points}"/>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">{"".join(parts)}</svg>'
