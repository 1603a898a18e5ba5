"""The replicas that use devices, in the format of MindCluster's container-manager."""

import time
from pathlib import Path

from msgspec import Struct

from gangline.agent.ledger import RUNNING, STARTING, Ledger
from gangline.agent.storage import load, try_to_store


class Entry(Struct, rename="pascal"):
    ctr_id: str
    status: str
    status_start_time: int
    description: str = ""


def statuses(ledger: Ledger) -> dict[str, str]:
    # The ledger forgets a paused launch once it has ended, but for this note of it.
    found = {held.launch.id: "paused" for held in ledger.paused.values() if held.launch.devices}
    for launch, held in ledger.held.items():
        if held.status.ended or not held.launch.devices:
            continue
        if held.paused:
            found[launch] = "pausing"
        elif held.status.state is RUNNING:
            found[launch] = "running"
        elif held.status.state is STARTING and held.resumed:
            found[launch] = "resuming"
    return found


class StatusFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        # Read back only for the times, which the ledger does not have.
        self._entries = load(path, list[Entry]) or []
        self._written = False

    def update(self, ledger: Ledger) -> None:
        known = {(each.ctr_id, each.status): each for each in self._entries}
        entries = [
            known.get(pair) or Entry(*pair, int(time.time()))
            for pair in sorted(statuses(ledger).items())
        ]
        if entries != self._entries or not self._written:
            self._entries = entries
            self._written = try_to_store(self._path, entries or None)
