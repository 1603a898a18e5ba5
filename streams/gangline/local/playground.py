"""A throwaway cluster to explore: simulated racks, and real training beside them."""

import asyncio
import contextlib
import itertools
import signal
import sys
import tempfile
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from gangline.audit.source import export
from gangline.local import training
from gangline.local.home import Home
from gangline.local.plan import UpOptions
from gangline.local.showcase import QUEUES, showcase
from gangline.local.supervisor import Supervisor, running_cluster
from gangline.model.base import Refused
from gangline.sim.live import LiveRun
from gangline.sim.stage import Costs
from gangline.wire.api_client import FINAL_STATES, Client, Json
from gangline.wire.bus import connect
from gangline.wire.tasks import until_first_ends

AGENTS, DEVICES = 2, 8
OPTIONS = UpOptions("", AGENTS, DEVICES, label=("rack=this host",))
POLICY = {"queues": QUEUES, "node_timeout": "20s", "min_run_time": "30s"}
FAULT_AFTER_S, FAULT_LASTS_S, LOOK_EVERY_S = 25, 120, 5


def keep_demo(ready: Callable[[dict[str, str]], None], journal: Path | None) -> None:
    """Until Ctrl-C, or for a day."""
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="gangline-demo-") as folder,
        running_cluster(Home(Path(folder)), OPTIONS) as supervisor,
    ):
        home = supervisor.home
        client = home.own_client()
        client.apply_policy(POLICY)

        def announce() -> None:
            ready({"console": client.request("POST", "codes")["url"], "home": str(home.path)})

        asyncio.run(_play(supervisor, client, announce))
        if journal:
            asyncio.run(export(supervisor.settings, journal))


def welcome(found: dict[str, str]) -> str:
    return (
        f"Console  {found['console']}\n"
        f"Commands export GANGLINE_HOME={found['home']}\n"
        "The sim-* nodes and their jobs are simulated. Jobs in the default queue really run, on\n"
        "node-0 and node-1; train-1 is one, with output to read. Ctrl-C removes everything.\n"
        "ready"
    )


async def _play(supervisor: Supervisor, client: Client, announce: Callable[[], None]) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async def tend() -> None:
        while True:
            supervisor.tend()
            await asyncio.sleep(0.5)

    async def host() -> None:
        while len(await asyncio.to_thread(client.nodes)) < len(workload.nodes) + AGENTS:
            await asyncio.sleep(0.5)
        await asyncio.to_thread(_reserve, client)
        await asyncio.to_thread(announce)
        await _train(client, supervisor.home.folder("checkpoints"))

    workload = showcase()
    async with connect(supervisor.settings) as bus, bus.producer() as producer:
        live = LiveRun(bus, producer, 0, 1, Costs())
        await until_first_ends(live.play(workload, stopping, lambda: None), tend(), host())


def _reserve(client: Client) -> None:
    midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)

    def at(hours: int) -> str:
        return (midnight + timedelta(hours=hours)).isoformat()

    for wanted in (
        {
            "name": "launch-finetune",
            "queue": "product",
            "devices": 128,
            "from": at(57),
            "for": "36h",
        },
        {
            "name": "nightly-eval",
            "queue": "product",
            "devices": 32,
            "from": at(25),
            "for": "5h",
            "every": "1d",
        },
        {"name": "rack-e-cabling", "maintenance": "sim-e[01-14]", "from": at(128), "for": "10h"},
    ):
        client.request("POST", "reservations", body=wanted)


async def _train(client: Client, folder: Path) -> None:
    """One real job after another, with output to read. A device fails under each, once."""
    for number in itertools.count(1):
        script = [sys.executable, "-P", training.__file__, str(folder / f"{number}.npy")]
        command = [*script, "--steps=3000", "--pause=0.2"]
        spec = {"name": f"train-{number}", "replicas": 3, "devices": 2, "command": command}
        # A visitor may have changed the queues, or taken the nodes out of service.
        with contextlib.suppress(Refused):
            (job,) = await asyncio.to_thread(client.submit, [spec | {"retries": 3}])
            await asyncio.sleep(FAULT_AFTER_S)
            await _fail_a_device(client, await asyncio.to_thread(client.job, job["id"]))
            while job["state"] not in FINAL_STATES:
                await asyncio.sleep(LOOK_EVERY_S)
                job = await asyncio.to_thread(client.job, job["id"])
        await asyncio.sleep(LOOK_EVERY_S)


async def _fail_a_device(client: Client, job: Json) -> None:
    if job["state"] == "running":
        node, device = job["placement"][1]["node"], job["placement"][1]["devices"][0]
        words = "uncorrectable double-bit ECC error"
        await asyncio.to_thread(client.fault, node, device, "xid-48", "occur", words)
        await asyncio.sleep(FAULT_LASTS_S)
        await asyncio.to_thread(client.fault, node, device, "xid-48", "recover")
