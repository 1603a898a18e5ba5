"""Commands for nodes, their faults and the policy."""

from pathlib import Path
from typing import Annotated

import typer

from gangline.cli.output import AsJson, note, plain, show, some, table
from gangline.client import Json
from gangline.local.home import Home
from gangline.model.limits import AMPLE
from gangline.model.units import format_memory

app = typer.Typer()
policy_app = typer.Typer(
    help="Show or change time-outs, fault codes and queues.", no_args_is_help=True
)
NodeName = Annotated[str, typer.Argument(metavar="NODE")]
Reason = Annotated[str, typer.Option(help="Shown beside the node.")]


@app.command()
def nodes(as_json: AsJson = False) -> None:
    """List the nodes, and what each has free."""
    client = Home().client()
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
    message: str = "",
    as_json: AsJson = False,
) -> None:
    """Publish a fault. A fatal one takes the device out of service until it is cleared."""
    row = Home().client().fault(node, device, code, "recover" if clear else "occur", message)
    show(row, as_json, _summary)
    same = [
        each for each in row["faults"] if (each["device"], each["code"]) == (device, code.lower())
    ]
    if same and not same[0]["fatal"]:
        note(f"The policy counts {code} as harmless, so it was only recorded.")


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
def apply_policy(file: Path, as_json: AsJson = False) -> None:
    """Replace the policy. A key that the file leaves out takes its default."""
    from gangline.formats.policy import policy_document, read_policy

    document = policy_document(read_policy(file))
    show(Home().client().apply_policy(document), as_json, lambda _: "policy applied")


def _summary(row: Json) -> str:
    reason = f" ({row['reason']})" if row["reason"] else ""
    free = f"{row['free_devices']} of {row['devices']} devices free"
    return plain(f"{row['name']} is {row['state']}{reason}; {free}")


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
