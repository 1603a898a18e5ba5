"""Commands that replay the journal."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gangline.cli import results
from gangline.cli.jobs import job_table
from gangline.cli.nodes import node_table
from gangline.cli.output import AsJson, Brokers, moment, plain, show
from gangline.cli.parts import log_to_stderr
from gangline.local.home import Home

if TYPE_CHECKING:
    from gangline.audit.source import Step

app = typer.Typer(
    help="Replay the journal. Nothing is written to the cluster.", no_args_is_help=True
)
Source = Annotated[
    Path | None,
    typer.Option("--from", metavar="FILE", help="An exported journal. [default: Kafka]"),
]
# A simulation's times count from zero, and are no dates.
_YEAR_2000 = 946_684_800


@app.command()
def verify(source: Source = None, brokers: Brokers = None, as_json: AsJson = False) -> None:
    """Check the hash chain and the invariants, and derive every decision and command again."""
    import asyncio

    from gangline.audit.live import verify_cluster
    from gangline.audit.verify import Discrepancy, verify_file
    from gangline.sim.simulation import spare_the_collector

    spare_the_collector()
    log_to_stderr()
    try:
        pools = (
            verify_file(source) if source else asyncio.run(verify_cluster(Home().settings(brokers)))
        )
    except Discrepancy as found:
        if not as_json:
            raise
        show(
            {"ok": False, "pool": found.pool, "step": found.step, "problems": found.problems},
            True,
            str,
        )
        raise typer.Exit(1) from found
    show({"ok": True, "pools": pools}, as_json, _verdict)


def _verdict(result: dict[str, Any]) -> str:
    lines = []
    for each in result["pools"]:
        counts = f"{each.steps:,} steps, {each.events:,} events and {each.commands:,} commands"
        lines.append(f"pool {each.pool}: ok; {counts}")
        if each.other_release_steps:
            other = f"{each.other_release_steps:,} of the steps are another release's"
            lines.append(f"  {other}: only their chain and invariants were checked")
    return "\n".join(lines) or "ok; the journal is empty"


@app.command()
def export(
    to: Annotated[Path, typer.Option(metavar="FILE")],
    brokers: Brokers = None,
    as_json: AsJson = False,
) -> None:
    """Write the journal as an Avro container file."""
    result = {"file": str(to), "records": _export(brokers, to)}
    show(result, as_json, lambda _: f"{result['records']:,} records written to {to}")


@app.command()
def state(
    at: Annotated[
        str, typer.Option(metavar="TIME", help="2027-01-31T18:00, '2h ago', or 90m from the start.")
    ] = "now",
    source: Source = None,
    brokers: Brokers = None,
    as_json: AsJson = False,
) -> None:
    """Show the jobs, nodes and reservations as they were."""
    import msgspec

    from gangline.audit.timeline import state_at

    with _steps(source, brokers) as steps:
        result = msgspec.to_builtins(state_at(steps, at))
    show(result, as_json, _state_page)


def _state_page(result: dict[str, Any]) -> str:
    active = [job for job in result["jobs"] if job["ended"] is None]
    ended = f"{len(result['jobs']) - len(active):,} had ended; --json lists those too"
    tables = f"{job_table(active, result['at'])}\n{ended}\n\n{node_table(result['nodes'])}"
    if result["reservations"]:
        from gangline.cli.plan import reservation_table

        tables += f"\n\n{reservation_table(result['reservations'], None)}"
    return f"At {_when(result['at'])}\n\n{tables}"


@app.command()
def history(
    job: Annotated[str | None, typer.Option(help="A job's name or id.")] = None,
    node: Annotated[str | None, typer.Option(help="A node's name.")] = None,
    reservation: Annotated[str | None, typer.Option(help="A reservation's name or id.")] = None,
    source: Source = None,
    brokers: Brokers = None,
    as_json: AsJson = False,
) -> None:
    """Show each decision about one job, node or reservation, with the input that caused it."""
    from gangline.audit.history import job_history, node_history, reservation_history

    options = [(job_history, job), (node_history, node), (reservation_history, reservation)]
    if len(given := [(read, name) for read, name in options if name is not None]) != 1:
        raise typer.BadParameter("give one of them", param_hint="--job, --node, --reservation")
    ((read, name),) = given
    with _steps(source, brokers) as steps:
        entries = read(steps, name)
    show(entries, as_json, lambda _: "\n".join(map(_history_entry, entries)))


def _history_entry(entry: dict[str, Any]) -> str:
    causes = [each["text"] for each in entry["causes"]] or ["a timer ran out"]
    causes += [f"{entry['more_causes']} more"] if entry["more_causes"] else []
    lines = [f"{_when(entry['time'])}  step {entry['step']}, because {'; '.join(causes)}"]
    return "\n".join(map(plain, lines + [f"    {each['text']}" for each in entry["decisions"]]))


@app.command("what-if")
def what_if(
    policy: results.Policies = None,
    cluster: results.Cluster = None,
    pool: Annotated[int, typer.Option(min=0)] = 0,
    checkpoint: results.Checkpoint = "30m",
    restart_cost: results.RestartCost = "0s",
    report: results.Report = None,
    source: Source = None,
    brokers: Brokers = None,
    as_json: AsJson = False,
) -> None:
    """Play the recorded arrivals, run times and faults under another policy or cluster."""
    from gangline.audit.recorded import Recorded
    from gangline.audit.what_if import on_cluster, under_policy
    from gangline.sim.inputs import read_cluster
    from gangline.sim.simulation import Simulation

    policies, costs = results.read_policies(policy), results.read_costs(checkpoint, restart_cost)
    nodes = read_cluster(cluster, []) if cluster else None
    with _steps(source, brokers) as steps:
        recorded = Recorded(steps, pool, costs)
    workload = on_cluster(recorded.workload, nodes) if nodes else recorded.workload
    outcomes = [recorded.outcome]
    for label, other in policies or [("what-if", None)]:
        variant = workload if other is None else under_policy(workload, other)
        outcomes.append(results.run(Simulation(variant, costs), variant, label))
    outcomes[0].notes = outcomes[1].notes
    if report:
        results.write_report(report, "What if", outcomes)
    result = {"recorded": results.document(outcomes[:1]), "what_if": results.document(outcomes[1:])}
    show(result, as_json, lambda _: results.describe(outcomes))
    results.close(outcomes)


def _when(seconds: float) -> str:
    return moment(seconds) if seconds > _YEAR_2000 else f"{seconds:,.3f} s"


def _export(brokers: str | None, path: Path) -> int:
    import asyncio

    from gangline.audit import source

    log_to_stderr()
    return asyncio.run(source.export(Home().settings(brokers), path))


@contextlib.contextmanager
def _steps(source: Path | None, brokers: str | None) -> Iterator[Iterator["Step"]]:
    from gangline.audit.source import read_steps, scratch_file
    from gangline.sim.simulation import spare_the_collector

    spare_the_collector()
    with scratch_file() as scratch:
        if source is None:
            _export(brokers, scratch)
        yield read_steps(source or scratch)
