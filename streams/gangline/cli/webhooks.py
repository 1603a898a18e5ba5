"""The `webhooks` command, and the part that sends them."""

import contextlib
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gangline.cli.output import AsJson, moment, show, table
from gangline.client import Json
from gangline.local.home import Home

if TYPE_CHECKING:
    from gangline.wire.bus import Bus

app = typer.Typer()
PART = "notifier"


def webhooks_file() -> Path:
    return Path(os.environ.get("GANGLINE_WEBHOOKS_FILE") or Home().path / "webhooks.yaml")


async def notify(bus: "Bus", folder: Path) -> None:
    """Until there is a file of webhooks it costs nothing, and holds no pool."""
    import asyncio

    from gangline.wire.readiness import announce_ready

    announce_ready()
    while not webhooks_file().exists():
        await asyncio.sleep(0.5)
    from gangline.webhooks.notifier import serve

    await serve(bus, folder, webhooks_file())


@app.command()
def webhooks(
    test: Annotated[
        bool, typer.Option("--test", help="Send each a test message, from here.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check this host's file of webhooks, and show what waits for each."""
    import asyncio

    from gangline.model.base import Refused
    from gangline.webhooks.endpoints import read_endpoints
    from gangline.webhooks.messages import http_client, post
    from gangline.webhooks.notices import Notice
    from gangline.webhooks.outbox import Outbox

    if not (endpoints := read_endpoints(webhooks_file())):
        raise Refused(f"{webhooks_file()} names no webhook; see docs/notifications.md")
    home, now = Home(), time.time()
    cluster = home.settings().cluster

    async def try_all() -> list[str | None]:
        notice = Notice("test", str(now), round(1000 * now), None, "a test of this webhook", {})
        async with http_client() as client:
            tries = (post(client, each, notice, cluster) for each in endpoints.values())
            return [each.why if each else None for each in await asyncio.gather(*tries)]

    with contextlib.closing(Outbox(home.folder(PART, cluster))) as outbox:
        rows = [
            {"name": name, "on_call": each.on_call, "owners": each.owners}
            | outbox.standing(name)._asdict()
            for name, each in endpoints.items()
        ]
    for row, problem in zip(rows, asyncio.run(try_all()) if test else (), strict=test):
        row |= {"last_try": now, "problem": problem}
    show(rows, as_json, _table)
    if test and any(row["problem"] for row in rows):
        raise typer.Exit(1)


def _table(rows: list[Json]) -> str:
    def cells(row: Json) -> list[object]:
        result = row["problem"] or ("delivered" if row["last_try"] else "")
        audience = ("yes" if row["on_call"] else "no", ",".join(row["owners"]))
        return [row["name"], *audience, row["waiting"], moment(row["last_try"]), result]

    return table(["NAME", "ON CALL", "OWNERS", "WAITING", "LAST TRY", "RESULT"], map(cells, rows))
