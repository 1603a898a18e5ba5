"""Checks of this host alone."""

import asyncio
import os
import shutil
from collections import Counter
from collections.abc import Iterator

import psutil

from gangline.agent.devices.inventory import discover
from gangline.cli.doctor.findings import Finding, Result
from gangline.local.home import Home
from gangline.local.kafka import find_java
from gangline.local.parts import Part
from gangline.model.base import Refused
from gangline.model.units import format_memory, plural

LEAST_FREE_MIB, LOW_FREE_MIB = 256, 2048


def check_java() -> Iterator[Finding]:
    try:
        yield Finding("java", Result.OK, find_java())
    except Refused as refusal:
        cause, _, advice = refusal.problems[0].partition("; ")
        yield Finding("java", Result.FAILED, cause, f"{advice[:1].upper()}{advice[1:]}.")


def check_disk(home: Home) -> Iterator[Finding]:
    folder = home.nearest_existing()
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        advice = "Run as its owner, or set GANGLINE_HOME to a folder of your own."
        yield Finding("disk", Result.FAILED, f"{folder} is not a folder that you can write", advice)
        return
    free = shutil.disk_usage(folder).free >> 20
    detail = f"{format_memory(free)} free for {home.path}"
    if free >= LOW_FREE_MIB:
        yield Finding("disk", Result.OK, detail)
    else:
        advice = "Make room. On a full disk Kafka stops, and a node takes no work."
        yield Finding(
            "disk", Result.FAILED if free < LEAST_FREE_MIB else Result.WARNING, detail, advice
        )


def check_devices() -> Iterator[Finding]:
    inventory = asyncio.run(discover(None))
    if not inventory.chips:
        advice = "If it has some, make `nvidia-smi` or `npu-smi info` work."
        yield Finding("devices", Result.SKIPPED, "this host shows no GPU or NPU", advice)
        return
    readings = asyncio.run(inventory.read())
    models = Counter(each.chip.model or "of unknown model" for each in readings)
    found = ", ".join(f"{count} {model}" for model, count in models.items())
    faults = [
        f"device {index}: {fault.code}"
        for index, each in enumerate(readings)
        for fault in each.faults
    ]
    if faults:
        advice = "`gangline agent --inspect` has the details, and docs/health.md the codes."
        yield Finding("devices", Result.FAILED, f"{found}; {', '.join(faults)}", advice)
    else:
        yield Finding("devices", Result.OK, f"{found}, by {inventory.driver.name}")


def check_parts(home: Home, parts: list[Part]) -> Iterator[Finding]:
    troubles = [found for part in parts if (found := _trouble(home, part))]
    yield from troubles or [Finding("parts", Result.OK, f"{plural(len(parts), 'part')} run here")]


def _trouble(home: Home, part: Part) -> Finding | None:
    process, log = part.process(), home.logs / f"{part.name}.log"
    again = "`gangline down` and `gangline up` start it again"
    if part.state == "stopped":
        return Finding("parts", Result.WARNING, f"{part.name} has shut down", f"{again}.")
    if part.state == "restarting":
        return Finding("parts", Result.FAILED, f"{part.name} has ended", f"See why in {log}.")
    if not process:
        advice = f"See {log}. `gangline up` starts it again, and leaves replicas running."
        return Finding("parts", Result.FAILED, f"{part.name} is dead", advice)
    if process.status() == psutil.STATUS_STOPPED:
        advice = f"Run `kill -CONT {part.pid}`."
        return Finding("parts", Result.FAILED, f"{part.name} is suspended", advice)
    if part.state == "starting":
        advice = f"If that lasts, see {log}."
        return Finding("parts", Result.WARNING, f"{part.name} is still starting", advice)
    return None


def check_agent(home: Home, node: str) -> Iterator[Finding]:
    try:
        with home.lock(f"agent-{node}", "it runs"):
            advice = (
                f"Start it: `systemctl start gangline-agent`, or `gangline agent --name {node}`."
            )
            found = Finding("agent", Result.FAILED, f"no agent runs for {node}", advice)
    except Refused:
        found = Finding("agent", Result.OK, f"runs for {node}")
    yield found
