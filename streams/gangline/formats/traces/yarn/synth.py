"""Draw jobs from a SYNTH file."""

import math
from random import Random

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
from gangline.formats.traces.yarn.synth_model import JobClass, Mix, Sample, Synth, TaskClass
from gangline.model import limits
from gangline.model.reservations import Interpreter, ReservationSpec, Stage
from gangline.model.units import SECOND
from gangline.model.workload import Application, Workload


def read(source: Source, options: TraceOptions) -> Workload:
    found = list(records(source, Synth))
    if len(found) != 1:
        source.refuse(f"a SYNTH file is one JSON object, not {len(found):,}")
    line, synth = found[0]
    seed = synth.rand_seed if options.seed is None else options.seed
    source.remark(f"jobs are drawn with seed {seed}")
    draws = _Draws(source, line, Random(seed))
    # Refusing on the expected count saves drawing millions of tasks first.
    mean_tasks = synth.mixes.average([mix.mean_tasks for mix in synth.workloads])
    draws.applications.check_room(line, "num_jobs", synth.num_jobs, synth.num_jobs * mean_tasks)
    for number in range(synth.num_jobs):
        draws.job(f"job-{number}", synth.mixes.draw(draws.random))
        source.stop_if_problems()
    racks = synth.num_nodes // synth.nodes_per_rack if synth.nodes_per_rack else 1
    return Workload(
        nodes=nodes_at(source, generated_hosts(synth.num_nodes, racks)),
        applications=draws.applications.in_order(),
    )


class _Draws:
    def __init__(self, source: Source, line: int, random: Random) -> None:
        self.source, self.line, self.random = source, line, random
        self.applications = Applications(source)

    def job(self, name: str, mix: Mix) -> None:
        earliest, latest = mix.windows.draw(self.random)
        at_ms = self.random.randrange(earliest, max(latest, earliest + 1)) * SECOND
        kind = mix.classes.draw(self.random)
        style = job_style(self.source, kind.type, self.line, "job_classes.type")
        stream_for_ms = None
        if style == "stream" and kind.duration:
            most = limits.DURATION_MS // SECOND
            stream_for_ms = self._whole("duration", kind.duration, 1, most) * SECOND
        groups: list[Tasks] = []
        for tasks in kind.tasks:
            count = round(tasks.count.draw(self.random))
            self.applications.check_room(self.line, "count", 1, len(groups) + count)
            groups += self._tasks(tasks, count)
        queue, user = mix.queue_name or "", kind.user_name or ""
        job = Application(name, at_ms, [], queue=queue, user=user, stream_for_ms=stream_for_ms)
        if (
            kind.reservation
            and kind.reservation.mean
            and self.random.random() < kind.reservation.draw(self.random)
        ):
            job = replace(job, reservation=self._reservation(job, kind, style, groups))
        self.applications.add(self.line, job, style, groups)

    def _reservation(
        self, job: Application, kind: JobClass, style: str, groups: list[Tasks]
    ) -> ReservationSpec | None:
        """One gang of all the maps and then one of all the reduces, each as its largest."""
        if style != "mapreduce" or not (kind.duration and kind.deadline_factor):
            self.source.count("reservations skipped: not mapreduce, or no deadline", 1)
            return None
        seconds = kind.duration.draw(self.random) * kind.deadline_factor.draw(self.random)
        deadline = job.at_ms + min(math.ceil(seconds) * SECOND, limits.DURATION_MS)
        stages = [
            Stage(
                max(task.runs_for_ms for task in tasks),
                len(tasks),
                cpu_milli=max(task.cpu_milli for task in tasks),
                memory_mib=max(task.memory_mib for task in tasks),
            )
            for phase in ("map", "reduce")
            if (tasks := [each.task for each in groups if each.kind.strip().lower() == phase])
        ]
        order = Interpreter.ORDER_NO_GAP
        return ReservationSpec(job.name, stages, job.at_ms, deadline, interpreter=order)

    def _tasks(self, tasks: TaskClass, count: int) -> list[Tasks]:
        """Tasks of one type share a size, and each has its own time."""
        count_opportunistic(self.source, tasks.execution_type, count)
        memory = self._whole(
            "max_memory", tasks.max_memory, f.CONTAINER_MEMORY_MIB, limits.MEMORY_MIB
        )
        cores = self._whole("max_vcores", tasks.max_vcores, 1, limits.CPU_MILLI // 1000)
        times = (self._whole("time", tasks.time, 1, limits.DURATION_MS) for _ in range(count))
        return [Tasks(tasks.type, container(ms, cores, memory, tasks.priority)) for ms in times]

    def _whole(self, field: str, sample: Sample, least: int, most: int) -> int:
        if (value := round(sample.draw(self.random))) > most:
            self.source.refuse(f"drew {value:,}, past the limit of {most:,}", self.line, field)
        return max(least, value)
