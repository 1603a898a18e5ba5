"""Checks made through the API, which any user can make."""

import contextlib
import http.client
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from gangline import __version__
from gangline.cli.doctor.findings import Finding, Result, judge_clock
from gangline.client import Client, Json
from gangline.local.joining import Membership
from gangline.model.base import Refused
from gangline.model.node_ranges import fold_nodes
from gangline.model.units import plural
from gangline.wire.dialing import AUTHORITY_ROUTE, Connection

# In one partition. A monitor commits every few seconds, so a large fleet always shows some.
WORRYING_LAG = {"monitor": 10_000, "decider": 1000, "notifier": 10_000}
_NODE_ADVICE = {
    "silent": "Check the host, its network and its agent; run `gangline doctor` there.",
    "lost": "Check the host, its network and its agent; run `gangline doctor` there.",
    "left": "Start its agent again.",
    "refused": "`gangline nodes` says why.",
    "degraded": "`gangline nodes NODE` shows its faults, and `gangline reset` may clear them.",
    "unhealthy": "`gangline nodes NODE` shows its faults.",
    "isolated": "Repair it, then run `gangline release NODE`.",
}


def check_api(client: Client) -> Iterator[Finding]:
    connection = Connection(client.url, client.token)
    clock = _knock(connection, connection.root, client.url)
    if clock.check == "api":
        yield clock
        return
    try:
        who = client.request("GET", "whoami")
    except Refused as refusal:
        advice = "Get a new token with `gangline token create`, and `gangline login` again."
        yield Finding("api", Result.FAILED, f"{client.url}: {refusal}", advice)
        return
    yield Finding("api", Result.OK, f"{client.url} knows you as {who['user']} ({who['role']})")
    yield clock
    status = client.status()
    if status["version"] != __version__:
        detail = f"the API runs {status['version']}, and this is {__version__}"
        yield Finding("api", Result.WARNING, detail, "Install the same version here.")
    yield from judge_progress(client.request("GET", "progress"))
    yield from judge_nodes(client.nodes())
    for notice in status["notices"]:
        yield Finding("nodes", Result.WARNING, notice)


def check_way_back(membership: Membership) -> Iterator[Finding]:
    """An enrolled host has no token, but must reach the API to send logs and terminals."""
    url = urlsplit(membership.url)
    connection = (
        http.client.HTTPSConnection(url.netloc, context=membership.settings.api_context())
        if url.scheme == "https"
        else http.client.HTTPConnection(url.netloc)
    )
    if (clock := _knock(connection, url.path, membership.url)).check == "clock":
        yield Finding("api", Result.OK, f"{membership.url} answers")
    yield clock


def _knock(connection: http.client.HTTPConnection, root: str, url: str) -> Finding:
    """Once and with no token. An answer gives a finding on the clock, and none one on the API."""
    try:
        with contextlib.closing(connection):
            connection.request("GET", root + AUTHORITY_ROUTE)
            date = connection.getresponse().getheader("Date")
    except (OSError, http.client.HTTPException, Refused) as error:
        advice = "Check the address and the firewall, and run `gangline doctor` on the API's host."
        return Finding("api", Result.FAILED, f"cannot reach {url}: {error}", advice)
    if not date:
        return Finding("clock", Result.SKIPPED, "the API does not tell its time")
    # The header is cut to whole seconds, and renewed once a second.
    return judge_clock(time.time() - parsedate_to_datetime(date).timestamp() - 1, "the API's")


def judge_progress(progress: Json) -> Iterator[Finding]:
    troubles = []
    for part, limit in WORRYING_LAG.items():
        lags = [each["offsets"] for each in progress["lags"] if each["part"] == part]
        if not progress["processes"][part] and part != "notifier":
            detail = f"no {part} is at work" + (
                f"; {sum(lags):,} records wait" if sum(lags) else ""
            )
            advice = f"Start `gangline serve {part}`; under `up`, read logs/{part}.log in the home."
            troubles.append(Finding("lag", Result.FAILED, detail, advice))
        elif max(lags, default=0) > limit:
            detail = f"the {part} is {sum(lags):,} records behind"
            advice = "If that grows, read its log, and see docs/operating.md on sizing."
            troubles.append(Finding("lag", Result.WARNING, detail, advice))
    most = max((each["offsets"] for each in progress["lags"]), default=0)
    detail = f"the monitor and the decider work; the longest backlog is {plural(most, 'record')}"
    yield from troubles or [Finding("lag", Result.OK, detail)]


def judge_nodes(rows: list[Json]) -> Iterator[Finding]:
    working = [row for row in rows if row["state"] in ("ready", "degraded")]
    if working:
        devices = plural(sum(row["devices"] for row in working), "device")
        detail = f"{len(working):,} of {len(rows):,} take work, with {devices}"
        yield Finding("nodes", Result.OK, detail)
    elif rows:
        detail = f"none of {len(rows):,} takes work"
        yield Finding("nodes", Result.FAILED, detail, "`gangline nodes` says why.")
    else:
        advice = (
            "Run `gangline token create --role join`, and the line that it prints on each host."
        )
        yield Finding("nodes", Result.WARNING, "none has joined", advice)
    for state, advice in _NODE_ADVICE.items():
        if names := [row["name"] for row in rows if row["state"] == state]:
            yield Finding("nodes", Result.WARNING, f"{state}: {fold_nodes(names)[:200]}", advice)
