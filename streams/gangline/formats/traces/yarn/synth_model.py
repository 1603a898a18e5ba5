"""What a SYNTH file holds: distributions from which jobs are drawn."""

import math
from collections.abc import Sequence
from itertools import accumulate
from random import Random
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct, field

from gangline.formats.traces import bounds
from gangline.formats.traces.yarn import fields as f
from gangline.model import limits
from gangline.model.units import SECOND

T = TypeVar("T")
Amount = Annotated[float, Meta(ge=0, le=1e12)]


class Lottery(Generic[T]):
    """Draws by weight."""

    def __init__(self, items: Sequence[T], weights: Sequence[float]) -> None:
        if len(items) != len(weights) or not sum(weights) > 0:
            raise ValueError("needs one weight for each choice, and at least one above 0")
        self._items, self._weights = items, weights
        self._totals = list(accumulate(weights))

    def draw(self, random: Random) -> T:
        return random.choices(self._items, cum_weights=self._totals)[0]

    def average(self, values: Sequence[float]) -> float:
        """The expected value of a draw, given the value of each item."""
        pairs = zip(values, self._weights, strict=True)
        return sum(value * weight for value, weight in pairs) / self._totals[-1]


class Sample(Struct, dict=True):
    val: Amount | None = None
    std: Amount | None = None
    dist: str | None = None
    discrete: list[Amount] | None = None
    weights: list[Amount] | None = None

    def __post_init__(self) -> None:
        if self.discrete is not None and (self.val, self.std, self.dist) == (None, None, None):
            self._values = Lottery(self.discrete, self.weights or [1] * len(self.discrete))
        elif self.val is None or self.discrete or self.weights or (self.dist and self.std is None):
            raise ValueError("must be {val}, {val, std, dist} or {discrete, weights}")
        self.dist = (self.dist or "LOGNORM").strip().upper()
        if self.dist not in ("LOGNORM", "NORM"):
            raise ValueError("dist must be LOGNORM or NORM")

    @property
    def mean(self) -> float:
        return self._values.average(self.discrete) if self.discrete else self.val or 0

    def draw(self, random: Random) -> float:
        if self.val is None:
            return self._values.draw(random)
        if self.std is None:
            return self.val
        deviation = self.std or self.val / 6
        if self.dist == "NORM":
            return max(0, random.normalvariate(self.val, deviation))
        if self.val < 1e-9:  # a log-normal with no mean has no spread either
            return 0
        # `val` and `std` describe the result, not the normal distribution beneath it.
        variance = math.log1p((deviation / self.val) ** 2)
        return random.lognormvariate(math.log(self.val) - variance / 2, math.sqrt(variance))


class TaskClass(Struct):
    count: Sample
    time: Sample  # milliseconds
    type: str = "map"
    priority: f.Priority = f.MAP_PRIORITY
    max_memory: Sample = field(default_factory=lambda: Sample(f.CONTAINER_MEMORY_MIB))
    max_vcores: Sample = field(default_factory=lambda: Sample(f.CONTAINER_CORES))
    execution_type: str = ""


class JobClass(Struct):
    class_weight: Amount = 1
    user_name: str | None = None
    type: str = "mapreduce"
    tasks: list[TaskClass] = field(default_factory=list)
    duration: Sample | None = None  # seconds
    reservation: Sample | None = None  # the chance of one
    deadline_factor: Sample | None = None
    # The old form, which has no `tasks`. Its times are seconds.
    mtasks_avg: Amount | None = None
    mtasks_stddev: Amount | None = None
    mtime_avg: Amount | None = None
    mtime_stddev: Amount | None = None
    map_max_memory_avg: Amount = f.CONTAINER_MEMORY_MIB
    map_max_memory_stddev: Amount | None = None
    map_max_vcores_avg: Amount = f.CONTAINER_CORES
    map_max_vcores_stddev: Amount | None = None
    map_execution_type: str = ""
    rtasks_avg: Amount | None = None
    rtasks_stddev: Amount | None = None
    rtime_avg: Amount | None = None
    rtime_stddev: Amount | None = None
    reduce_max_memory_avg: Amount = f.CONTAINER_MEMORY_MIB
    reduce_max_memory_stddev: Amount | None = None
    reduce_max_vcores_avg: Amount = f.CONTAINER_CORES
    reduce_max_vcores_stddev: Amount | None = None
    reduce_execution_type: str = ""
    chance_of_reservation: Amount = 0
    dur_avg: Amount | None = None
    dur_stddev: Amount | None = None
    deadline_factor_avg: Amount | None = None
    deadline_factor_stddev: Amount | None = None

    def __post_init__(self) -> None:
        self.reservation = self.reservation or Sample(self.chance_of_reservation)
        if self.duration is None and self.dur_avg is not None:
            self.duration = Sample(self.dur_avg, self.dur_stddev)
        if self.deadline_factor is None and self.deadline_factor_avg is not None:
            self.deadline_factor = Sample(self.deadline_factor_avg, self.deadline_factor_stddev)
        if not self.tasks:
            kinds = [("map", f.MAP_PRIORITY), ("reduce", f.REDUCE_PRIORITY)]
            old = [kind for kind in kinds if getattr(self, f"{kind[0][0]}tasks_avg")]
            self.tasks = [self._old_tasks(*kind) for kind in old]
        if not self.tasks:
            raise ValueError("needs tasks, or mtasks_avg and mtime_avg")
        if self.type.strip().lower() == "stream" and self.duration is None:
            raise ValueError("a stream job needs a duration")

    def _old_tasks(self, kind: str, priority: int) -> TaskClass:
        def sample(stem: str, scale: int = 1) -> Sample:
            mean, deviation = getattr(self, f"{stem}_avg"), getattr(self, f"{stem}_stddev")
            if mean is None:
                raise ValueError(f"needs {stem}_avg")
            return Sample(mean * scale, None if deviation is None else deviation * scale)

        return TaskClass(
            count=sample(f"{kind[0]}tasks"),
            time=sample(f"{kind[0]}time", SECOND),
            type=kind,
            priority=priority,
            max_memory=sample(f"{kind}_max_memory"),
            max_vcores=sample(f"{kind}_max_vcores"),
            execution_type=getattr(self, f"{kind}_execution_type"),
        )


class Bucket(Struct):
    time: Annotated[int, Meta(ge=0, le=limits.DURATION_MS // SECOND)]
    weight: Amount


class Mix(Struct, dict=True):
    """What SYNTH calls a workload."""

    job_classes: list[JobClass]
    time_distribution: list[Bucket]
    workload_weight: Amount = 1
    queue_name: str | None = None

    def __post_init__(self) -> None:
        buckets = sorted(self.time_distribution, key=lambda bucket: bucket.time)
        times = [bucket.time for bucket in buckets]
        windows = list(zip(times, times[1:] + times[-1:], strict=True))
        self.windows = Lottery(windows, [bucket.weight for bucket in buckets])
        self.classes = Lottery(self.job_classes, [job.class_weight for job in self.job_classes])

    @property
    def mean_tasks(self) -> float:
        means = [sum(tasks.count.mean for tasks in job.tasks) for job in self.job_classes]
        return self.classes.average(means)


class Synth(Struct, dict=True):
    num_jobs: Annotated[int, Meta(ge=1, le=bounds.APPLICATIONS)]
    workloads: list[Mix]
    num_nodes: f.NodeCount = 0
    nodes_per_rack: f.NodeCount = 0
    rand_seed: int = 0

    def __post_init__(self) -> None:
        self.mixes = Lottery(self.workloads, [mix.workload_weight for mix in self.workloads])
