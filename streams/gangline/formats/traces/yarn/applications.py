"""Gather a YARN trace's jobs, within the bounds on what they may expand to."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from gangline.formats.traces import bounds
from gangline.formats.traces.names import numbered_apart, queue_name, safe_name, user_name
from gangline.formats.traces.source import Source, quoted
from gangline.model.workload import Application, Task

_STYLES = ("mapreduce", "stream", "dag")


class Tasks(NamedTuple):
    """Tasks that are alike."""

    kind: str  # `map` or `reduce` in a MapReduce job
    task: Task
    copies: int = 1


def container(runs_for_ms: int, cores: int, memory_mib: int, priority: int) -> Task:
    # In YARN the smaller priority is the more urgent.
    return Task(runs_for_ms, cores * 1000, memory_mib, priority=-priority)


def job_style(source: Source, text: str, line: int, field: str) -> str:
    if (style := text.strip().lower()) not in _STYLES:
        source.problem(f"{quoted(text)} is not one of: {', '.join(_STYLES)}", line, field)
    return style


def count_opportunistic(source: Source, execution_type: str, tasks: int) -> None:
    if execution_type.strip().upper() == "OPPORTUNISTIC":
        source.count("opportunistic tasks played as guaranteed", tasks)


class Applications:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._jobs: list[Application] = []
        self._tasks = 0

    def check_room(self, line: int, field: str, jobs: int, tasks: float) -> None:
        for total, most, what in [
            (len(self._jobs) + jobs, bounds.APPLICATIONS, "jobs"),
            (self._tasks + tasks, bounds.TASKS, "tasks"),
        ]:
            if total > most:
                self._source.refuse(f"makes more than the limit of {most:,} {what}", line, field)

    def add(
        self, line: int, job: Application, style: str, groups: Sequence[Tasks], copies: int = 1
    ) -> None:
        """`job` comes with the trace's own names and no stages."""
        if not groups:
            self._source.count("jobs skipped because they have no tasks", copies)
            return
        # A stream job runs a task again each time that it ends.
        lasts = job.stream_for_ms or 1
        tasks = copies * sum(group.copies * -(-lasts // group.task.runs_for_ms) for group in groups)
        self.check_room(line, "count", copies, tasks)
        self._tasks += tasks
        first: list[Task] = []
        reduces: list[Task] = []
        for group in groups:
            kind = group.kind.strip().lower() if style == "mapreduce" else "map"
            if kind not in ("map", "reduce"):
                self._source.problem(f"{quoted(group.kind)} is not map or reduce", line, "type")
                return
            (first if kind == "map" else reduces).extend([group.task] * group.copies)
        self._jobs += [
            replace(
                job,
                name=safe_name(job.name.strip(), "job"),
                stages=[stage for stage in (first, reduces) if stage],
                queue=queue_name(job.queue.strip()),
                user=user_name(job.user.strip()),
            )
        ] * copies

    def in_order(self, origin_ms: int = 0) -> list[Application]:
        """By arrival and then name, with times counted from `origin_ms`."""
        self._source.stop_if_problems()
        # Copies are one object, whose tasks need looking at only once.
        distinct = {id(job): job for job in self._jobs}
        keys = {identity: _order(job) for identity, job in distinct.items()}
        jobs = sorted(self._jobs, key=lambda job: keys[id(job)])
        renamed = [
            replace(
                job,
                name=name,
                at_ms=job.at_ms - origin_ms,
                traced_end_ms=None if job.traced_end_ms is None else job.traced_end_ms - origin_ms,
            )
            for job, name in zip(jobs, numbered_apart([job.name for job in jobs]), strict=True)
        ]
        return sorted(renamed, key=lambda job: (job.at_ms, job.name))


def _order(job: Application) -> tuple[int, str, bytes]:
    """Namesakes that arrive together are ordered by all else that they hold."""
    return job.at_ms, job.name, sha256(msgpack.encode(job)).digest()
