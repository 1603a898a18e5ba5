"""What `agent --inspect` found, in words for people."""

from typing import Any

from gangline.cli.output import plain, table


def host_page(found: dict[str, Any]) -> str:
    columns = ("index", "model", "memory_mib", "bus_id", "uuid", "board")
    devices = table(
        [*(column.upper().replace("_", " ") for column in columns), "PROCESSES", "HEALTH"],
        (
            [
                *(each[column] for column in columns),
                len(each["pids"]),
                ",".join(each["faults"]) or "ok",
            ]
            for each in found["devices"]
        ),
    )
    facts = {"devices from": found["driver"], "Xids from": found["xids_from"]} | found["labels"]
    return "\n\n".join(
        [
            "\n".join(plain(f"{key}: {value}") for key, value in facts.items() if value),
            devices if found["devices"] else "no devices",
            table(
                ["CHECK", "RESULT"],
                ([each["name"], each["problem"] or "ok"] for each in found["checks"]),
            ),
        ]
    )
