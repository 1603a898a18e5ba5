"""Scenario files: a story of nodes, jobs and events for the simulator."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gangline.formats import fields as f
from gangline.formats.documents import read_documents
from gangline.formats.jobs import take_job
from gangline.formats.policy import take_policy
from gangline.formats.reservations.events import BookingEvents
from gangline.formats.shapes import amounts
from gangline.formats.values import duration, nonzero_duration, priority
from gangline.model import limits
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.requests import Service
from gangline.model.units import parse_cpu, parse_memory, parse_whole
from gangline.model.validation import name_problems

MOST_NODES = 200_000

_devices = f.within(parse_whole, 0, limits.DEVICES_PER_NODE)
_count = f.within(parse_whole, 0, MOST_NODES)
_device = f.within(parse_whole, 0, limits.DEVICES_PER_NODE - 1)
_cpu = f.within(parse_cpu, 1, limits.CPU_MILLI)
_memory = f.within(parse_memory, 1, limits.MEMORY_MIB)


def shorthand_cluster(text: str) -> list[w.SimNode] | None:
    """`80x8` is 80 nodes of 8 devices."""
    if not (match := re.fullmatch(r"(\d{1,12})\s*[xX]\s*(\d{1,12})", text.strip())):
        return None
    count, devices = int(match[1]), int(match[2])
    if not 1 <= count <= MOST_NODES or devices > limits.DEVICES_PER_NODE:
        most = f"{MOST_NODES:,} nodes of up to {limits.DEVICES_PER_NODE} devices"
        raise Refused(f"{text}: a cluster has 1 to {most}")
    return [w.SimNode(f"node-{index}", devices) for index in range(count)]


def read_scenario(path: Path, known_nodes: list[w.SimNode]) -> w.Workload:
    """Its events may also name `known_nodes`, which come from elsewhere."""
    return scenario_in(read_documents(path), path, known_nodes)


def scenario_in(documents: list[Any], path: Path, known_nodes: list[w.SimNode]) -> w.Workload:
    if len(documents) != 1:
        raise Refused(f"{path}: must hold one scenario, not {len(documents)}")
    return parse_scenario(documents[0], str(path), known_nodes)


def parse_scenario(document: object, source: str, known_nodes: list[w.SimNode]) -> w.Workload:
    top, workload = f.Fields(document, []), w.Workload()
    for fields in _entries(top, "nodes"):
        workload.nodes += _nodes(fields, MOST_NODES - len(workload.nodes))
    if len({node.name for node in workload.nodes}) < len(workload.nodes):
        top.complain("nodes", "two nodes have the same name")
    workload.jobs = [take_sim_job(fields) for fields in _entries(top, "jobs")]
    events = _Events(known_nodes + workload.nodes, workload.jobs)
    timed = [(fields.need("at", duration, 0), fields) for fields in _entries(top, "events", False)]
    for at, fields in sorted(timed, key=lambda each: each[0]):
        workload.happenings += events.read(at, fields)
    if (policy := top.take("policy", f.mapping, None)) is not None:
        workload.policy = take_policy(top.within("policy", policy))
    if (failures := top.take("failures", f.mapping, None)) is not None:
        workload.failures = take_failures(top.within("failures", failures))
    workload.until_ms = top.take("until", duration, None)
    top.finish()
    f.refuse_any(f"{source}: {problem}" for problem in top.problems)
    return workload


def take_failures(fields: f.Fields) -> w.FailureModel:
    model = w.FailureModel(fields.need("rate", f.number(0, 100), 0.0))
    repair = fields.take("repair", nonzero_duration, model.repair_ms)
    model = replace(model, repair_ms=repair, repeat=fields.take("repeat", f.number(0, 0.99), 0.0))
    fields.finish()
    return model


def _entries(top: f.Fields, key: str, finish: bool = True) -> Iterator[f.Fields]:
    entries: list[Any] = top.take(key, f.items, [])
    for index, entry in enumerate(entries):
        fields = top.within(f"{key}[{index}]", entry)
        if isinstance(entry, dict):
            yield fields
            if finish:
                fields.finish()


def _nodes(fields: f.Fields, most: int) -> list[w.SimNode]:
    name, count = fields.need("name", f.word, "node"), fields.take("count", _count, None)
    for problem in name_problems("name", name if count is None else f"{name}-{count}"):
        fields.complain(*problem)
    node = _equipped(fields, w.SimNode(name, 8))
    if count is None:
        return [node]
    if count > most:
        fields.complain("count", f"makes more than the limit of {MOST_NODES:,} nodes")
        return []
    return [replace(node, name=f"{name}-{index}") for index in range(count)]


def _equipped(fields: f.Fields, node: w.SimNode) -> w.SimNode:
    return w.SimNode(
        node.name,
        fields.take("devices", _devices, node.devices),
        fields.take("model", f.word, node.model),
        fields.take("cpu", _cpu, node.cpu_milli),
        fields.take("memory", _memory, node.memory_mib),
        fields.take("labels", f.text_map, node.labels),
        fields.take("resources", amounts, node.resources),
        fields.take("dedicated", f.words, node.dedicated),
        fields.take("queues", f.words, node.queues),
        fields.take("production_only", f.flag, node.production_only),
        fields.take("npu_cores", f.within(parse_whole, 0, 1000), node.npu_cores),
        node.address,
        fields.take("board", f.word, node.board),
        fields.take("can_reset", f.flag, node.can_reset),
        fields.take("can_reboot", f.flag, node.can_reboot),
    )


def take_sim_job(fields: f.Fields) -> w.SimJob:
    return w.SimJob(
        take_job(fields, w.SIMULATED),
        fields.take("at", duration, 0),
        fields.take("runs_for", duration, None),
        fields.take("stops_in", duration, 0),
        fields.take("fails_to_start", f.flag, False),
        fields.take("user", f.word, "")[: limits.NAME_LENGTH] or w.NO_USER,
    )


class _Events:
    """Read in order of time, since a resize changes which devices later events may name."""

    def __init__(self, nodes: list[w.SimNode], jobs: list[w.SimJob]) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._sizes = {job.spec.name: job.spec.replicas for job in sorted(jobs, key=_size)}
        self._arrays = {job.spec.name for job in jobs if job.spec.array}
        self._kinds: dict[str, Callable[[int, f.Fields], w.Happening]] = {
            "fault": lambda at, fields: self._fault(at, fields, clear=False),
            "clear": lambda at, fields: self._fault(at, fields, clear=True),
            "reset": self._reset,
            "cordon": lambda at, fields: self._service(at, fields, Service.CORDONED),
            "uncordon": lambda at, fields: self._service(at, fields, Service.OPEN),
            "release": self._release,
            "drain": lambda at, fields: self._service(at, fields, Service.DRAINING),
            "outage": self._outage,
            "resize": self._resize,
            "crash": self._crash,
            "cancel": lambda at, fields: w.Cancel(at, self._job(fields)),
            "update": self._update,
            "hold": lambda at, fields: w.Update(at, self._job(fields), held=True),
            "unhold": lambda at, fields: w.Update(at, self._job(fields), held=False),
            "requeue": lambda at, fields: w.Requeue(at, self._job(fields)),
            **BookingEvents().kinds,
            "confirm_outage": lambda at, fields: w.Confirmation(at),
            "policy": lambda at, fields: w.PolicyChange(at, take_policy(fields)),
        }

    def read(self, at: int, event: f.Fields) -> list[w.Happening]:
        happenings = []
        for kind, read in self._kinds.items():
            if (details := event.take(kind, f.mapping, None)) is not None:
                fields = event.within(kind, details)
                happenings.append(read(at, fields))
                fields.finish()
        if not event.finish() and not happenings:
            event.complain("at", f"nothing happens then; add one of {', '.join(self._kinds)}")
        return happenings

    def _node(self, fields: f.Fields) -> w.SimNode:
        name = fields.need("node", f.word, "")
        if name and name not in self._nodes:
            fields.complain("node", f"no node is named {name}")
        return self._nodes.get(name) or w.SimNode(name, limits.DEVICES_PER_NODE)

    def _job(self, fields: f.Fields) -> str:
        name = fields.need("job", f.word, "")
        if name and name not in self._sizes and name.rpartition("_")[0] not in self._arrays:
            fields.complain("job", f"no job is named {name}")
        return name

    def _fault(self, at: int, fields: f.Fields, *, clear: bool) -> w.Fault:
        node = self._node(fields)
        device, code = fields.take("device", _devices, None), fields.need("code", f.word, "")
        if device is not None and device >= node.devices and not clear:
            fields.complain("device", f"{node.name} has {node.devices} devices, numbered from 0")
        code, heals = code[: limits.NAME_LENGTH], fields.take("heals", f.flag, False)
        return w.Fault(
            at,
            node.name,
            device,
            code or "unknown",
            clear,
            heals,
            severity=fields.take("severity", f.within(parse_whole, 0, 3), None),
            once=fields.take("once", f.flag, False),
            silent=fields.take("silent", f.flag, False),
        )

    def _release(self, at: int, fields: f.Fields) -> w.Release:
        return w.Release(at, self._node(fields).name, fields.take("device", _device, None))

    def _reset(self, at: int, fields: f.Fields) -> w.Reset:
        return w.Reset(at, self._node(fields).name, fields.need("device", _device, 0))

    def _service(self, at: int, fields: f.Fields, service: Service) -> w.ServiceChange:
        node, reason = self._node(fields), fields.take("reason", f.text, "")[: limits.TEXT_LENGTH]
        deadline = fields.take("deadline", duration, 0) if service is Service.DRAINING else 0
        return w.ServiceChange(at, node.name, service, reason, deadline)

    def _outage(self, at: int, fields: f.Fields) -> w.Outage:
        node, lasts = self._node(fields), fields.take("lasts", duration, None)
        return w.Outage(at, node.name, lasts, fields.take("reboot", f.flag, False))

    def _resize(self, at: int, fields: f.Fields) -> w.Join:
        node = _equipped(fields, self._node(fields))
        if node.name in self._nodes:
            self._nodes[node.name] = node
        return w.Join(at, node)

    def _update(self, at: int, fields: f.Fields) -> w.Update:
        return w.Update(
            at,
            self._job(fields),
            fields.take("time_limit", duration, None),
            fields.take("priority", priority, None),
            fields.take("queue", f.word, None),
        )

    def _crash(self, at: int, fields: f.Fields) -> w.Crash:
        job = self._job(fields)
        last = self._sizes.get(job, limits.REPLICAS_PER_JOB) - 1
        replica = fields.take("replica", f.within(parse_whole, 0, last), 0)
        return w.Crash(at, job, replica, fields.take("exit_code", f.within(parse_whole, 0, 255), 1))


def _size(job: w.SimJob) -> int:
    return job.spec.replicas
