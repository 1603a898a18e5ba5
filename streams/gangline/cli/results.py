"""What `simulate` and `audit what-if` share: their options, progress and summary."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gangline.cli.jobs import job_table
from gangline.cli.output import note, plain, table
from gangline.model.base import Refused
from gangline.model.units import format_span

if TYPE_CHECKING:
    from gangline.model.policy import Policy
    from gangline.model.workload import Workload
    from gangline.sim.outcome import Outcome
    from gangline.sim.simulation import Simulation
    from gangline.sim.stage import Costs

Policies = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="A policy file, or `default`. Repeat to compare."),
]
Cluster = Annotated[str | None, typer.Option(metavar="FILE|80x8", help="The nodes.")]
Checkpoint = Annotated[
    str, typer.Option(metavar="TIME", help="Work between checkpoints, unless a job says.")
]
RestartCost = Annotated[
    str, typer.Option(metavar="TIME", help="Time to resume, unless a job says.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")]

JOBS_LISTED, NOTES_LISTED, GROUPS_LISTED = 30, 20, 24
PROGRESS_S = 2.0


def read_duration(flag: str, text: str) -> int:
    from gangline.formats.values import duration

    try:
        return duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from error


def read_costs(checkpoint: str, restart_cost: str) -> "Costs":
    from gangline.sim.stage import Costs

    return Costs(
        read_duration("--checkpoint", checkpoint), read_duration("--restart-cost", restart_cost)
    )


def read_policies(names: list[str] | None) -> list[tuple[str, "Policy | None"]]:
    from gangline.formats.policy import read_policy
    from gangline.model.policy import Policy

    return [
        (Path(name).stem, Policy() if name == "default" else read_policy(Path(name)))
        for name in names or []
    ]


def every_few_seconds(message: Callable[[], str]) -> Callable[[], None]:
    due = time.monotonic() + PROGRESS_S

    def tell() -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + (PROGRESS_S if sys.stderr.isatty() else 5 * PROGRESS_S)
            note(message())

    return tell


def run(simulation: "Simulation", workload: "Workload", label: str) -> "Outcome":
    def message() -> str:
        world = simulation.world
        seen, total = world.state.pool.submissions, len(workload.jobs)
        arrived = f"{seen:,} of {total:,}" if seen <= total else f"{seen:,}"
        clock, active = format_span(world.now / 1000), len(world.state.jobs)
        return f"{clock} simulated; {arrived} jobs in, {active:,} active"

    return simulation.run(label, every_few_seconds(message))


def document(outcomes: list["Outcome"]) -> dict[str, Any]:
    """The first run in full, and the summaries of all if there are several."""
    first = outcomes[0]
    result = {
        "jobs": first.jobs,
        "nodes": first.nodes,
        "queues": first.queues,
        "reservations": first.reservations,
        "summary": first.summary,
        "applications": first.applications,
        "violations": [{"time": each.time / 1000, "what": each.what} for each in first.violations],
        "notes": first.notes,
    }
    compared = [{"policy": each.label, "summary": each.summary} for each in outcomes]
    return result | ({"compared": compared} if len(outcomes) > 1 else {})


def describe(outcomes: list["Outcome"]) -> str:
    import msgspec

    from gangline.sim.figures import headline_table, reservation_table, wait_table

    first, sections = outcomes[0], []
    if len(outcomes) == 1 and 0 < len(first.jobs) <= JOBS_LISTED:
        sections.append(job_table(msgspec.to_builtins(first.jobs), first.summary["duration_s"]))
    if len(outcomes) == 1 and 0 < len(first.reservations) <= JOBS_LISTED:
        sections.append(table(*reservation_table(first)))
    sections.append(table(*headline_table(outcomes)).lstrip("\n"))
    for group, title in [("by_size", "devices"), ("by_queue", "queue")]:
        if 1 < len(first.summary[group]) <= GROUPS_LISTED:
            sections.append(table(*wait_table(outcomes, group, title)))
    notes = [f"note: {each}" for each in first.notes[:NOTES_LISTED]]
    notes += [f"and {len(first.notes) - NOTES_LISTED:,} more notes"] * (
        len(first.notes) > NOTES_LISTED
    )
    return "\n\n".join(filter(None, [*sections, "\n".join(map(plain, notes))]))


def write_report(path: Path, title: str, outcomes: list["Outcome"]) -> None:
    from gangline.sim.report import report_page

    try:
        path.write_text(report_page(title, outcomes), encoding="utf-8")
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from error


def close(outcomes: list["Outcome"]) -> None:
    """Wall-clock time goes to standard error, so that the output is the same in every run."""
    for outcome in outcomes:
        if outcome.deciding_s:
            steps = outcome.summary["steps"]
            each = f"{1e6 * outcome.deciding_s / max(steps, 1):.0f} microseconds each"
            note(f"The core took {outcome.deciding_s:.2f} s for {steps:,} steps, {each}.")
        for violation in outcome.violations[:NOTES_LISTED]:
            note(f"VIOLATION at {violation.time / 1000:,.3f} s: {violation.what}")
    if any(outcome.violations for outcome in outcomes):
        raise typer.Exit(1)
