"""Clear away what a launch has outside its keeper's folder."""

from pathlib import Path

from gangline.agent.launching import cgroups, docker
from gangline.agent.launching.order import UNSWEPT, Traces


def ran_out_of_memory(traces: Traces, env: dict[str, str]) -> bool:
    if traces.container:
        return docker.OOM_MARK.exists() or docker.inspect(traces, "OOMKilled", env) == "true"
    return cgroups.ran_out_of_memory(traces.cgroups)


def sweep(folder: Path, traces: Traces, env: dict[str, str]) -> None:
    """It blocks. If an engine is down or a process will not die, the folder stays marked."""
    container_gone = not traces.container or docker.remove(traces, env)
    if cgroups.remove(traces.cgroups) and container_gone:
        (folder / UNSWEPT).unlink(missing_ok=True)
