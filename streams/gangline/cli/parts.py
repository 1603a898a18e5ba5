"""Commands that run one part of a cluster."""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gangline.cli.output import AsJson, Brokers, show
from gangline.local.home import Home
from gangline.model.base import Refused

if TYPE_CHECKING:
    from gangline.wire.bus import Bus

app = typer.Typer()
serve_app = typer.Typer(help="Run one part of the control plane.", no_args_is_help=True)

TlsCert = Annotated[Path | None, typer.Option(help="Your own certificate chain, as PEM.")]
TlsKey = Annotated[Path | None, typer.Option(help="Its key, as PEM with no passphrase.")]
TlsCa = Annotated[Path | None, typer.Option(help="Its authority, unless hosts already trust that.")]


@app.command()
def init(
    brokers: Brokers = None,
    pools: Annotated[int | None, typer.Option(min=1, max=64, help="[default: 1]")] = None,
    node_partitions: Annotated[
        int | None,
        typer.Option(
            min=1, max=1024, help="The most monitors that can share the work. [default: 8]"
        ),
    ] = None,
    agent_user: Annotated[
        str | None, typer.Option(help="Give this Kafka user the ACLs that agents need.")
    ] = None,
    wait: Annotated[int, typer.Option(min=0, help="Seconds to wait for Kafka to answer.")] = 0,
    restored: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="The topics were put back from a copy this old, as 2d."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create a cluster's topics on an existing Kafka. Safe to repeat; `up` does it too."""
    from gangline.local.lost_time import note_restore
    from gangline.model.units import parse_duration
    from gangline.wire.admin import set_up

    try:
        lost_ms = None if restored is None else parse_duration(restored)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--restored") from None
    log_to_stderr()
    settings = Home().settings(brokers)
    layout = set_up(settings, pools, node_partitions, agent_user, wait)
    if lost_ms is not None:
        note_restore(settings, lost_ms / 1000)
    show(layout._asdict(), as_json, lambda _: f"topics ready; pools: {layout.pools}")


@serve_app.command()
def broker(
    owner_secret: Annotated[
        Path, typer.Option(readable=False, help="Password file of user gangline.")
    ],
    agent_secret: Annotated[
        Path, typer.Option(readable=False, help="Password file of user agent.")
    ],
    host: Annotated[str, typer.Option(help="Address to listen on and advertise.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="To listen on.")] = 9092,
) -> None:
    """Run the single-node Kafka that `up` uses. A missing password file is generated."""
    from gangline.local.broker import Broker, prepare_broker
    from gangline.local.ports import choose_port, listen

    listen(host, port, "--port").close()
    controller_port = choose_port(None, None, "--port", [port])
    command = prepare_broker(
        Home(), Broker(host, port, controller_port, owner_secret, agent_secret)
    )
    os.execv(command[0], command)


@serve_app.command()
def monitor(brokers: Brokers = None) -> None:
    """Absorb heartbeats and faults, and pass on the news."""
    from gangline.processors.monitor import serve

    _serve("monitor", brokers, serve)


@serve_app.command()
def decider(
    brokers: Brokers = None,
    skip_expired: Annotated[
        bool, typer.Option("--skip-expired", help="Go on although unread requests have expired.")
    ] = False,
) -> None:
    """Decide for the pools that Kafka hands this process."""
    from gangline.processors.decider import serve

    _serve("decider", brokers, lambda bus, folder: serve(bus, folder, skip_expired=skip_expired))


@serve_app.command()
def notifier(brokers: Brokers = None) -> None:
    """Send the webhooks that the operator's file names."""
    from gangline.cli.webhooks import PART, notify

    _serve(PART, brokers, notify)


@serve_app.command()
def api(
    brokers: Brokers = None,
    host: Annotated[str, typer.Option(help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="To listen on.")] = 8420,
    url: Annotated[str | None, typer.Option(help="At which agents reach this process.")] = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    tls_ca: TlsCa = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Let this host's accounts sign in as themselves.")
    ] = False,
    host_brokers: Annotated[
        str, typer.Option(metavar="HOST:PORT,...", help="Let hosts enrol, and send them there.")
    ] = "",
    host_brokers_ca: Annotated[
        str, typer.Option(metavar="FILE", help="Their authority, unless hosts already trust that.")
    ] = "",
) -> None:
    """Serve the HTTP API over views of its own."""
    from gangline.api.backend import Site
    from gangline.api.server import ApiOptions, serve
    from gangline.local.accounts import account_listener, own_account, socket_path
    from gangline.local.ports import endpoint, listen, public_name
    from gangline.local.tls import Certificate
    from gangline.wire.settings import read_authority

    home = Home()
    token, certificate = home.token(create=True), Certificate.given(tls_cert, tls_key, tls_ca)
    tls = certificate.server_context() if certificate else None
    authority = certificate.authority() if certificate else b""
    address = url or f"{'https' if tls else 'http'}://{endpoint(public_name(host), port)}"
    brokers_authority = read_authority(host_brokers_ca) if host_brokers_ca else ""
    site = Site(address.rstrip("/"), authority, host_brokers, brokers_authority)

    async def run(bus: "Bus", folder: Path) -> None:
        with (
            listen(host, port, "--port") as listener,
            account_listener(socket_path()) if shared else contextlib.nullcontext() as accounts,
        ):
            home.announce_api(site.url, authority)
            options = ApiOptions(listener, tls, accounts, site, token, own_account())
            await serve(bus, folder, options)

    # Each terminal or followed log holds two sockets.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    _serve("api", brokers, run)


def _serve(part: str, brokers: str | None, serve: Callable[["Bus", Path], Awaitable[None]]) -> None:
    import asyncio

    import uvloop

    from gangline.wire.bus import connect

    home = Home()
    settings = home.settings(brokers)
    # As a policy, so that the loop in Faust's thread is one too.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

    async def run() -> None:
        async with connect(settings) as bus:
            await serve(bus, home.folder(part, settings.cluster))

    with home.lock(part, f"a {part} already runs in {home.path}; give each its own GANGLINE_HOME"):
        run_until_signalled(run, part, settings.cluster)


def run_until_signalled(
    work: Callable[[], Coroutine[Any, Any, None]], part: str, cluster: str
) -> None:
    import asyncio
    import logging

    from gangline.wire.collector import keep_pauses_short
    from gangline.wire.logs import start_logging
    from gangline.wire.tasks import exit_soon, until_first_ends

    async def run() -> None:
        stopping = asyncio.Event()

        def stop() -> None:
            stopping.set()
            exit_soon(0)

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await until_first_ends(work(), stopping.wait())

    start_logging(part, cluster)
    keep_pauses_short()
    try:
        asyncio.run(run())
    except Refused as refusal:
        # Through the log, so that every line of it is in the log's format.
        for problem in refusal.problems:
            logging.getLogger("gangline").critical("%s", problem)
        raise typer.Exit(1) from None


def log_to_stderr() -> None:
    """For commands that turn a library's failure into one message of their own."""
    import logging

    logging.basicConfig(stream=sys.stderr, level=logging.CRITICAL, format="%(message)s")
    logging.getLogger("gangline").setLevel(logging.WARNING)
