"""Choose the times of a reservation's gangs. Late planning is early planning in a mirror."""

from collections import Counter
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import pairwise
from typing import NamedTuple

from gangline.core.reservations.averages import Integral
from gangline.core.reservations.calendar import FOREVER
from gangline.core.reservations.refusal import Unplaceable
from gangline.core.reservations.site import Site, main_resource
from gangline.model.reservations import MOST_SLOTS, Interpreter

SMOOTHNESS = 10
Span = tuple[int, int]


class Task(NamedTuple):
    """One stage, seen so that the preferred end of time comes first."""

    site: Site
    stage: int
    duration: int
    step: int
    late: bool

    @property
    def gangs(self) -> int:
        stage = self.site.stages[self.stage]
        return stage.replicas // stage.gang_size

    @property
    def weight(self) -> int:
        stage = self.site.stages[self.stage]
        return stage.each.get(main_resource(stage.each), 1) * stage.replicas * self.duration

    def seen(self, start: int, end: int) -> Span:
        """From real time to the planner's, or back."""
        return (-end, -start) if self.late else (start, end)

    def most(self, start: int) -> int:
        return self.site.most(self.stage, *self.seen(start, start + self.duration), self.gangs)

    def take(self, start: int, gangs: int) -> int:
        return self.site.take(self.stage, *self.seen(start, start + self.duration), gangs)

    def loads(self, start: int, end: int) -> list[tuple[int, int, int]]:
        found = self.site.loads(self.stage, *self.seen(start, end))
        return [(*self.seen(first, last), amount) for first, last, amount in found]

    def next_chance(self, start: int) -> int:
        """There can be no more room until something that is in the way has ended."""
        if self.site.is_hopeless(self.stage):
            return FOREVER
        ends = [end for _, end, _ in self.loads(start, start + self.duration)]
        time = min([FOREVER if self.late else self.site.next_departure(start), *ends])
        return rounded_up(time, self.step)


# Books all of a task's gangs within a range and returns their spans, or else None.
Method = Callable[[Task, int, int], list[Span] | None]


def rounded_up(time: int, step: int) -> int:
    return -(-time // step) * step


def greedy(task: Task, start: int, end: int) -> list[Span] | None:
    left, spans = task.gangs, []
    while start + task.duration <= end:
        if taken := task.take(start, left):
            spans.append((start, start + task.duration))
            if not (left := left - taken):
                return spans
        start = task.next_chance(start)
    return None


def aligned(task: Task, start: int, end: int) -> list[Span] | None:
    """Share the gangs out among back-to-back slots, each time to the least loaded."""
    duration, left = task.duration, task.gangs
    if not (count := (end - start) // duration):
        return None
    batch = max(1, left // count // SMOOTHNESS)
    heap = _runs_of_slots(task.loads(start, start + count * duration), start, duration, count)
    heapify(heap)
    given, room = Counter[int](), dict[int, int]()
    while left and heap and len(given) <= MOST_SLOTS:
        cost, slot, run_end = heappop(heap)
        if slot not in room:
            room[slot] = task.most(start + slot * duration)
        if not (more := min(batch, left, room[slot] - given[slot])):
            continue  # and so is the rest of its run, which is alike
        given[slot], left = given[slot] + more, left - more
        task.site.draft.spend(1)
        heappush(heap, (cost + more * task.weight // task.gangs, slot, slot + 1))
        if slot + 1 < run_end:
            heappush(heap, (cost, slot + 1, run_end))
    starts = {start + slot * duration: gangs for slot, gangs in sorted(given.items())}
    if left or any(task.take(time, gangs) < gangs for time, gangs in starts.items()):
        return None
    return [(time, time + duration) for time in starts]


def _runs_of_slots(
    loads: list[tuple[int, int, int]], start: int, duration: int, count: int
) -> list[tuple[int, int, int]]:
    """For each run of slots under one load: a slot's resource-time, the first, and the end."""
    load = Integral(loads)
    cuts = {min((edge - start) // duration + past, count) for edge in load.edges for past in (0, 1)}
    return [
        (load.over(start + first * duration, start + (first + 1) * duration), first, end)
        for first, end in pairwise(sorted(cuts | {0, count}))
    ]


def plan_stages(
    tasks: list[Task], interpreter: Interpreter, method: Method, start: int, end: int
) -> None:
    """Nothing that is placed is taken back, so a request that could be met may be refused."""
    site, (start, end) = tasks[0].site, tasks[0].seen(start, end)
    tasks = tasks[::-1] if tasks[0].late else tasks
    if interpreter is Interpreter.ANY:
        before = dict(site.draft.changed)
        for task in tasks:
            if method(task, start, end):
                return
            site.draft.changed = dict(before)
        raise Unplaceable(site.obstacle)
    spans: list[Span] = []
    for place, task in enumerate(tasks):
        limit = end
        if interpreter.ordered and method is aligned:
            limit = _fair_end(tasks[place:], start, end)
        elif interpreter.ordered:
            limit = end - sum(each.duration for each in tasks[place + 1 :])
        if (found := method(task, start, limit)) is None:
            raise Unplaceable(f"stages[{task.stage}]: " * (len(tasks) > 1) + site.obstacle)
        spans += found
        if interpreter.ordered:
            start = max(last for _, last in found)
    if interpreter is Interpreter.ORDER_NO_GAP and any(
        after[0] > before[1] for before, after in pairwise(sorted(spans))
    ):
        raise Unplaceable(f"its stages would not follow without a gap; {site.obstacle}")


def _fair_end(unplaced: list[Task], start: int, end: int) -> int:
    """The first has its duration, and a share of the slack by its weight."""
    task, slack = unplaced[0], end - start - sum(each.duration for each in unplaced)
    share = slack * task.weight // sum(each.weight for each in unplaced)
    return start + task.duration + share // task.step * task.step
