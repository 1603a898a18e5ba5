"""The whole story on a throwaway cluster: a training gang survives a device fault."""

import asyncio
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gangline.audit.live import verify_cluster
from gangline.audit.source import export
from gangline.local import training
from gangline.local.home import Home
from gangline.local.plan import UpOptions
from gangline.local.supervisor import Supervisor, running_cluster
from gangline.model.base import Refused
from gangline.wire.api_client import FINAL_STATES, Json

T = TypeVar("T")
NODES, DEVICES, REPLICAS = 4, 2, 3
FAULT_AFTER_STEP = 100
PATIENCE_S = 120


def run_demo(tell: Callable[[str], None], journal: Path | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="gangline-demo-") as folder:
        tell(f"Starting Apache Kafka, the monitor, the decider, the API and {NODES} agents ...")
        options = UpOptions(brokers="", nodes=NODES, devices=DEVICES)
        with running_cluster(Home(Path(folder)), options) as supervisor:
            result = _Story(supervisor, tell).play()
            if journal:
                asyncio.run(export(supervisor.settings, journal))
            tell("\nShutting everything down.")
    return result


class _Story:
    def __init__(self, supervisor: Supervisor, tell: Callable[[str], None]) -> None:
        self._supervisor, self._tell, self._home = supervisor, tell, supervisor.home
        self._client = self._home.own_client()
        self._shown: dict[tuple[str, int], int] = {}

    def play(self) -> dict[str, Any]:
        tell, client = self._tell, self._client
        tell(f"The cluster is up: {NODES} nodes, each with {DEVICES} emulated devices.")

        tell("\n1. An undisturbed run, to compare with.")
        self._submit("reference", pause=0)
        self._finish("reference", 0)

        tell("\n2. The same training again. This time a device fails.")
        self._submit("train", pause=0.02)
        self._until(lambda: f"step {FAULT_AFTER_STEP}:" in self._output("train", 0))
        victim = client.job("train")["placement"][1]
        node, device = victim["node"], victim["devices"][0]
        tell(f"   FAULT: xid-79 (fallen off the bus) on {node} device {device}, used by replica 1")
        faulted = time.time()
        client.fault(node, device, "xid-79")
        job = self._until(lambda: (row := client.job("train"))["attempts"][1:] and row)
        tell(f"   The gang was stopped and placed again: {_placement(job)}")
        resumed = self._until(
            lambda: re.search(r"training from step (\d+) at (\S+)", self._output("train", 1))
        )
        recovery_s = float(resumed[2]) - faulted
        job = self._finish("train", 1)

        tell("\n3. What came of it.")
        tell(f"   From fault to training again: {recovery_s:.2f} s, resuming at step {resumed[1]}.")
        cause, retries = job["attempts"][0]["cause"], job["retries_used"]
        tell(f"   Attempt 0 ended with cause '{cause}'; retries used: {retries}.")
        if any(each["node"] == node and device in each["devices"] for each in job["placement"]):
            raise Refused("the gang was restarted on the faulty device")
        if not np.array_equal(
            *(np.load(self._checkpoint(name)) for name in ("reference", "train"))
        ):
            raise Refused("the final weights differ from those of the undisturbed run")
        tell("   The final weights equal those of the undisturbed run, bit for bit.")
        (tally,) = asyncio.run(verify_cluster(self._supervisor.settings))
        tell(
            f"   The journal verifies: replaying its {tally.steps} steps gives the same"
            f" {tally.events} events and {tally.commands} commands."
        )
        return {
            "recovery_s": round(recovery_s, 3),
            "resumed_at_step": int(resumed[1]),
            "retries_used": job["retries_used"],
            "verified_steps": tally.steps,
        }

    def _checkpoint(self, name: str) -> Path:
        return self._home.path / f"{name}.npy"

    def _submit(self, name: str, pause: float) -> None:
        script = [sys.executable, "-P", training.__file__]
        command = [*script, str(self._checkpoint(name)), f"--pause={pause}"]
        self._client.submit(
            [{"name": name, "replicas": REPLICAS, "devices": DEVICES, "command": command}]
        )
        self._tell(
            f"   Submitted '{name}', {REPLICAS} replicas: {_placement(self._client.job(name))}"
        )

    def _finish(self, name: str, attempt: int) -> Json:
        def ended() -> Json:
            row = self._client.job(name)
            self._output(name, attempt)
            return row["state"] in FINAL_STATES and row

        if (job := self._until(ended))["state"] != "succeeded":
            raise Refused(f"job {name} {job['state']}: {job['reason']}")
        self._tell(f"   '{name}' succeeded.")
        return job

    def _output(self, name: str, attempt: int) -> str:
        """Rank 0's whole lines so far. New ones are shown, but not every checkpoint."""
        text = self._client.logs(name, 0, attempt).decode().rpartition("\n")[0]
        lines = text.splitlines()
        for line in lines[self._shown.get((name, attempt), 0) :]:
            if not re.match(r"step \d*[1-9]\d:", line):
                self._tell(f"     rank 0 | {line.partition(' at ')[0]}")
        self._shown[name, attempt] = len(lines)
        return text

    def _until(self, found: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + PATIENCE_S
        while not (value := found()):
            if time.monotonic() > deadline:
                raise Refused(f"the demo made no progress for {PATIENCE_S} s")
            self._supervisor.tend()
            time.sleep(0.1)
        return value


def _placement(job: Json) -> str:
    return ", ".join(f"{each['node']} devices {each['devices']}" for each in job["placement"])
