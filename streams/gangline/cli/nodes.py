"""Commands for nodes, their faults and the policy."""

from pathlib import Path
from typing import Annotated

import typer

from gangline.cli.output import AsJson, moment, note, plain, show, some, table
from gangline.client import Json
from gangline.local.home import Home
from gangline.model.faults import canonical_code
from gangline.model.levels import Level
from gangline.model.limits import AMPLE
from gangline.model.units import format_memory

app = typer.Typer()
policy_app = typer.Typer(
    help="Show or change time-outs, fault codes and queues.", no_args_is_help=True
)
NodeName = Annotated[str, typer.Argument(metavar="NODE")]
Reason = Annotated[str, typer.Option(help="Shown beside the node.")]


@app.command()
def nodes(
    node: Annotated[
        str | None,
        typer.Argument(metavar="[NODE]", help="Show this one, with its faults and history."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the nodes, and what each has free."""
    client = Home().client()
    if node is not None:
        show(client.node(node), as_json, node_detail)
        return
    show(client.nodes(), as_json, node_table)
    for notice in client.status()["notices"]:
        note(notice)


@app.command()
def queues(as_json: AsJson = False) -> None:
    """Show what each queue holds, against its guarantee and its limit."""
    show(Home().client().queues(), as_json, _queue_table)


def _queue_table(rows: list[Json]) -> str:
    def amounts(quantities: Json) -> str:
        shown = {
            key: format_memory(n) if key == "memory" else f"{n:,}" for key, n in quantities.items()
        }
        return ", ".join(f"{text} {key}" for key, text in shown.items()) or "-"

    def cells(row: Json) -> list[object]:
        named = {"devices", *row["guarantee"], *row["limit"]}
        used = {key: n for key, n in row["used"].items() if key in named}
        return [
            *(row["name"], row["state"], f"{row['weight']:g}", row["running"], row["waiting"]),
            *map(amounts, (used, row["guarantee"], row["limit"])),
        ]

    headings = ["QUEUE", "STATE", "WEIGHT", "RUNNING", "WAITING", "USED", "GUARANTEE", "LIMIT"]
    return table(headings, map(cells, rows))


@app.command()
def fault(
    node: NodeName,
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
    message: str = "",
    as_json: AsJson = False,
) -> None:
    """Publish a fault. Its level in the policy says what follows."""
    if clear and once:
        raise typer.BadParameter("give --clear or --once, not both")
    kind = "recover" if clear else "once" if once else "occur"
    row = Home().client().fault(node, device, code, kind, message, severity)
    show(row, as_json, _summary)
    levels = {(each["device"], each["code"]): each["level"] for each in row["faults"]}
    if levels.get((device, canonical_code(code))) == Level.NOT_HANDLE:
        note(f"{code} is at level {Level.NOT_HANDLE}, so it was only recorded.")


@app.command()
def release(
    node: NodeName,
    device: Annotated[int | None, typer.Option(min=0, help="[default: the whole node]")] = None,
    as_json: AsJson = False,
) -> None:
    """Vouch for a node or a device: end its isolation, and dismiss its faults."""
    show(Home().client().release(node, device), as_json, _summary)


@app.command()
def cordon(node: NodeName, reason: Reason = "", as_json: AsJson = False) -> None:
    """Place nothing new on a node. What runs there goes on."""
    show(Home().client().set_service(node, "cordoned", reason), as_json, _summary)


@app.command()
def uncordon(node: NodeName, as_json: AsJson = False) -> None:
    """Open a cordoned, drained or decommissioned node to work again."""
    show(row := Home().client().set_service(node, "open"), as_json, _summary)
    if row["state"] == "left":
        note("Its agent is not running. Start it again; under `up`, with `down` and `up`.")


@app.command()
def drain(
    node: NodeName,
    reason: Reason = "",
    deadline: Annotated[
        str, typer.Option(metavar="TIME", help="Let its jobs go on this long first.")
    ] = "0s",
    as_json: AsJson = False,
) -> None:
    """Cordon a node and move its jobs elsewhere, at no cost to their retries."""
    show(Home().client().set_service(node, "draining", reason, deadline), as_json, _summary)


@app.command()
def decommission(node: NodeName, reason: Reason = "", as_json: AsJson = False) -> None:
    """Move a node's jobs and shut its agent down, now and whenever it returns."""
    show(Home().client().set_service(node, "decommissioned", reason), as_json, _summary)


@app.command()
def reset(
    node: NodeName, device: Annotated[int, typer.Option(min=0)], as_json: AsJson = False
) -> None:
    """Reset a faulty, idle device. If that works, its faults are cleared."""
    show(
        Home().client().reset(node, device), as_json, lambda row: f"reset ordered; {_summary(row)}"
    )


@app.command("confirm-outage")
def confirm_outage(as_json: AsJson = False) -> None:
    """Give up the nodes that went silent together, so that their jobs restart."""
    show(Home().client().confirm_outage(), as_json, lambda _: "the silent nodes are now lost")


@policy_app.command("show")
def show_policy(as_json: AsJson = False) -> None:
    """Print the policy, in a form that `apply` takes."""
    import yaml

    policy = Home().client().policy()
    show(
        policy,
        as_json,
        lambda _: yaml.safe_dump(policy, sort_keys=False, default_flow_style=None).rstrip(),
    )


@policy_app.command("apply")
def apply_policy(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")], as_json: AsJson = False
) -> None:
    """Replace the policy, or load MindCluster's fault tables into it.

    A key that a policy file leaves out takes its default, but for `faults`, which is kept.
    """
    from gangline.formats.policy import amend_policy, read_policy_files
    from gangline.model.policy import Policy

    named = read_policy_files(files)
    # Checked here too, where a problem can be given its file's name.
    amend_policy(Policy(), named)
    documents = [document for _, document in named]
    show(Home().client().apply_policy(documents), as_json, lambda _: "policy applied")


def _summary(row: Json) -> str:
    reason = f" ({row['reason']})" if row["reason"] else ""
    free = f"{row['free_devices']} of {row['devices']} devices free"
    return plain(f"{row['name']} is {row['state']}{reason}; {free}")


def node_detail(row: Json) -> str:
    facts = {
        "pool": row["pool"],
        "jobs": ", ".join(row["jobs"]) or "none",
        "risk": f"{row['risk']:g}",
        "repair": row["repair"] or "none",
    }
    parts = ["\n".join([_summary(row), *(plain(f"{key}: {text}") for key, text in facts.items())])]
    if row["faults"]:
        faults = [
            [
                "all" if each["device"] is None else each["device"],
                *(each["code"], each["level"] or "-", "yes" if each["blocks"] else "no"),
                *(each["count"], moment(each["last_at"]), each["message"]),
            ]
            for each in row["faults"]
        ]
        headings = ["DEVICE", "FAULT", "LEVEL", "BLOCKS", "COUNT", "LATEST", "MESSAGE"]
        parts.append(table(headings, faults))
    if row["history"]:
        history = ([moment(each["time"]), each["text"]] for each in row["history"])
        parts.append(table(["TIME", "HISTORY"], history))
    return "\n\n".join(parts)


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
