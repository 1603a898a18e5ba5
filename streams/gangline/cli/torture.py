"""The `torture` command."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gangline.cli.output import AsJson, note, show, some
from gangline.model.units import plural

if TYPE_CHECKING:
    from gangline.sim.torture.truth import Line

app = typer.Typer()


@app.command()
def torture(
    seeds: Annotated[str, typer.Argument(help="One seed, or a range such as 0-999.")] = "0-99",
    trace: Annotated[
        bool, typer.Option("--trace", help="Print all that happened, for one seed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run the control plane's logic through seeded crashes, delays and repeats, and check it."""
    from gangline.sim.torture.trial import Trial

    numbers = _numbers(seeds)
    if trace and len(numbers) > 1:
        raise typer.BadParameter("give one seed", param_hint="--trace")
    result: dict[str, Any] = {"seeds": len(numbers), "steps": 0, "violations": []}
    for seed in numbers:
        trial = Trial(seed).run()
        result["steps"] += len(trial.cluster.seat.journal)
        if trace:
            result["trace"] = [text for line in trial.cluster.truth.trace for text in _told(line)]
        if trial.violation:
            at = trial.cluster.agenda.now / 1000
            result["violations"].append({"seed": seed, "time": at, "what": trial.violation})
        if (done := numbers.index(seed) + 1) % 500 == 0:
            failed = [str(each["seed"]) for each in result["violations"]]
            note(f"{done} seeds run; failed: {some(failed, 20) or 'none'}")
    show(result, as_json, _describe)
    if result["violations"]:
        raise typer.Exit(1)


def _numbers(seeds: str) -> range:
    given = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", seeds.strip())
    if not given or not (numbers := range(int(given[1]), int(given[2] or given[1]) + 1)):
        raise typer.BadParameter("write a number, or FIRST-LAST", param_hint="SEEDS")
    return numbers


def _describe(result: dict[str, Any]) -> str:
    violations = result["violations"]
    lines = [*result.get("trace", [])]
    lines += [f"seed {each['seed']}, at {each['time']} s: {each['what']}" for each in violations]
    counts = (result["seeds"], "seed"), (result["steps"], "step"), (len(violations), "violation")
    lines.append(", ".join(plural(*each) for each in counts))
    if violations and "trace" not in result:
        lines.append(f"To see why: gangline torture {violations[0]['seed']} --trace")
    return "\n".join(lines)


def _told(line: "Line") -> Iterator[str]:
    for words in _in_words(line.what):
        yield f"{line.time / 1000:10.3f}  {line.who:<10} {words}"


def _in_words(what: object) -> Iterator[str]:
    from gangline.audit import prose
    from gangline.model.commands import Command
    from gangline.model.nodes import NodeReport
    from gangline.sim.torture.deciders import Step

    if isinstance(what, Step):
        yield f"step {what.number}, at {what.time / 1000} s by its clock"
        for each in what.inputs:
            version = f" ({each.epoch}.{each.counter})" if isinstance(each, NodeReport) else ""
            yield f"  < {prose.given(each)}{version}"
        yield from (f"  > {prose.event(each)}" for each in what.events)
    elif isinstance(what, Command):
        parts = {
            "resync": ["all"] * what.resync,
            "start": [launch.id for start in what.start for launch in start.launches],
            "stop": [stop.launch for stop in what.stop],
            "forget": what.forget,
            "repair": [what.repair.id] if what.repair else [],
        }
        said = "; ".join(f"{verb} {' '.join(names)}" for verb, names in parts.items() if names)
        yield f"reads command {what.sequence} for {what.boot_id}: {said or 'nothing to do'}"
    else:
        yield str(what)[:200]
