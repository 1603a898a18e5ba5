"""What an agent tells a keeper, and the files in which the keeper answers."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from gangline.model.programs import Program

# In the keeper's folder, which only the agent can enter.
CONTROL, DOOR, OUTPUT = Path("control"), Path("door"), Path("output.log")
TRACES, PROCESS, EXIT = Path("traces.json"), Path("process.json"), Path("exit.json")
UNSWEPT = Path("unswept")  # there until its processes, container and cgroups are gone
# In the replica's own folder. It can only read what is in `INFO`.
PROGRESS, INFO = Path("progress"), Path("info")
STOP_REASON, GANG_FILE = "stop-reason", "gang.json"

COULD_NOT_START = 127
OUTPUT_MIB = 256


class HangRule(Struct):
    after_s: float
    by_progress: bool
    real_devices: bool


class Hardware(Struct):
    """A replica's part of its node. A limit of 0 is none."""

    cpu_milli: int = 0
    memory_mib: int = 0
    nvidia: list[str] = []  # UUIDs or indexes
    device_files: list[str] = []
    host_files: list[str] = []  # a driver's libraries and tools, for a container


class Engine(Struct):
    command: list[str] = []
    options: list[str] = []

    @property
    def name(self) -> str:
        return Path(self.command[0]).name if self.command else ""

    @property
    def is_apptainer(self) -> bool:
        return self.name in ("apptainer", "singularity")


class Traces(Struct):
    """What a launch has outside its keeper's folder. On disk before any of it exists."""

    user: str = ""  # empty for the agent's own account
    home: str = ""  # the replica's own folder
    output: str = ""
    cgroups: list[str] = []
    engine: Engine = field(default_factory=Engine)
    container: str = ""  # its name, with a Docker-compatible engine
    keep_ms: int | None = None


class Order(Struct):
    program: Program
    traces: Traces = field(default_factory=Traces)
    # Variables that the program's own may replace, and those that they may not.
    defaults: dict[str, str] = {}
    fixed: dict[str, str] = {}
    grace_s: float = 0
    lease_s: float | None = None
    hang: HangRule | None = None
    hardware: Hardware | None = None
    rank_table_folder: str = ""
    secrets: str = ""  # a folder, for jobs of the agent's own account
    secret_command: list[str] = []
    agent_env: dict[str, str] = {}  # for the engine and the secret command
    output_bytes: int = OUTPUT_MIB << 20


class Entry(Struct):
    """One more command to run inside a replica."""

    command: list[str]
    terminal: bool
    env: dict[str, str]


class Exit(Struct):
    code: int
    message: str = ""
    aborted: bool = False
    ended_at: int = 0


class NodeAtFault(Exception):
    """A start failed for a reason that no job can cause, so it must cost the job no retry."""


def failed_by_node(error: object) -> str:
    return f"could not be started by its node: {error}"


def sendable(env: Mapping[str, str]) -> dict[str, str]:
    """Without what is not UTF-8, which JSON cannot carry."""
    return {
        name: value
        for name, value in env.items()
        if (name + value).encode(errors="ignore").decode() == name + value
    }
