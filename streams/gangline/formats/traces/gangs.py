"""Turn the rows of a job table into gangs, in an order that the rows' order does not sway."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from gangline.formats.traces.names import numbered_apart, queue_name, safe_name, user_name
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.source import Source
from gangline.model import limits
from gangline.model.jobs import JobSpec, Role
from gangline.model.units import format_duration
from gangline.model.validation import spec_problems
from gangline.model.workload import SIMULATED, SimJob

NEVER_ENDS = 2**62
_LONGEST = f"the limit of {format_duration(limits.DURATION_MS)}"


class Size(NamedTuple):
    """What a whole job takes. `nodes` is 0 where the trace does not say."""

    devices: int = 0
    cpu_milli: int = 0
    memory_mib: int = 0
    nodes: int = 0
    share: int = 1000  # thousandths of its one device
    models: tuple[str, ...] = ()


class JobRow(Struct, gc=False):
    line: int
    name: str
    at_ms: int | None
    runs_for_ms: int | None
    size: Size | None
    queue: str = ""
    user: str = ""
    time_limit_ms: int | None = None
    priority: int | None = None


class _Job(Struct, order=True, gc=False):
    """A row that will be played. Every field takes part in the order, so no tie is left."""

    at_ms: int
    name: str
    runs_for_ms: int
    size: Size
    queue: str
    user: str
    time_limit_ms: int
    priority: int
    line: int


def gangs(source: Source, rows: Iterable[JobRow], options: TraceOptions) -> list[SimJob]:
    source.stop_if_problems()
    jobs = [job for row in rows if (job := _playable(source, row))]
    source.stop_if_problems()
    if not jobs:
        source.refuse_for_want_of("job")
    jobs.sort()
    names = [job.name for job in jobs]
    if (unique := numbered_apart(names)) != names:
        for job, name in zip(jobs, unique, strict=True):
            source.count("jobs numbered because a name is missing or repeats", name != job.name)
            job.name = name
        jobs.sort()
    origin = _origin(source, jobs[0], jobs[-1])
    roles = _roles_by_size(source, jobs, options)
    return [
        SimJob(
            JobSpec(
                job.name,
                roles[job.size],
                job.queue,
                job.priority,
                time_limit_ms=job.time_limit_ms or None,
            ),
            job.at_ms - origin,
            None if job.runs_for_ms == NEVER_ENDS else job.runs_for_ms,
            user=job.user,
        )
        for job in jobs
    ]


def _playable(source: Source, row: JobRow) -> _Job | None:
    runs_for, time_limit, priority = row.runs_for_ms, row.time_limit_ms or 0, row.priority or 0
    if row.at_ms is None:
        source.count("jobs skipped for want of an arrival time")
    elif not runs_for:
        source.count("jobs skipped because their run time is zero or unknown")
    elif runs_for < 0:
        source.count("jobs skipped because they end before they start")
    elif row.size is None:
        source.count("jobs skipped for want of a size")
    elif limits.DURATION_MS < runs_for != NEVER_ENDS:
        source.problem(f"is longer than {_LONGEST}", row.line, "run time")
    elif abs(priority) > limits.PRIORITY:
        source.problem(f"is beyond the limit of {limits.PRIORITY:,}", row.line, "priority")
    else:
        if time_limit > limits.DURATION_MS:
            time_limit = 0  # how traces write that there is none
        if 0 < time_limit < runs_for:
            source.count("jobs that outlast their time limit and will be stopped at it")
        return _Job(
            row.at_ms,
            safe_name(row.name, "job"),
            runs_for,
            row.size,
            queue_name(row.queue),
            user_name(row.user),
            time_limit,
            priority,
            row.line,
        )
    return None


def _origin(source: Source, first: _Job, last: _Job) -> int:
    """Offsets stay as they are, to line up with other files. Dates count from the first."""
    origin = 0 if 0 <= first.at_ms <= limits.DURATION_MS else first.at_ms
    if last.at_ms - first.at_ms > limits.DURATION_MS:
        cause = f"is more than {_LONGEST} after the first, on line {first.line}"
        source.refuse(cause, last.line, "arrival")
    return origin


def _roles_by_size(
    source: Source, jobs: list[_Job], options: TraceOptions
) -> dict[Size, list[Role]]:
    """Jobs of one size share their roles, which saves much of a long trace's memory."""
    roles = {}
    lines = {job.size: job.line for job in jobs}
    for size, count in Counter(job.size for job in jobs).items():
        roles[size] = _split(size, options)
        spec = JobSpec("job", roles[size])
        for problem in spec_problems(spec):
            source.problem(problem.cause, lines[size], problem.field)
        if spec.replicas > size.nodes > 0:
            source.count("jobs spread over more nodes than traced, to fit the largest node", count)
        if len(spec.roles) > 1:
            source.count("jobs that do not split evenly and have a second, smaller role", count)
    source.stop_if_problems()
    return roles


def _split(size: Size, options: TraceOptions) -> list[Role]:
    """The fewest replicas that fit, differing by one device or core at most."""
    if size.devices:
        total, per_node = size.devices, options.node_devices or limits.DEVICES_PER_NODE
    else:
        total = size.cpu_milli // 1000
        per_node = (options.node_cpu_milli or limits.CPU_MILLI) // 1000
    replicas = max(1, size.nodes, -(-total // max(1, per_node)))
    each, larger = divmod(total, replicas)
    memory_mib = size.memory_mib // replicas

    def role(name: str, count: int, share: int) -> Role:
        cpu_milli = (
            size.cpu_milli // replicas
            if size.devices
            else share * 1000 + size.cpu_milli % 1000 // replicas
        )
        devices = share if size.devices else 0
        return Role(
            name,
            SIMULATED,
            count,
            devices=devices,
            share=size.share,
            cpu_milli=cpu_milli,
            memory_mib=memory_mib,
            models=list(size.models),
        )

    if not larger:
        return [role("main", replicas, each)]
    return [role("main", larger, each + 1), role("rest", replicas - larger, each)]
