"""The SLS trace format."""

from msgspec import Struct, field
from msgspec.structs import replace

from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.records import records
from gangline.formats.traces.source import Source
from gangline.formats.traces.yarn import fields as f
from gangline.formats.traces.yarn.applications import (
    Applications,
    Tasks,
    container,
    count_opportunistic,
    job_style,
)
from gangline.formats.traces.yarn.nodes import generated_hosts, nodes_at
from gangline.model import limits
from gangline.model.units import format_duration
from gangline.model.workload import Application, Workload


class _Task(Struct):
    count: int = 1
    host: str | None = field(name="container.host", default=None)
    duration: int | None = field(name="container.duration.ms", default=None)
    old_duration: int | None = field(name="duration.ms", default=None)
    start: int | None = field(name="container.start.ms", default=None)
    end: int | None = field(name="container.end.ms", default=None)
    priority: f.Priority = field(name="container.priority", default=f.MAP_PRIORITY)
    kind: str = field(name="container.type", default="map")
    memory_mib: f.Memory = field(name="container.memory-mb", default=f.CONTAINER_MEMORY_MIB)
    cores: f.Cores = field(name="container.vcores", default=f.CONTAINER_CORES)
    devices: f.Devices = field(name="container.yarn.io/gpu", default=0)
    execution_type: str = field(name="container.execution.type", default="")
    delay: f.Milliseconds = field(name="container.request.delay", default=0)

    @property
    def runs_for_ms(self) -> int | None:
        span = None if self.start is None or self.end is None else self.end - self.start
        return next((ms for ms in (self.duration, self.old_duration, span) if ms is not None), None)


class _Record(Struct):
    """A job, or the size of the cluster."""

    nodes: f.NodeCount | None = field(name="num.nodes", default=None)
    racks: f.NodeCount = field(name="num.racks", default=1)
    style: str = field(name="am.type", default="mapreduce")
    later_style: str = field(name="yarn.sls.am.type", default="")
    start: f.Milliseconds | None = field(name="job.start.ms", default=None)
    end: f.Milliseconds | None = field(name="job.end.ms", default=None)
    queue: str | None = field(name="job.queue.name", default=None)
    user: str | None = field(name="job.user", default=None)
    id: str | int | None = field(name="job.id", default=None)
    count: int = field(name="job.count", default=1)
    label: str | None = field(name="job.label.expression", default=None)
    memory_mib: f.Memory = field(name="am.memory-mb", default=f.CONTAINER_MEMORY_MIB)
    cores: f.Cores = field(name="am.vcores", default=f.CONTAINER_CORES)
    tasks: list[_Task] = field(name="job.tasks", default_factory=list)


def read(source: Source, options: TraceOptions) -> Workload:
    applications = Applications(source)
    hosts: set[str] = set()
    cluster = None
    for line, record in records(source, _Record):
        if record.nodes is None:
            _add_job(source, applications, line, record)
            hosts.update(task.host for task in record.tasks if task.host)
        elif cluster not in (None, (record.nodes, record.racks)):
            source.problem("differs from the one given before", line, "num.nodes")
        else:
            cluster = record.nodes, record.racks
    if cluster:
        hosts.update(generated_hosts(*cluster))
    workload = Workload(nodes=nodes_at(source, hosts), applications=applications.in_order())
    if not workload.nodes and not workload.applications:
        source.refuse_for_want_of("job")
    return workload


def _add_job(source: Source, applications: Applications, line: int, record: _Record) -> None:
    style = job_style(source, record.later_style or record.style, line, "am.type")
    if record.start is None:
        return source.problem("is required", line, "job.start.ms")
    if style == "stream" and (record.end or 0) <= record.start:
        return source.problem("a stream job needs an end after its start", line, "job.end.ms")
    copies = max(1, record.count)
    groups = []
    for index, task in enumerate(record.tasks):
        if task.runs_for_ms is None or not 0 < task.runs_for_ms <= limits.DURATION_MS:
            ways = "container.duration.ms, or container.start.ms and container.end.ms"
            cause = f"needs a run time from 1ms to {format_duration(limits.DURATION_MS)}: {ways}"
            source.problem(cause, line, f"job.tasks[{index}]")
            continue
        plain = container(task.runs_for_ms, task.cores, task.memory_mib, task.priority)
        played = replace(plain, devices=task.devices, delay_ms=task.delay if style == "dag" else 0)
        groups.append(group := Tasks(task.kind, played, max(1, task.count)))
        count_opportunistic(source, task.execution_type, group.copies * copies)
        if task.host:
            source.count("tasks whose preferred host is ignored", group.copies * copies)
    if record.label:
        source.count("jobs whose node label is ignored", copies)
    job = Application(
        name="" if record.id is None else str(record.id),
        at_ms=record.start,
        stages=[],
        master_cpu_milli=record.cores * 1000,
        master_memory_mib=record.memory_mib,
        queue=record.queue or "",
        user=record.user or "",
        stream_for_ms=record.end - record.start if style == "stream" and record.end else None,
        traced_end_ms=record.end,
    )
    return applications.add(line, job, style, groups, copies)
