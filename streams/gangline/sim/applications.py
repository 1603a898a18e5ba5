"""YARN applications, played as one job for the master and one for each task."""

from collections import deque
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gangline.model import limits
from gangline.model import workload as w
from gangline.sim.agenda import MACHINES, REPORTS
from gangline.sim.runs import Run
from gangline.sim.stage import Stage

# As in YARN. Without a cap, masters could fill the cluster and leave their tasks no room.
MASTERS_SHARE = 0.1


class ApplicationRow(Struct):
    name: str
    queue: str
    submitted: float
    start: float | None = None
    end: float | None = None
    restarts: int = 0
    traced_end: float | None = None


class Applications:
    def __init__(self, stage: Stage, workload: w.Workload) -> None:
        self.stage = stage
        self.rows: list[ApplicationRow] = []
        self._cpu = sum(node.cpu_milli for node in workload.nodes) or 1
        self._memory = sum(node.memory_mib for node in workload.nodes) or 1
        self._room = MASTERS_SHARE
        self._waiting: deque[_Application] = deque()
        self.running = 0
        for plan in sorted(workload.applications, key=lambda each: each.at_ms):
            traced = None if plan.traced_end_ms is None else plan.traced_end_ms / 1000
            self.rows.append(
                ApplicationRow(plan.name, plan.queue, plan.at_ms / 1000, traced_end=traced)
            )
            stage.agenda.add(plan.at_ms, REPORTS, self._arrive, plan, self.rows[-1])

    def _arrive(self, plan: w.Application, row: ApplicationRow) -> None:
        if plan.reservation:
            spec = replace(plan.reservation, name=plan.name, queue=plan.queue)
            self.stage.happen(w.Reserve(plan.at_ms, spec, plan.user))
        self._waiting.append(_Application(self.stage, plan, row))
        self._admit()

    def _admit(self) -> None:
        while self._waiting:
            plan = self._waiting[0].plan
            size = max(plan.master_cpu_milli / self._cpu, plan.master_memory_mib / self._memory)
            if self.running and size > self._room + 1e-9:
                return
            self.running, self._room = self.running + 1, self._room - size
            self._waiting.popleft().begin().on_end = partial(self._release, size)

    def _release(self, size: float) -> None:
        self.running, self._room = self.running - 1, self._room + size
        self._admit()


class _Application:
    def __init__(self, stage: Stage, plan: w.Application, row: ApplicationRow) -> None:
        self._stage, self.plan, self._row = stage, plan, row
        self._tasks: dict[Run, None] = {}
        self._number = self._left = self._serial = 0
        self._life = 0  # what was planned in an earlier life of the master is void

    def begin(self) -> Run:
        plan = self.plan
        # Below its tasks, so that what has begun is finished before more is begun.
        spec = w.gang_spec(
            self._name("master"),
            cpu_milli=plan.master_cpu_milli,
            memory_mib=plan.master_memory_mib,
            queue=plan.queue,
            priority=-limits.PRIORITY,
        )
        self._master = self._stage.submit(w.SimJob(spec, user=plan.user))
        self._master.on_resume = self._master_started
        return self._master

    def _name(self, part: object) -> str:
        return f"{self.plan.name[: limits.NAME_LENGTH - 12]}-{part}"

    def _master_started(self) -> None:
        agenda = self._stage.agenda
        if self._row.end is not None:
            agenda.add(agenda.now, MACHINES, self._master.finish)
            return
        if self._row.start is None:
            self._row.start = agenda.now / 1000
        else:
            self._row.restarts += 1
        self._drop_tasks()
        if self.plan.stream_for_ms is not None:
            agenda.add(agenda.now + self.plan.stream_for_ms, MACHINES, self._finish, self._life)
        self._begin_stage(0)

    def _drop_tasks(self) -> None:
        self._life += 1
        tasks, self._tasks = self._tasks, {}
        for run in tasks:
            self._stage.cancel(run)

    def _begin_stage(self, number: int) -> None:
        agenda, stages = self._stage.agenda, self.plan.stages
        while number < len(stages) and not stages[number]:
            number += 1
        if number == len(stages):
            agenda.add(agenda.now, MACHINES, self._finish, self._life)
            return
        self._number, self._left = number, len(stages[number])
        for task in stages[number]:
            agenda.add(agenda.now + task.delay_ms, REPORTS, self._request, task, self._life)

    def _request(self, task: w.Task, life: int) -> None:
        if life != self._life:
            return
        self._serial += 1
        size = (task.devices, task.cpu_milli, task.memory_mib)
        spec = w.gang_spec(
            self._name(self._serial), 1, *size, queue=self.plan.queue, priority=task.priority
        )
        if self.plan.reservation and self.plan.name in self._stage.bookings.held:
            spec = replace(spec, reservation=self.plan.name)
        run = self._stage.submit(
            w.SimJob(spec, runs_for_ms=max(task.runs_for_ms, 1), user=self.plan.user)
        )
        run.on_end = lambda: self._task_ended(run, task)
        self._tasks[run] = None

    def _task_ended(self, run: Run, task: w.Task) -> None:
        if self._tasks.pop(run, False) is False:
            return
        if self.plan.stream_for_ms is not None:
            if run.progress.ran:  # one that was rejected would be rejected again, for ever
                self._request(task, self._life)
            return
        self._left -= 1
        if not self._left:
            self._begin_stage(self._number + 1)

    def _finish(self, life: int) -> None:
        if life == self._life:
            self._drop_tasks()
            self._row.end = self._stage.agenda.now / 1000
            self._master.finish()
