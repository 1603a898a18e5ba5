"""Commands that bring a local cluster up and down."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from gangline.cli.output import AsJson, Brokers, moment, plain, show, table
from gangline.cli.parts import TlsCa, TlsCert, TlsKey, log_to_stderr
from gangline.cli.settings import withhold
from gangline.local.home import Home
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.units import format_span

app = typer.Typer()


def _port(help_text: str) -> Any:
    return typer.Option(min=1, max=65535, help=help_text)


@app.command()
def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Stay up with a simulated cluster to explore.")
    ] = False,
    journal: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep its journal.")] = None,
    as_json: AsJson = False,
) -> None:
    """Watch a training job survive a device fault, on a throwaway cluster."""
    from gangline.local.demo import run_demo

    # Those of a real cluster would send the demo's faults to its webhooks, for one.
    for name in [name for name in os.environ if name.startswith("GANGLINE_")]:
        del os.environ[name]
    log_to_stderr()
    if keep:
        from gangline.local.playground import keep_demo, welcome

        print("Starting Apache Kafka, the control plane and the nodes ...", file=sys.stderr)
        keep_demo(lambda found: show(found, as_json, welcome), journal)
        return
    result = run_demo(
        lambda line: print(line, file=sys.stderr if as_json else None, flush=True), journal
    )
    show(result, as_json, lambda _: "Done. To keep a cluster running: gangline up --nodes 4")


@app.command()
def up(
    brokers: Brokers = None,
    nodes: Annotated[
        int | None,
        typer.Option(min=0, max=256, help="Run this many emulated nodes instead of this host."),
    ] = None,
    devices: Annotated[
        int | None,
        typer.Option(min=0, max=limits.DEVICES_PER_NODE, help="Emulated devices for each node."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For each node. Repeatable.")
    ] = None,
    pools: Annotated[
        int | None, typer.Option(min=1, max=64, help="Fixed at the first start.")
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Open it to other hosts and users, over TLS at this name or IP."
        ),
    ] = None,
    port: Annotated[int | None, _port("The API's. [default: any, or 8420 with --listen]")] = None,
    broker_port: Annotated[
        int | None, _port("Kafka's. [default: any, or 9093 with --listen]")
    ] = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Print nothing, and make no link.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once it is ready.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run the control plane and agents, with a private Kafka unless --brokers is given."""
    from gangline.local.plan import UpOptions

    home = Home()
    options = UpOptions(
        brokers,
        nodes,
        devices,
        pools,
        port,
        broker_port,
        listen,
        tls_cert,
        tls_key,
        tls_ca,
        tuple(label or ()),
    )

    # Its parts read the same file, but where they listen and whom they join is decided here.
    withhold("up.", "serve.api.", "agent.join", "agent.token")

    def say_ready() -> None:
        if not quiet:
            link = home.own_client(home.api_file.read_text()).request("POST", "codes")["url"]
            show(_status(home) | {"console": link}, as_json, _ready)

    if detach:
        _start_detached(home, options.flags())
        say_ready()
        return

    from gangline.local.supervisor import running_cluster

    log_to_stderr()
    with contextlib.suppress(KeyboardInterrupt), running_cluster(home, options) as supervisor:
        say_ready()
        while True:
            supervisor.tend()
            time.sleep(0.1)


@app.command()
def down(as_json: AsJson = False) -> None:
    """Stop all that `up` started, replicas too. Their jobs start again at the next `up`."""
    from gangline.local.shutdown import bring_down

    result = {"was_up": bring_down(Home())}
    show(result, as_json, lambda _: "stopped" if result["was_up"] else "nothing was up")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show this home's processes, and anything that needs an operator."""
    home = Home()
    result = _status(home)
    healthy = all(part["state"] in ("running", "stopped") for part in result["parts"])
    if result["api"] and healthy:
        result |= home.client().status()
    show(result, as_json, _describe_status)
    if not result["api"] or any(part["state"] == "dead" for part in result["parts"]):
        raise typer.Exit(1)


def _status(home: Home) -> dict[str, Any]:
    import msgspec

    from gangline.local.parts import recorded_parts

    parts = [
        {"name": part.name, "pid": part.pid, "state": part.state}
        | ({} if part.process() or part.state in ("stopped", "restarting") else {"state": "dead"})
        for part in recorded_parts(home)
    ]
    cluster = home.cluster()
    kafka = msgspec.to_builtins(cluster.settings) if cluster else None
    return {"api": home.api_url(), "parts": parts, "home": str(home.path), "kafka": kafka}


def _ready(result: dict[str, Any]) -> str:
    places = {"API": result["api"], "Kafka": result["kafka"]["brokers"], "Home": result["home"]}
    places["Console"] = result["console"]
    lines = [f"{what:9}{where}" for what, where in places.items()]
    if result["api"].startswith("https:"):
        lines.append("To add hosts: gangline token create --role join")
    return "\n".join([*lines, "ready"])


def _describe_status(result: dict[str, Any]) -> str:
    if not result["api"] and not result["parts"]:
        return f"no cluster is up in {result['home']}: run `gangline up`, or `gangline login URL`"
    rows = [(part["name"], part["pid"], part["state"]) for part in result["parts"]]
    lines = [f"API {result['api']}", *([table(["PART", "PID", "STATE"], rows)] if rows else [])]
    if any(part["state"] in ("dead", "restarting") for part in result["parts"]):
        lines.append("`gangline doctor` says what to do.")
    for gap in result.get("gaps", []):
        if gap["part"] == "decider":
            lines.append(f"{moment(gap['end'])}: a decider took over pool {gap['pool']}")
        else:
            length = format_span(gap["end"] - gap["start"])
            lines.append(f"{moment(gap['end'])}: the monitor had heard nothing for {length}")
    return "\n".join([*dict.fromkeys(lines), *map(plain, result.get("notices", []))])


def _start_detached(home: Home, flags: list[str]) -> None:
    """Run `up` in a session of its own, and pass on what it says until it is ready."""
    from gangline.local.parts import GANGLINE, already_up, supervisor_of

    if supervisor_of(home):
        raise Refused(already_up(home))
    with (home.folder("logs") / "supervisor.log").open("ab") as output:
        position = output.tell()
        child = subprocess.Popen(
            [*GANGLINE, "up", "--quiet", *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=output,
            start_new_session=True,
        )
    try:
        with (home.logs / "supervisor.log").open("rb") as said:
            said.seek(position)
            while True:
                ended = child.poll() is not None
                sys.stderr.buffer.write(said.read())
                sys.stderr.flush()
                if ended:
                    raise typer.Exit(1)
                part = supervisor_of(home)
                if part and part.pid == child.pid and part.state == "running":
                    return
                time.sleep(0.05)
    except KeyboardInterrupt:
        child.terminate()
        child.wait()
        raise
