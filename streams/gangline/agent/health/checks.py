"""Tests of a node's fitness: the built-in ones, and the operator's commands."""

import asyncio
import contextlib
import os
import re
import shlex
import signal
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gangline.agent.runner import last_words
from gangline.agent.storage import load, try_to_store
from gangline.agent.worker import Worker

INFINIBAND = Path("/sys/class/infiniband")
BUILT_IN_TIMEOUT_S = 10
# The name under which a driver that cannot be read is reported.
DEVICES = "devices"
_RESERVED = ("disk", "mount", "infiniband", DEVICES)


class When(StrEnum):
    PERIODIC = "periodic"
    BEFORE = "before"  # a job
    AFTER = "after"
    RETURN = "return"  # at the agent's start, and after a reset


class Check(NamedTuple):
    name: str
    when: frozenset[When]
    # Given variables for a command, it says what is wrong, if anything.
    run: Callable[[Mapping[str, str]], Awaitable[str | None]]
    # It says nothing of any device, so it must not use up a device's resets.
    of_host: bool = False


class CheckCommand(NamedTuple):
    name: str
    when: frozenset[When]
    command: list[str]


class CheckOptions(NamedTuple):
    commands: list[CheckCommand]
    disks: list[Path]
    mounts: list[Path]
    ports: list[str]
    min_free_mib: int
    every_s: float
    timeout_s: float


def parse_check(setting: object) -> CheckCommand:
    found = re.fullmatch(
        r"([a-z0-9][a-z0-9_-]{0,63})(?::([a-z,]+))?=(.*\S.*)", str(setting), re.DOTALL
    )
    if not found:
        raise ValueError("must be NAME=COMMAND or NAME:WHEN,...=COMMAND, with a lower-case name")
    if found[1] in _RESERVED:
        raise ValueError(f"{found[1]} is the name of a built-in check")
    times = found[2].split(",") if found[2] else list(When)
    if not set(times) <= set(When):
        raise ValueError(f"WHEN must be among: {', '.join(When)}")
    return CheckCommand(found[1], frozenset(map(When, times)), shlex.split(found[3]))


def build_checks(options: CheckOptions, ports_file: Path | None) -> list[Check]:
    ports = Ports(options.ports, ports_file)
    return [
        _built_in(
            "disk",
            {str(path): partial(_disk, path, options.min_free_mib) for path in options.disks},
        ),
        _built_in("mount", {str(path): partial(_mount, path) for path in options.mounts}),
        _built_in("infiniband", {"ports": ports.problem}),
        *(
            Check(name, when, partial(_command, command, options.timeout_s))
            for name, when, command in options.commands
        ),
    ]


def _built_in(name: str, probes: dict[str, Callable[[], str | None]]) -> Check:
    workers = {subject: Worker(BUILT_IN_TIMEOUT_S) for subject in probes}

    async def probe(subject: str) -> str | None:
        try:
            problem = await workers[subject].call(probes[subject])
        except OSError as error:
            problem = error.strerror or str(error)
        return problem and f"{subject}: {problem}"

    async def run(_: Mapping[str, str]) -> str | None:
        return "; ".join(filter(None, await asyncio.gather(*map(probe, probes)))) or None

    return Check(name, frozenset({When.PERIODIC, When.RETURN}), run, of_host=True)


def _disk(path: Path, min_free_mib: int) -> str | None:
    """An amount and not a share, since a large disk that is nearly full still has room."""
    usage = os.statvfs(path)
    if (free_mib := usage.f_bavail * usage.f_frsize >> 20) < min_free_mib:
        return f"only {free_mib} MiB are free"
    return "no inode is free" if usage.f_files and not usage.f_favail else None


def _mount(path: Path) -> str | None:
    os.statvfs(path)  # asks the server, where a `stat` could be answered from a cache
    return None if path.resolve().is_mount() else "nothing is mounted there"


class Ports:
    """Those that are named, or else those ever seen active: an uncabled port is no fault."""

    def __init__(self, named: list[str], file: Path | None) -> None:
        self._learns, self._file = not named, file
        self._wanted = (
            {each if ":" in each else f"{each}:1" for each in named}
            or load(file, set[str])
            or set()
        )

    def problem(self) -> str | None:
        states = {
            f"{file.parents[2].name}:{file.parent.name}": _port_state(file)
            for file in INFINIBAND.glob("*/ports/*/state")
        }
        active = {port for port, state in states.items() if state == "ACTIVE"}
        if self._learns and active - self._wanted:
            self._wanted |= active
            if self._file:
                try_to_store(self._file, self._wanted)
        down = sorted(self._wanted - active)
        return ", ".join(f"{port} is {states.get(port, 'missing')}" for port in down) or None


def _port_state(file: Path) -> str:
    try:
        return file.read_text().rpartition(":")[2].strip()  # such as `4: ACTIVE`
    except OSError:
        return "unreadable"


async def _command(
    command: list[str], timeout_s: float, variables: Mapping[str, str]
) -> str | None:
    try:
        # A file and not a pipe, which a child that stays behind would hold open.
        with tempfile.TemporaryFile() as output:
            process = await asyncio.create_subprocess_exec(
                *command,
                env={**os.environ, **variables},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                status = await asyncio.wait_for(process.wait(), timeout_s)
            except TimeoutError:
                return f"timed out after {timeout_s:g}s"
            finally:
                if process.returncode is None:
                    with contextlib.suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
            return f"ended with status {status}{last_words(output)}" if status else None
    except OSError as error:
        return f"cannot be run: {error}"
