"""Commands that back up a home's cluster and restore it."""

from pathlib import Path
from typing import Annotated

import typer

from gangline.cli.output import AsJson, show
from gangline.local.home import Home

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, such as gangline.tar.gz.")],
    as_json: AsJson = False,
) -> None:
    """Save the private Kafka and the cluster's secrets. Jobs go on meanwhile."""
    from gangline.local.backup import back_up

    size = back_up(Home(), file)
    text = f"wrote {file} ({size:,} bytes); it holds the cluster's secrets"
    show({"file": str(file), "bytes": size}, as_json, lambda _: text)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="What `gangline backup` wrote.")],
    as_json: AsJson = False,
) -> None:
    """Put a backup into this home, whose cluster must be down."""
    from gangline.local import backup

    aside = backup.restore(home := Home(), file)
    lines = [f"restored {home.path}; start it with the `gangline up` that you used before"]
    lines += [f"what it replaced is in {aside}"] if aside else []
    result = {"home": str(home.path), "replaced": aside and str(aside)}
    show(result, as_json, lambda _: "\n".join(lines))
