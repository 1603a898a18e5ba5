"""Results in the files of YARN's Scheduler Load Simulator."""

import csv
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from gangline.model.workload import Workload
from gangline.sim.outcome import Outcome
from gangline.sim.simulation import Simulation

# One record a second, until a long run would fill the disk: the interval then keeps doubling.
RECORDS_PER_INTERVAL = 10_000


def write_job_runtimes(path: Path, workload: Workload, outcome: Outcome) -> None:
    """Milliseconds. `real` is what the trace says, and `simulate` what happened here."""
    rows: list[tuple[Any, ...]] = [
        (app.name, app.submitted, app.traced_end, app.start, app.end)
        for app in outcome.applications
    ]
    lengths = {(job.spec.name, job.at_ms): job.runs_for_ms for job in workload.jobs}
    for job in outcome.jobs:
        if (key := (job.name, round(1000 * job.submitted))) in lengths:
            traced_end = None if (ms := lengths[key]) is None else job.submitted + ms / 1000
            start = job.attempts[0].start if job.attempts else None
            rows.append((job.name, job.submitted, traced_end, start, job.ended))
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        kinds = [
            f"{kind}_{edge}_time" for kind in ("real", "simulate") for edge in ("start", "end")
        ]
        writer.writerow(["JobID", *kinds])
        for name, *times in rows:
            writer.writerow([name, *("" if each is None else round(1000 * each) for each in times)])


class Track:
    """Writes `realtimetrack.json` as the run goes. It must see each step before the accounts do."""

    def __init__(self, file: BinaryIO, simulation: Simulation, *, timing: bool) -> None:
        self._file, self._simulation, self._timing = file, simulation, timing
        self._next, self._interval, self._count = 0, 1000, 0
        self._deciding_s = 0.0
        file.write(b"[")
        simulation.world.observers.insert(0, lambda *_: self._write_until(simulation.world.now))

    def close(self, end_ms: int) -> None:
        self._write_until(end_ms + 1)
        self._file.write(b"\n]\n")

    def _write_until(self, end: int) -> None:
        while self._next < end:
            record = msgspec.json.encode({"time": self._next} | self._sample())
            self._file.write((b",\n" if self._count else b"\n") + record)
            self._count += 1
            self._interval *= 1 if self._count % RECORDS_PER_INTERVAL else 2
            self._next += self._interval

    def _sample(self) -> dict[str, float]:
        accounts, world = self._simulation.witness.accounts, self._simulation.world
        held, installed = accounts.held, accounts.installed
        sample: dict[str, float] = {
            "running.applications": self._simulation.witness.applications.running
            or accounts.placed_jobs,
            "running.containers": held.replicas,
            "cluster.allocated.memory": held.memory_mib,
            "cluster.allocated.vcores": held.cpu_milli / 1000,
            "cluster.allocated.devices": held.devices / 1000,
            "cluster.available.memory": max(installed.memory_mib - held.memory_mib, 0),
            "cluster.available.vcores": max(installed.cpu_milli - held.cpu_milli, 0) / 1000,
            "cluster.available.devices": max(installed.devices - held.devices, 0) / 1000,
        }
        for queue, amount in accounts.by_queue.items():
            sample[f"queue.{queue}.allocated.memory"] = amount.memory_mib
            sample[f"queue.{queue}.allocated.vcores"] = amount.cpu_milli / 1000
        if self._timing:
            sample["scheduler.handle.timecost"] = 1000 * (world.deciding_s - self._deciding_s)
            self._deciding_s = world.deciding_s
        return sample
