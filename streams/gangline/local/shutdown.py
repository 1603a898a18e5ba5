"""Bring a home's processes down, whoever started them."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Iterable

import psutil

from gangline.local.home import Home
from gangline.local.parts import (
    BROKER,
    SUPERVISOR,
    is_alive,
    record_parts,
    recorded_parts,
    supervisor_of,
)

SUPERVISED = "supervised"  # marks the folder of an agent that `up` ran
PART_GRACE_S = 10
REPLICA_GRACE_MS = 30_000


def bring_down(home: Home) -> bool:
    """Say whether anything was up."""
    was_up = any(part.process() for part in recorded_parts(home))
    if supervisor := supervisor_of(home):
        _end([supervisor.process()], 3 * PART_GRACE_S + REPLICA_GRACE_MS / 1000)
    # Whatever is left had a supervisor that was killed.
    if recorded_parts(home):
        stop_parts(home)
        stop_replicas(home)
        record_parts(home, [])
    return was_up


def stop_parts(home: Home) -> None:
    """The broker goes last, so that the others can leave their groups."""
    parts = [part for part in recorded_parts(home) if part.name != SUPERVISOR]
    _end((part.process() for part in parts if part.name != BROKER), PART_GRACE_S)
    _end((part.process() for part in parts if part.name == BROKER), PART_GRACE_S)
    home.api_file.unlink(missing_ok=True)


def stop_replicas(home: Home) -> None:
    """Those of the agents that `up` ran. An agent that was started by hand keeps its own."""
    from gangline.agent import node

    folders = [marker.parent for marker in home.path.glob(f"agents/*/{SUPERVISED}")]

    async def stop_all() -> None:
        await asyncio.gather(*(node.stop_replicas(each, REPLICA_GRACE_MS) for each in folders))

    asyncio.run(stop_all())


def _end(processes: Iterable[psutil.Process | None], grace_s: float) -> None:
    alive = [process for process in processes if process]
    for numbers, patience in [((signal.SIGTERM, signal.SIGCONT), grace_s), ((signal.SIGKILL,), 5)]:
        for process in alive:
            for number in numbers:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
        deadline = time.monotonic() + patience
        while (alive := list(filter(is_alive, alive))) and time.monotonic() < deadline:
            time.sleep(0.02)
