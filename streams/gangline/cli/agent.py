"""The `agent` command."""

import shlex
import socket
from typing import Annotated

import typer

from gangline.cli.output import Brokers
from gangline.cli.parts import run_until_signalled
from gangline.local.home import Home
from gangline.model import limits
from gangline.model.base import Refused

app = typer.Typer()


@app.command()
def agent(
    brokers: Brokers = None,
    name: Annotated[str | None, typer.Option(help="[default: the host name]")] = None,
    address: Annotated[str | None, typer.Option(help="For peers. [default: the host name]")] = None,
    devices: Annotated[
        int | None,
        typer.Option(
            min=0, max=limits.DEVICES_PER_NODE, help="Emulate this many. [default: those in /dev]"
        ),
    ] = None,
    cpu: Annotated[str | None, typer.Option(metavar="CORES", help="[default: all]")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="[default: all]")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Of its devices, such as h100.")] = None,
    npu_cores: Annotated[int, typer.Option(min=0, max=1000, help="AI cores in each device.")] = 0,
    resource: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=AMOUNT", help="Any other quantity. Repeatable."),
    ] = None,
    dedicated: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Take only jobs that ask for this.")
    ] = None,
    queue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Take only this queue's jobs. Repeatable."),
    ] = None,
    production_only: Annotated[
        bool, typer.Option("--production-only", help="Take no job of priority below 0.")
    ] = False,
    pool: Annotated[int, typer.Option(min=0)] = 0,
    heartbeat: Annotated[str, typer.Option(metavar="TIME", help="Time between heartbeats.")] = "5s",
    reset_command: Annotated[
        str, typer.Option(help="Resets the device whose index is appended.")
    ] = "",
) -> None:
    """Run replicas on this host. They go on running if the agent is stopped."""
    import msgspec

    from gangline.agent import host
    from gangline.agent.agent import Agent, AgentOptions
    from gangline.formats import fields as f
    from gangline.formats.shapes import amounts
    from gangline.model.nodes import Device, Registration
    from gangline.model.units import parse_cpu, parse_duration, parse_memory
    from gangline.model.validation import name_problems

    node = name or socket.gethostname()
    flags = f.Fields(
        {
            "cpu": cpu,
            "memory": memory,
            "heartbeat": heartbeat,
            "reset-command": reset_command,
            "resource": _pairs(resource),
        },
        [],
        "--",
    )
    found = host.find_devices() if devices is None else host.emulated_devices(devices)
    offer = Registration(
        address or socket.gethostname(),
        flags.take("cpu", f.within(parse_cpu, 1, limits.CPU_MILLI), host.cpu_milli()),
        flags.take("memory", f.within(parse_memory, 1, limits.MEMORY_MIB), host.memory_mib()),
        [Device(each.index, model or each.model, npu_cores) for each in found],
        _pairs(label) | ({host.EMULATED_LABEL: "true"} if devices is not None else {}),
        pool,
        flags.take("heartbeat", f.within(parse_duration, 100, limits.HEARTBEAT_INTERVAL_MS), 5000),
        resources=flags.take("resource", amounts, {}),
        dedicated=dedicated or [],
        queues=queue or [],
        production_only=production_only,
    )
    reset = flags.take("reset-command", lambda line: shlex.split(str(line)), [])
    f.refuse_any(map(str, [*name_problems("--name", node), *flags.problems]))
    try:
        msgspec.convert(msgspec.to_builtins(offer), Registration)
    except msgspec.ValidationError as error:
        raise Refused(f"the monitor would refuse this node: {error}") from error

    home = Home()
    settings = home.settings(brokers, for_agent=True)
    settings.client_options()  # a bad setting is refused now, not retried for ever

    async def run() -> None:
        options = AgentOptions(
            node, offer, home.folder("agents", node), home.folder("secrets"), reset
        )
        await Agent(settings, options).run()

    with home.lock(f"agent-{node}", f"an agent for {node} already runs in {home.path}"):
        run_until_signalled(run())


def _pairs(settings: list[str] | None) -> dict[str, str]:
    return {key: value for key, _, value in (each.partition("=") for each in settings or [])}
