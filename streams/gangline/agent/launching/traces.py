"""Clear away what a launch has outside its keeper's folder."""

from gangline.agent.launching import cgroups, docker
from gangline.agent.launching.order import Traces


def ran_out_of_memory(traces: Traces, env: dict[str, str]) -> bool:
    if traces.container:
        return docker.OOM_MARK.exists() or docker.inspect(traces, "OOMKilled", env) == "true"
    return cgroups.ran_out_of_memory(traces.cgroups)


def sweep(traces: Traces, env: dict[str, str]) -> None:
    """It may be repeated, and it blocks."""
    if traces.container:
        docker.remove(traces, env)
    cgroups.remove(traces.cgroups)
