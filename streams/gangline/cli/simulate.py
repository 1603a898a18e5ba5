"""The `simulate` command."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gangline.cli import results
from gangline.cli.output import AsJson, Brokers, show
from gangline.cli.parts import log_to_stderr
from gangline.local.home import Home
from gangline.model.base import Refused

if TYPE_CHECKING:
    from gangline.model.workload import FailureModel, Workload
    from gangline.sim.outcome import Outcome
    from gangline.sim.stage import Costs

app = typer.Typer()


@app.command()
def simulate(
    scenario: Annotated[Path | None, typer.Argument(help="A scenario or a trace.")] = None,
    cluster: results.Cluster = None,
    jobs: Annotated[Path | None, typer.Option(metavar="FILE", help="A trace of jobs.")] = None,
    faults: Annotated[Path | None, typer.Option(metavar="FILE", help="A trace of faults.")] = None,
    policy: results.Policies = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="For all that is drawn at random.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Stop then.")] = None,
    fill: Annotated[
        float | None,
        typer.Option(
            min=0.001, max=100, help="Offer jobs for this much of the cluster, to judge packing."
        ),
    ] = None,
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="NAME", help="If not recognised.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=NAME", help="For any job CSV.")
    ] = None,
    checkpoint: results.Checkpoint = "30m",
    restart_cost: results.RestartCost = "0s",
    failure_rate: Annotated[
        str | None, typer.Option(metavar="N", help="Draw this many faults a node-day.")
    ] = None,
    repair: Annotated[
        str | None, typer.Option(metavar="TIME", help="Their median length. [default: 20h]")
    ] = None,
    repeat: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Repairs that fail again in a day.")
    ] = None,
    report: results.Report = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write report.html, jobruntime.csv and realtimetrack.json."
        ),
    ] = None,
    journal: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the journal, for `audit`.")
    ] = None,
    timing: Annotated[
        bool, typer.Option("--timing", help="Put the core's wall-clock time in the results.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Run the nodes against a real cluster.")
    ] = False,
    speed: Annotated[
        float, typer.Option(min=0.001, help="With --live: how many times faster.")
    ] = 1.0,
    pool: Annotated[int, typer.Option(min=0, help="With --live: the pool to join.")] = 0,
    brokers: Brokers = None,
    as_json: AsJson = False,
) -> None:
    """Play a scenario or trace through the production core, in virtual time or on real Kafka."""
    from msgspec.structs import replace

    from gangline.sim.inputs import Sources, assemble
    from gangline.sim.simulation import spare_the_collector
    from gangline.sim.sls import write_job_runtimes

    if not (scenario or cluster or jobs or faults):
        raise typer.BadParameter("give a scenario, or --cluster and --jobs")
    if live and (policy or journal):
        raise typer.BadParameter("the cluster has its own policy and journal", param_hint="--live")
    if any("=" not in each for each in column or []):
        raise typer.BadParameter(
            "write FIELD=NAME, such as arrival=submit_time", param_hint="--column"
        )
    policies, costs = results.read_policies(policy), results.read_costs(checkpoint, restart_cost)
    columns = {key: name for key, _, name in (each.partition("=") for each in column or [])}
    until_ms = None if until is None else results.read_duration("--until", until)
    failures = _failure_model(failure_rate, repair, repeat)
    spare_the_collector()
    workload = assemble(
        Sources(
            scenario, cluster, jobs, faults, formats or [], columns, failures, seed, until_ms, fill
        )
    )
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
        if live:
            outcomes = [_run_live(workload, costs, brokers, pool, speed)]
        else:
            outcomes = []
            for label, other in policies or [("", workload.policy)]:
                files = (None, None) if outcomes else (journal, out)
                outcomes.append(_run(replace(workload, policy=other), costs, label, *files, timing))
        if out:
            write_job_runtimes(out / "jobruntime.csv", workload, outcomes[0])
    except OSError as error:
        raise Refused(f"cannot write {error.filename or out}: {error.strerror}") from error
    title = f"Simulation of {(scenario or jobs or faults or Path(cluster or '')).name}"
    for path in filter(None, [report, out and out / "report.html"]):
        results.write_report(path, title, outcomes)
    show(results.document(outcomes), as_json, lambda _: results.describe(outcomes))
    results.close(outcomes)


def _failure_model(
    rate: str | None, repair: str | None, repeat: str | None
) -> "FailureModel | None":
    from gangline.formats.fields import Fields
    from gangline.formats.scenario import take_failures

    if (rate, repair, repeat) == (None, None, None):
        return None
    fields = Fields({"rate": rate, "repair": repair, "repeat": repeat}, [])
    model = take_failures(fields)
    for field, cause in fields.problems:
        raise typer.BadParameter(cause, param_hint=f"--{field.replace('rate', 'failure-rate')}")
    return model


def _run(
    workload: "Workload",
    costs: "Costs",
    label: str,
    journal: Path | None,
    out: Path | None,
    timing: bool,
) -> "Outcome":
    from gangline.sim.journal import record_journal
    from gangline.sim.simulation import Simulation
    from gangline.sim.sls import Track

    simulation = Simulation(workload, costs)
    with contextlib.ExitStack() as files:
        if journal:
            files.enter_context(record_journal(simulation.world, journal))
        if out:
            track = Track(
                files.enter_context((out / "realtimetrack.json").open("wb")),
                simulation,
                timing=timing,
            )
            files.callback(lambda: track.close(simulation.world.now))
        outcome = results.run(simulation, workload, label)
    if timing:
        outcome.summary["deciding_s"] = round(outcome.deciding_s, 6)
    return outcome


def _run_live(
    workload: "Workload", costs: "Costs", brokers: str | None, pool: int, speed: float
) -> "Outcome":
    import asyncio
    import signal

    from gangline.sim.live import LiveRun
    from gangline.wire.bus import connect

    async def run() -> "Outcome":
        stopping = asyncio.Event()
        async with connect(Home().settings(brokers)) as bus, bus.producer() as producer:
            if pool >= bus.layout.pools:
                raise Refused(f"there is no pool {pool}: the cluster has {bus.layout.pools}")
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
            live = LiveRun(bus, producer, pool, speed, costs)
            return await live.play(workload, stopping, results.every_few_seconds(live.progress))

    log_to_stderr()
    return asyncio.run(run())
