"""Hippo's requests as jobs, and its slaves as nodes."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from gangline.formats.fields import Fields
from gangline.formats.hippo.applications import in_order, take_requests
from gangline.formats.hippo.slaves import take_slaves
from gangline.formats.scenario import take_sim_job
from gangline.formats.traces import bounds
from gangline.formats.traces.names import numbered_apart, safe_name
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.records import records
from gangline.formats.traces.source import Source, quoted
from gangline.model import workload as w
from gangline.model.requests import Service
from gangline.model.validation import name_problems

T = TypeVar("T")


def read_requests(source: Source, options: TraceOptions) -> w.Workload:
    workload = w.Workload()
    for request in in_order([request for _, request in _take_all(source, take_requests)]):
        for note in request.notes:
            source.count(f"{note}; requests")
        if request.document:
            workload.jobs.append(take_sim_job(fields := Fields(request.document, [])))
            fields.finish()
            for problem in fields.problems:
                source.problem(str(problem), field=request.name)
    if not workload.jobs:
        source.stop_if_problems()
        source.refuse_for_want_of("request")
    endless = sum(job.runs_for_ms is None for job in workload.jobs)
    source.count("requests with no runs_for, which never end", endless)
    return workload


def read_slaves(source: Source, options: TraceOptions) -> w.Workload:
    listed = {}
    for line, slave in _take_all(source, take_slaves):
        if slave.address in listed:
            source.problem(f"{quoted(slave.address)} is listed twice", line, "address")
        listed[slave.address] = slave
    if not 1 <= len(listed) <= bounds.NODES:
        source.refuse(f"must list from 1 to {bounds.NODES:,} slaves, not {len(listed):,}")
    slaves, workload = [listed[address] for address in sorted(listed)], w.Workload()
    names = numbered_apart([_node_name(slave.node.name) for slave in slaves])
    for name, slave in zip(names, slaves, strict=True):
        workload.nodes.append(replace(slave.node, name=name))
        if slave.service is not Service.OPEN:
            workload.happenings.append(w.ServiceChange(0, name, slave.service, slave.reason))
        if not slave.healthy:
            workload.happenings.append(w.Fault(0, name, None, "unhealthy"))
        for note in set(slave.notes):
            source.count(f"{note}; slaves")
    closed = sum(slave.service is not Service.OPEN or not slave.healthy for slave in slaves)
    source.count("slaves that take no work, being offline, frozen, dead or unhealthy", closed)
    return workload


def _take_all(source: Source, take: Callable[[Fields], Iterable[T]]) -> list[tuple[int, T]]:
    taken = []
    for line, document in records(source, dict):
        fields = Fields(document, [])
        taken += [(line, each) for each in take(fields)]
        for field, cause in fields.problems:
            source.problem(cause, line, field)
    return taken


def _node_name(host: str) -> str:
    return safe_name(host, "node") if any(name_problems("", host)) else host
