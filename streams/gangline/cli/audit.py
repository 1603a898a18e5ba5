"""Commands that replay the journal."""

from typing import Any

import typer

from gangline.cli.output import AsJson, Brokers, show
from gangline.local.home import Home

app = typer.Typer(
    help="Replay the journal. Nothing is written to the cluster.", no_args_is_help=True
)


@app.command()
def verify(brokers: Brokers = None, as_json: AsJson = False) -> None:
    """Check the hash chain, and derive every decision and command again from its inputs."""
    import asyncio

    import msgspec

    from gangline.audit.live import verify_cluster
    from gangline.cli.parts import log_to_stderr
    from gangline.wire.bus import connect

    async def run() -> Any:
        async with connect(Home().settings(brokers)) as bus:
            return msgspec.to_builtins(await verify_cluster(bus))

    log_to_stderr(quiet=True)
    show({"ok": True, "pools": asyncio.run(run())}, as_json, _verdict)


def _verdict(result: dict[str, Any]) -> str:
    return "\n".join(
        f"pool {each['pool']}: ok; {each['steps']:,} steps, {each['events']:,} events"
        f" and {each['commands']:,} commands"
        for each in result["pools"]
    )
