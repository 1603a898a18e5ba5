"""The `agent` command."""

import shlex
import shutil
import socket
from pathlib import Path
from typing import Annotated

import typer

from gangline.cli.host_page import host_page
from gangline.cli.output import AsJson, Brokers, show
from gangline.cli.parts import run_until_signalled
from gangline.local.home import Home
from gangline.model import limits

app = typer.Typer()


@app.command()
def agent(
    brokers: Brokers = None,
    join: Annotated[str | None, typer.Option(metavar="URL", help="Enrol with this API.")] = None,
    token: Annotated[
        str | None, typer.Option(envvar="GANGLINE_JOIN_TOKEN", help="A join token.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="[default: the host name]")] = None,
    address: Annotated[str | None, typer.Option(help="For peers. [default: the host name]")] = None,
    devices: Annotated[
        int | None,
        typer.Option(
            min=0, max=limits.DEVICES_PER_NODE, help="Emulate this many. [default: the real ones]"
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
    pool: Annotated[int, typer.Option(min=0, help="The pool that it joins.")] = 0,
    heartbeat: Annotated[str, typer.Option(metavar="TIME", help="Time between heartbeats.")] = "5s",
    owner: Annotated[
        str | None,
        typer.Option(
            metavar="USER",
            envvar="GANGLINE_OWNER",
            help="On a private cluster: whose jobs run as the agent's own account, even root.",
        ),
    ] = None,
    scratch: Annotated[
        Path,
        typer.Option(
            envvar="GANGLINE_SCRATCH", readable=False, help="For the folders of users' replicas."
        ),
    ] = Path("/var/lib/gangline-jobs"),
    container_engine: Annotated[
        str,
        typer.Option(
            metavar="COMMAND",
            envvar="GANGLINE_CONTAINER_ENGINE",
            help="docker, podman, nerdctl or apptainer, with any global flags.",
        ),
    ] = "",
    container_options: Annotated[
        str,
        typer.Option(
            metavar="FLAGS", envvar="GANGLINE_CONTAINER_OPTIONS", help="For every container."
        ),
    ] = "",
    secret_command: Annotated[
        str,
        typer.Option(
            envvar="GANGLINE_SECRET_COMMAND", help="Prints the secret whose name is appended."
        ),
    ] = "",
    output_limit: Annotated[
        str, typer.Option(metavar="SIZE", help="Kept of each replica's output: its start and end.")
    ] = "256Mi",
    reset_command: Annotated[
        str, typer.Option(help="Resets the ring of the device whose index or UUID is appended.")
    ] = "",
    reboot_command: Annotated[str, typer.Option(help="Reboots this host.")] = "",
    repair_timeout: Annotated[
        str, typer.Option(metavar="TIME", help="For either command.")
    ] = "150s",
    ignore_holder: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A daemon that the repair commands stop. Repeatable."),
    ] = None,
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[:WHEN,...]=COMMAND", help="A check of your own. Repeatable."),
    ] = None,
    check_every: Annotated[str, typer.Option(metavar="TIME", help="Time between checks.")] = "1m",
    check_timeout: Annotated[str, typer.Option(metavar="TIME", help="For each --check.")] = "1m",
    disk: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Must have room. Repeatable. [default: the home]"),
    ] = None,
    min_free: Annotated[str, typer.Option(metavar="SIZE", help="On each --disk.")] = "256Mi",
    mount: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Must be mounted, and answer. Repeatable."),
    ] = None,
    infiniband_port: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DEVICE:PORT", help="Must be active. Repeatable. [default: those ever active]"
        ),
    ] = None,
    status_file: Annotated[
        Path | None,
        typer.Option(readable=False, help="Lists the replicas. [default: in the agent's folder]"),
    ] = None,
    inspect: Annotated[
        bool, typer.Option("--inspect", help="Print the devices and the checks' results, and exit.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run replicas on this host. They go on running if the agent is stopped."""
    import asyncio

    from gangline.agent import host
    from gangline.agent.agent import Agent, AgentOptions
    from gangline.agent.devices.inventory import Inventory, discover, emulate
    from gangline.agent.health.checks import CheckOptions, parse_check
    from gangline.agent.inspection import inspect_host
    from gangline.agent.launcher import LaunchOptions, scratch_problem
    from gangline.agent.launching.order import Engine
    from gangline.agent.launching.output import LEAST_BYTES
    from gangline.agent.offer import with_devices
    from gangline.agent.repairs import RepairOptions
    from gangline.formats import fields as f
    from gangline.formats.shapes import amounts
    from gangline.local.accounts import own_account
    from gangline.local.joining import agent_settings
    from gangline.model.nodes import Registration
    from gangline.model.units import parse_cpu, parse_duration, parse_memory
    from gangline.model.validation import name_problems

    node = name or socket.gethostname()
    flags = f.Fields(
        {
            "cpu": cpu,
            "memory": memory,
            "heartbeat": heartbeat,
            "container-engine": container_engine,
            "container-options": container_options,
            "secret-command": secret_command,
            "output-limit": output_limit,
            "reset-command": reset_command,
            "reboot-command": reboot_command,
            "repair-timeout": repair_timeout,
            "check": check,
            "check-every": check_every,
            "check-timeout": check_timeout,
            "min-free": min_free,
            "resource": _pairs(resource),
        },
        [],
        "--",
    )

    def seconds(flag: str) -> float:
        return flags.take(flag, f.within(parse_duration, 100, limits.DURATION_MS), 0) / 1000

    def words(flag: str) -> list[str]:
        return flags.take(flag, lambda line: shlex.split(str(line)), [])

    home = Home()
    repairs = RepairOptions(
        words("reset-command"),
        words("reboot-command"),
        seconds("repair-timeout"),
        ignore_holder or [],
    )
    launching = LaunchOptions(
        owner or None,
        home.path / "secrets",
        words("secret-command"),
        scratch.absolute(),
        Engine(words("container-engine"), words("container-options")),
        flags.take("output-limit", f.within(parse_memory, LEAST_BYTES >> 20, limits.MEMORY_MIB), 0),
    )
    if launching.engine.command and not shutil.which(launching.engine.command[0]):
        flags.complain("container-engine", f"there is no program {launching.engine.command[0]}")
    if scratch.exists() and (problem := scratch_problem(scratch)):
        flags.complain("scratch", problem)
    checks = CheckOptions(
        flags.take("check", f.each(parse_check), []),
        [*map(Path, disk or [])] or [home.nearest_existing()],
        [*map(Path, mount or [])],
        infiniband_port or [],
        flags.take("min-free", f.within(parse_memory, 0, limits.MEMORY_MIB), 0),
        seconds("check-every"),
        seconds("check-timeout"),
    )
    if len({each.name for each in checks.commands}) < len(checks.commands):
        flags.complain("check", "two checks have the same name")
    if as_json and not inspect:
        flags.complain("json", "goes only with --inspect")
    if status_file and (status_file.is_dir() or not status_file.parent.is_dir()):
        flags.complain("status-file", "must name a file in a folder that exists")
    offer = Registration(
        address or socket.gethostname(),
        flags.take("cpu", f.within(parse_cpu, 1, limits.CPU_MILLI), host.cpu_milli()),
        flags.take("memory", f.within(parse_memory, 1, limits.MEMORY_MIB), host.memory_mib()),
        [],
        host.labels()
        | _pairs(label)
        | ({host.EMULATED_LABEL: "true"} if devices is not None else {}),
        pool,
        flags.take("heartbeat", f.within(parse_duration, 100, limits.HEARTBEAT_INTERVAL_MS), 5000),
        resources=flags.take("resource", amounts, {}),
        dedicated=dedicated or [],
        queues=queue or [],
        production_only=production_only,
        can_reset=bool(repairs.reset_command),
        can_reboot=bool(repairs.reboot_command),
    )
    f.refuse_any(map(str, [*name_problems("--name", node), *flags.problems]))

    def take_stock(roster_file: Path | None) -> tuple[Inventory, Registration]:
        found = asyncio.run(discover(roster_file)) if devices is None else emulate(devices, node)
        return found, with_devices(offer, found, model, npu_cores)

    if inspect:
        show(asyncio.run(inspect_host(*take_stock(None), checks)), as_json, host_page)
        return
    settings = agent_settings(home, node, brokers, join, token)
    ours = home.cluster()
    if not owner and ours and not ours.public_ports and settings == ours.agent_settings:
        launching.owner = own_account()  # one more node for this home's private cluster
    settings.client_options()  # a bad setting is refused now, not retried for ever

    with home.lock(f"agent-{node}", f"an agent for {node} already runs in {home.path}"):
        folder = home.folder("agents", node)
        home.folder("secrets")
        inventory, whole = take_stock(folder / "devices.json")
        options = AgentOptions(node, whole, folder, launching, repairs, checks, status_file)
        run_until_signalled(
            lambda: Agent(settings, options, inventory).run(), "agent", settings.cluster
        )


def _pairs(settings: list[str] | None) -> dict[str, str]:
    return {key: value for key, _, value in (each.partition("=") for each in settings or [])}
