"""Commands for nodes and their faults, and for queues."""

from typing import Annotated

import typer

from gangline.cli.completion import complete_node
from gangline.cli.node_pages import node_detail, node_summary, nodes_by_state, queue_table
from gangline.cli.output import AsJson, note, show, some, table
from gangline.client import Json
from gangline.local.home import Home
from gangline.model.faults import canonical_code
from gangline.model.levels import Level
from gangline.model.limits import AMPLE
from gangline.model.node_ranges import expand_nodes, fold_nodes
from gangline.model.units import format_memory

app = typer.Typer()
Nodes = Annotated[
    list[str],
    typer.Argument(
        metavar="NODES",
        help="Names or ranges, such as 'gpu[01-64]'.",
        autocompletion=complete_node,
    ),
]
Reason = Annotated[str, typer.Option(help="Shown beside the node.")]


@app.command()
def nodes(
    lists: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NODES",
            help="Only these. One name shows its faults and history.",
            autocompletion=complete_node,
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the nodes, and what each has free."""
    names = node_names(lists) if lists else None
    client = Home().client()
    if names and _is_one_name(lists or []):
        show(client.node(names[0]), as_json, node_detail)
        return
    show(client.request("GET", "nodes", nodes=names and fold_nodes(names)), as_json, node_table)
    for notice in client.status()["notices"]:
        note(notice)


@app.command()
def queues(as_json: AsJson = False) -> None:
    """Show what each queue holds, against its guarantee and its limit."""
    show(Home().client().queues(), as_json, queue_table)


@app.command()
def fault(
    lists: Nodes,
    code: Annotated[str, typer.Option(help="Such as xid-79.")],
    device: Annotated[int | None, typer.Option(min=0, help="[default: the whole node]")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="The fault is over.")] = False,
    once: Annotated[bool, typer.Option("--once", help="An event with no duration.")] = False,
    severity: Annotated[
        int | None,
        typer.Option(
            min=0, max=3, help="From 0, a suggestion, to 3, critical. For unlisted codes."
        ),
    ] = None,
    message: Annotated[str, typer.Option(help="Shown beside the fault.")] = "",
    as_json: AsJson = False,
) -> None:
    """Publish a fault. Its level in the policy says what follows."""
    if clear and once:
        raise typer.BadParameter("give --clear or --once, not both")
    kind = "recover" if clear else "once" if once else "occur"
    event = {"device": device, "code": code, "kind": kind, "message": message}
    row = _act(lists, "faults", event | {"severity": severity}, as_json)[0]
    levels = {(each["device"], each["code"]): each["level"] for each in row["faults"]}
    if levels.get((device, canonical_code(code))) == Level.NOT_HANDLE:
        note(f"{code} is at level {Level.NOT_HANDLE}, so it was only recorded.")


@app.command()
def release(
    lists: Nodes,
    device: Annotated[int | None, typer.Option(min=0, help="[default: the whole node]")] = None,
    as_json: AsJson = False,
) -> None:
    """Vouch for a node or a device: end its isolation, and dismiss its faults."""
    _act(lists, "release", {"device": device}, as_json)


@app.command()
def cordon(lists: Nodes, reason: Reason = "", as_json: AsJson = False) -> None:
    """Place nothing new on a node. What runs there goes on."""
    _act(lists, "service", {"service": "cordoned", "reason": reason}, as_json)


@app.command()
def uncordon(lists: Nodes, as_json: AsJson = False) -> None:
    """Open a cordoned, drained or decommissioned node to work again."""
    rows = _act(lists, "service", {"service": "open"}, as_json)
    if left := fold_nodes(row["name"] for row in rows if row["state"] == "left"):
        note(
            f"The agent is not running on {left}. Start it again; under `up`, with `down` and `up`."
        )


@app.command()
def drain(
    lists: Nodes,
    reason: Reason = "",
    deadline: Annotated[
        str, typer.Option(metavar="TIME", help="Let its jobs go on this long first.")
    ] = "0s",
    run: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="Run this here for each node once it is empty, then reopen the node."
            " {node} and GANGLINE_NODE are its name.",
        ),
    ] = None,
    max_unavailable: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Nodes out at once. [default: 1]")
    ] = None,
    reboot: Annotated[
        bool, typer.Option("--reboot", help="The command reboots the node; wait for that.")
    ] = False,
    settle: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A node must stay healthy this long. [default: 30s]"),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="For the command, then for the return. [default: 30m]"),
    ] = None,
    resume: Annotated[
        bool | None,
        typer.Option(
            "--resume/--restart",
            help="Go on with an unfinished roll that is old or had another command, or begin anew.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Cordon nodes and move their jobs, at no cost to retries. With --run, a few at a time."""
    if run is None:
        if reboot or any(each is not None for each in (max_unavailable, settle, timeout, resume)):
            raise typer.BadParameter("the options of a rolling drain need --run COMMAND")
        body = {"service": "draining", "reason": reason, "deadline": deadline}
        _act(lists, "service", body, as_json)
        return
    from gangline.cli.roll import roll_through

    times = {"--deadline": deadline, "--settle": settle or "30s", "--timeout": timeout or "30m"}
    roll_through(
        node_names(lists), run, max_unavailable or 1, reason, times, reboot, resume, as_json
    )


@app.command()
def decommission(lists: Nodes, reason: Reason = "", as_json: AsJson = False) -> None:
    """Move a node's jobs and shut its agent down, now and whenever it returns."""
    _act(lists, "service", {"service": "decommissioned", "reason": reason}, as_json)


@app.command()
def reset(
    lists: Nodes,
    device: Annotated[int, typer.Option(min=0, help="Its index on the node.")],
    as_json: AsJson = False,
) -> None:
    """Reset a faulty, idle device. If that works, its faults are cleared."""
    _act(lists, "reset", {"device": device}, as_json, "reset ordered; ")


@app.command("confirm-outage")
def confirm_outage(as_json: AsJson = False) -> None:
    """Give up the nodes that went silent together, so that their jobs restart."""
    show(Home().client().confirm_outage(), as_json, lambda _: "the silent nodes are now lost")


def node_names(lists: list[str]) -> list[str]:
    try:
        return expand_nodes(*lists)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="NODES") from None


def _is_one_name(lists: list[str]) -> bool:
    """By how it is written, so that a program gets a list for a range of one node too."""
    return lists == node_names(lists)[:1]


def _act(lists: list[str], action: str, body: Json, as_json: bool, lead: str = "") -> list[Json]:
    body = body | {"nodes": node_names(lists)}
    rows: list[Json] = Home().client().request("POST", "nodes", action, body=body)
    if _is_one_name(lists):
        show(rows[0], as_json, lambda row: lead + node_summary(row))
    else:
        show(rows, as_json, lambda _: lead + nodes_by_state(rows))
    return rows


def node_table(rows: list[Json]) -> str:
    def cells(row: Json) -> list[object]:
        return [
            *(row[key] for key in ("name", "state", "pool")),
            f"{row['free_devices']}/{row['devices']}",
            "ample" if 1000 * row["cpu"] == AMPLE else f"{row['free_cpu']:g}/{row['cpu']:g}",
            "ample"
            if row["memory_mib"] == AMPLE
            else "/".join(format_memory(row[key]) for key in ("free_memory_mib", "memory_mib")),
            some(row["jobs"]),
            row["reason"],
        ]

    headings = [
        "NAME",
        "STATE",
        "POOL",
        "FREE DEVICES",
        "FREE CPU",
        "FREE MEMORY",
        "JOBS",
        "REASON",
    ]
    return table(headings, map(cells, rows)) if rows else "no node has joined"
