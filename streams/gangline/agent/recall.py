"""The ledger on disk, and what a new agent makes of it."""

from pathlib import Path

from msgspec import Struct

from gangline.agent.ledger import Held, Ledger
from gangline.agent.runner import Replica
from gangline.agent.storage import load
from gangline.model import limits
from gangline.model.base import Refused

LEDGER_FILE = "ledger.json"
LAUNCH_FILE = "launch.json"  # in each launch's folder


class Saved(Struct):
    ledger: Ledger
    offset: int | None


def read_saved(folder: Path) -> Saved | None:
    return load(folder / LEDGER_FILE, Saved)


def recall(folder: Path, launches: Path, fresh: Ledger) -> Saved:
    """What the last agent saved, if that still holds. Else `fresh`, which asks for a resync."""
    if (saved := read_saved(folder)) is None:
        # A resync would start again what has ended and was never reported.
        by_age = sorted(launches.iterdir(), key=lambda each: each.stat().st_mtime)
        for each in by_age[-limits.REPLICAS_PER_NODE :]:
            if Replica(each).was_started and (held := load(each / LAUNCH_FILE, Held)):
                fresh.held[each.name] = held
    elif (saved.ledger.node, saved.ledger.boot_id) == (fresh.node, fresh.boot_id):
        if saved.ledger.pool == fresh.pool:
            saved.ledger.shut_down = None
            return saved
        if any(not held.status.ended for held in saved.ledger.held.values()):
            raise Refused(
                f"this node still holds replicas of pool {saved.ledger.pool}; drain it first"
            )
    return Saved(fresh, None)
