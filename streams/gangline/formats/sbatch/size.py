"""From Slurm's tasks, and what each needs, to nodes that are all alike."""

from typing import NamedTuple

from gangline.formats.sbatch import values
from gangline.formats.sbatch.directives import Directives
from gangline.formats.sbatch.values import Amount
from gangline.model.node_ranges import expand_nodes

_DEVICES = ("gpu", "npu")


class Size(NamedTuple):
    """Devices, cores and memory are for each node; 0 sets no limit on the last two."""

    nodes: int
    tasks: int
    devices: int
    models: list[str]
    cores: int
    memory_mib: int
    resources: dict[str, int]

    @property
    def tasks_per_node(self) -> int:
        return _ceiling(self.tasks, self.nodes)


def size_of(lines: Directives) -> Size:
    generic = lines.get("gres", values.gres) or []
    asked = {
        name: amount
        for name in ("gpus", "gpus-per-node", "gpus-per-task")
        if (amount := lines.get(name, values.gpus))
    }
    for amount in generic:
        if amount.name in _DEVICES and asked.setdefault("gres", amount) is not amount:
            lines.refuse("gres", "a job's devices must be of one kind")
        elif amount.name in ("mps", "shard"):
            lines.refuse("gres", "for part of a device, write a job file with `devices: 0.25`")
    wanted = {name: amount.number for name, amount in asked.items()}
    nodes, tasks, most = _nodes_and_tasks(lines, wanted)
    devices = _devices(lines, wanted, nodes, most)
    if per_gpu := lines.get("ntasks-per-gpu", values.count):
        if not devices or (lines.has("ntasks") and tasks != per_gpu * devices * nodes):
            lines.refuse("ntasks-per-gpu", "does not fit the numbers of tasks and GPUs")
        else:
            most, tasks = per_gpu * devices, per_gpu * devices * nodes
            lines.note("ntasks-per-gpu", "sets the number of tasks; each sees its node's GPUs")
    cores = (lines.get("cpus-per-task", values.count) or 0) * most
    cores = cores or (lines.get("cpus-per-gpu", values.count) or 0) * devices
    cores = max(cores, lines.get("mincpus", values.count) or 0)
    return Size(
        nodes,
        tasks,
        devices,
        _models(lines, asked),
        cores,
        _memory(lines, cores or most, devices),
        {each.name: each.number for each in generic if each.name not in _DEVICES},
    )


def _nodes_and_tasks(lines: Directives, gpus: dict[str, int]) -> tuple[int, int, int]:
    """Also the most tasks that one node gets."""
    tasks, per_node = lines.get("ntasks", values.count), lines.get("ntasks-per-node", values.count)
    total, on_node = gpus.get("gpus"), gpus.get("gpus-per-node") or gpus.get("gres")
    if not (tasks or per_node) and total and gpus.get("gpus-per-task"):
        tasks = _ceiling(total, gpus["gpus-per-task"])
    if span := lines.get("nodes", values.node_range):
        nodes = min(span[1], max(span[0], _ceiling(tasks, per_node) if tasks and per_node else 1))
        if span[0] < span[1]:
            lines.note("nodes", f"the job gets {nodes}, the fewest that will do")
    elif tasks and per_node:
        nodes = _ceiling(tasks, per_node)
    elif total and on_node:
        nodes = _ceiling(total, on_node)
    else:
        nodes = len(lines.get("nodelist", expand_nodes) or [""])
        if tasks and tasks > nodes == 1:
            lines.note("ntasks", "all go on one node; give --nodes to spread them")
    if tasks and tasks < nodes:
        lines.note("nodes", f"the job gets {tasks}, since it has no more tasks, as in Slurm")
        nodes = tasks
    if tasks and per_node and tasks > nodes * per_node:
        lines.refuse("ntasks", f"is more than {nodes} nodes with {per_node} each can take")
    tasks = tasks or nodes * (per_node or 1)
    return nodes, tasks, min(per_node, tasks - nodes + 1) if per_node else _ceiling(tasks, nodes)


def _devices(lines: Directives, gpus: dict[str, int], nodes: int, tasks: int) -> int:
    if gpus.get("gpus", 0) % nodes:
        lines.refuse("gpus", f"cannot be shared evenly among {nodes} nodes")
    each: dict[str, int] = {name: gpus[name] for name in ("gres", "gpus-per-node") if name in gpus}
    if "gpus" in gpus:
        each["gpus"] = gpus["gpus"] // nodes
    if len(set(each.values())) > 1:
        lines.refuse(max(each, key=lines.line), f"disagrees with --{min(each, key=lines.line)}")
    needed = gpus.get("gpus-per-task", 0) * tasks
    if each and needed > max(each.values()):
        lines.refuse("gpus-per-task", f"needs {needed} GPUs on a node, more than the job asks for")
    return max([needed, *each.values()])


def _models(lines: Directives, asked: dict[str, Amount]) -> list[str]:
    named = {amount.model.lower(): name for name, amount in asked.items() if amount.model}
    if len(named) > 1:
        lines.refuse(max(named.values(), key=lines.line), "a job's devices must be of one kind")
    return list(named)


def _memory(lines: Directives, cores: int, devices: int) -> int:
    factors = {"mem": 1, "mem-per-cpu": cores, "mem-per-gpu": devices}
    if not (given := sorted(filter(lines.has, factors), key=lines.line)):
        return 0
    if len(given) > 1:
        lines.refuse(given[-1], f"cannot go with --{given[0]}")
    if (mib := lines.get(given[0], values.memory)) == 0:
        lines.note(given[0], "0 sets no limit, and keeps no memory from other jobs")
    return (mib or 0) * factors[given[0]]


def _ceiling(total: int, parts: int) -> int:
    return -(-total // parts)
