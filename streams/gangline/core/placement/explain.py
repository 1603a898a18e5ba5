"""Why a job waits, worked out from a copy of the state when someone asks."""

from gangline.core.placement.fit import copies, plan_gang
from gangline.core.placement.waiting import Demand, Need
from gangline.core.state import State
from gangline.model.units import format_memory, plural


def could_ever_fit(state: State, demand: Demand) -> bool:
    """Whether the gang would fit if every node known to the pool were empty and well."""
    return plan_gang(demand, state.installed.with_devices) is not None


def why_waiting(state: State, demand: Demand) -> str:
    state.free.refresh()
    wanted = " and ".join(_describe(need) for need in demand if need.replicas)
    if not state.nodes:
        return f"needs {wanted}; no node has joined its pool"
    if not could_ever_fit(state, demand):
        return f"needs {wanted}, more than all the pool's nodes could hold"
    if plan_gang(demand, state.free.with_devices):
        return "waiting behind an earlier or more urgent job"
    if len(demand) > 1:
        return f"waiting for room for {wanted}"
    fit = sum(copies(demand[0], room) * len(names) for room, names in state.free.with_devices(0))
    return f"waiting for room for {wanted}; there is room for {fit:,}"


def _describe(need: Need) -> str:
    sizes = [
        *([plural(need.devices, "device")] if need.devices else []),
        *([f"{need.cpu_milli / 1000:g} CPU"] if need.cpu_milli else []),
        *([format_memory(need.memory_mib)] if need.memory_mib else []),
    ]
    return plural(need.least, "replica") + (f" of {', '.join(sizes)}" if sizes else "")
