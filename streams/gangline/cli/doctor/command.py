"""The `doctor` command."""

import os
from typing import Annotated, Any

import typer

from gangline.cli.doctor.findings import Result
from gangline.cli.output import AsJson, plain, show
from gangline.model.units import plural

app = typer.Typer()


@app.command()
def doctor(
    timeout: Annotated[
        float, typer.Option(min=0.1, max=600, metavar="SECONDS", help="For all checks together.")
    ] = 8,
    as_json: AsJson = False,
) -> None:
    """Check this host and its cluster, and say what to do. It changes nothing.

    The checks are those that apply here, of: settings, Java, disk, devices, the parts, Kafka, the
    topics and their settings, the API, lag, clocks and nodes. The status is 1 if any has failed.
    """
    import logging

    from gangline.cli.doctor.rounds import examine

    logging.disable()
    checks = [finding._asdict() for finding in examine(timeout)]
    failed = any(each["result"] is Result.FAILED for each in checks)
    show({"ok": not failed, "checks": checks}, as_json, _page)
    os._exit(failed)  # a check that hangs must not keep the process


def _page(found: dict[str, Any]) -> str:
    lines = []
    for each in found["checks"]:
        result = each["result"].upper() if each["result"] is Result.FAILED else each["result"]
        lines.append(f"{result:9}{each['check']:10}{plain(each['detail'])}")
        if each["advice"]:
            lines.append(f"{'':19}{plain(each['advice'])}")
    results = [each["result"] for each in found["checks"]]
    failed, warned = results.count(Result.FAILED), results.count(Result.WARNING)
    verdict = f"{plural(failed, 'check')} failed" if failed else "No check failed"
    return "\n".join([*lines, "", verdict + (f"; {plural(warned, 'warning')}." if warned else ".")])
