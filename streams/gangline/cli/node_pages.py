"""Nodes and queues, in words for people."""

from gangline.cli.output import moment, plain, table
from gangline.client import Json
from gangline.model.node_ranges import fold_nodes
from gangline.model.units import format_memory


def nodes_by_state(rows: list[Json]) -> str:
    groups: dict[str, list[str]] = {}
    for row in rows:
        groups.setdefault(_state(row), []).append(row["name"])
    return "\n".join(plain(f"{fold_nodes(names)}: {state}") for state, names in groups.items())


def _state(row: Json) -> str:
    return f"{row['state']} ({row['reason']})" if row["reason"] else str(row["state"])


def node_summary(row: Json) -> str:
    free = f"{row['free_devices']} of {row['devices']} devices free"
    return plain(f"{row['name']} is {_state(row)}; {free}")


def node_detail(row: Json) -> str:
    facts = {
        "pool": row["pool"],
        "jobs": ", ".join(row["jobs"]) or "none",
        "risk": f"{row['risk']:g}",
        "repair": row["repair"] or "none",
    }
    parts = [
        "\n".join([node_summary(row), *(plain(f"{key}: {text}") for key, text in facts.items())])
    ]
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


def queue_table(rows: list[Json]) -> str:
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
