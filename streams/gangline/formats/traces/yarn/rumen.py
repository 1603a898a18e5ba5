"""MapReduce job history, as Rumen writes it."""

from typing import Annotated

from msgspec import Meta, Struct, field

from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.records import records
from gangline.formats.traces.source import Source
from gangline.formats.traces.yarn import fields as f
from gangline.formats.traces.yarn.applications import Applications, Tasks, container
from gangline.formats.traces.yarn.nodes import nodes_at
from gangline.model import limits
from gangline.model.workload import Application, Workload

_Moment = Annotated[int, Meta(ge=-1, le=2**53)]  # -1 stands for unknown


class _Attempt(Struct, rename="camel"):
    host_name: str | None = None
    start_time: _Moment = -1
    finish_time: _Moment = -1


class _Task(Struct):
    attempts: list[_Attempt] = field(default_factory=list)


class _Job(Struct, rename="camel"):
    submit_time: _Moment
    finish_time: _Moment = -1
    id: str | None = field(name="jobID", default=None)
    user: str | None = None
    queue: str | None = None
    map_tasks: list[_Task] = field(default_factory=list)
    reduce_tasks: list[_Task] = field(default_factory=list)


def read(source: Source, options: TraceOptions) -> Workload:
    applications = Applications(source)
    hosts: set[str] = set()
    arrivals = []
    for line, job in records(source, _Job):
        if job.submit_time < 0:
            source.count("jobs skipped for want of an arrival time")
            continue
        groups = [
            *_tasks(source, "map", job.map_tasks, f.MAP_PRIORITY, hosts),
            *_tasks(source, "reduce", job.reduce_tasks, f.REDUCE_PRIORITY, hosts),
        ]
        application = Application(
            name=job.id or "",
            at_ms=job.submit_time,
            stages=[],
            queue=job.queue or "",
            user=job.user or "",
            traced_end_ms=job.finish_time if job.finish_time >= job.submit_time else None,
        )
        applications.add(line, application, "mapreduce", groups)
        if groups:
            arrivals.append(job.submit_time)
    if not arrivals:
        source.refuse_for_want_of("job")
    source.remark("Rumen gives no sizes, so tasks and nodes have the default ones")
    # The earliest job and not the first in the file, whose order must not matter.
    played = applications.in_order(origin_ms=min(arrivals))
    return Workload(nodes=nodes_at(source, hosts), applications=played)


def _tasks(
    source: Source, kind: str, tasks: list[_Task], priority: int, hosts: set[str]
) -> list[Tasks]:
    groups = []
    for task in tasks:
        last = task.attempts[-1] if task.attempts else _Attempt()
        runs_for_ms = last.finish_time - last.start_time
        if last.start_time < 0 or not 0 < runs_for_ms <= limits.DURATION_MS:
            source.count("tasks skipped because their run time is zero or unknown")
            continue
        hosts.add(last.host_name or "")
        played = container(runs_for_ms, f.CONTAINER_CORES, f.CONTAINER_MEMORY_MIB, priority)
        groups.append(Tasks(kind, played))
    return groups
