"""What the simulator plays: nodes, jobs and what befalls them. Times count from the start."""

from msgspec import Struct

from gangline.model import limits
from gangline.model.jobs import JobSpec, Role
from gangline.model.policy import Policy
from gangline.model.programs import Program
from gangline.model.requests import Service
from gangline.model.reservations import ReservationSpec

AMPLE = limits.AMPLE
NO_USER = "default"
SIMULATED = Program(["simulated"])


class SimNode(Struct, frozen=True):
    name: str
    devices: int = 0
    model: str = ""
    cpu_milli: int = AMPLE
    memory_mib: int = AMPLE
    labels: dict[str, str] = {}
    resources: dict[str, int] = {}
    dedicated: list[str] = []
    queues: list[str] = []
    production_only: bool = False
    npu_cores: int = 0
    address: str = ""  # its name, unless given
    board: str = ""
    can_reset: bool = True
    can_reboot: bool = False


class Bug(Struct, frozen=True):
    """A crash that comes when the job has run so long in all, whenever and wherever that is."""

    after_ms: int
    replica: int = 0
    exit_code: int = 1


class SimJob(Struct, frozen=True):
    """A gang."""

    spec: JobSpec
    at_ms: int = 0
    runs_for_ms: int | None = None  # the work it has to do; None never ends by itself
    stops_in_ms: int = 0
    fails_to_start: bool = False
    user: str = NO_USER
    bugs: tuple[Bug, ...] = ()
    cancelled_at_ms: int | None = None
    impatient: bool = False  # withdrawn unless it starts at once


class Task(Struct, frozen=True):
    """One container of an application."""

    runs_for_ms: int
    cpu_milli: int
    memory_mib: int
    devices: int = 0
    priority: int = 0  # larger is more urgent
    delay_ms: int = 0  # after its stage begins


class Application(Struct, frozen=True):
    """A YARN job: a master that never ends by itself, and tasks that are not a gang.

    The first stage begins when the master runs, and each later one when the one before is done.
    """

    name: str
    at_ms: int
    stages: list[list[Task]]
    master_cpu_milli: int = 1000
    master_memory_mib: int = 1024
    queue: str = "default"
    user: str = NO_USER
    stream_for_ms: int | None = None  # a stream job replaces each task that ends, for this long
    traced_end_ms: int | None = None
    reservation: ReservationSpec | None = None  # booked on arrival, for its tasks


class Fault(Struct, frozen=True):
    at_ms: int
    node: str
    device: int | None  # None is the whole node
    code: str
    clear: bool = False
    heals: bool = False  # a reset clears it
    kills: bool | None = None  # whether what runs on it dies; None goes by its level
    severity: int | None = None
    once: bool = False
    silent: bool = False  # it is never reported


class Reset(Struct, frozen=True):
    at_ms: int
    node: str
    device: int


class Release(Struct, frozen=True):
    at_ms: int
    node: str
    device: int | None = None


class Outage(Struct, frozen=True):
    at_ms: int
    node: str
    lasts_ms: int | None = None  # None is for good
    reboot: bool = False  # otherwise it is cut off and keeps running


class ServiceChange(Struct, frozen=True):
    at_ms: int
    node: str
    service: Service
    reason: str = ""
    deadline_ms: int = 0


class Join(Struct, frozen=True):
    """A node arrives, or one that is there changes its capacity."""

    at_ms: int
    node: SimNode


class Crash(Struct, frozen=True):
    at_ms: int
    job: str
    replica: int = 0
    exit_code: int = 1


class Cancel(Struct, frozen=True):
    at_ms: int
    job: str


class Update(Struct, frozen=True):
    at_ms: int
    job: str
    time_limit_ms: int | None = None
    priority: int | None = None
    queue: str | None = None
    held: bool | None = None


class Requeue(Struct, frozen=True):
    at_ms: int
    job: str


class Reserve(Struct, frozen=True):
    at_ms: int
    spec: ReservationSpec
    user: str = NO_USER
    admin: bool = False


class Rebook(Struct, frozen=True):
    """An update of the reservation that has the spec's name."""

    at_ms: int
    spec: ReservationSpec
    user: str = NO_USER
    admin: bool = False


class Unreserve(Struct, frozen=True):
    at_ms: int
    name: str
    user: str = NO_USER
    admin: bool = False


class PolicyChange(Struct, frozen=True):
    at_ms: int
    policy: Policy


class Confirmation(Struct, frozen=True):
    """The operator confirms an outage."""

    at_ms: int


NodeHappening = Fault | Reset | Release | Outage | ServiceChange
JobHappening = Crash | Cancel | Update | Requeue
BookingHappening = Reserve | Rebook | Unreserve
Happening = NodeHappening | JobHappening | BookingHappening | Join | PolicyChange | Confirmation


class FailureModel(Struct, frozen=True):
    per_node_day: float
    repair_ms: int = 20 * 3_600_000  # the median
    repeat: float = 0.0  # the chance that a repaired node fails again within a day


class Workload(Struct):
    """What one or more files gave. Each list may be empty and in any order."""

    nodes: list[SimNode] = []
    jobs: list[SimJob] = []
    applications: list[Application] = []
    happenings: list[Happening] = []
    policy: Policy | None = None
    failures: FailureModel | None = None
    until_ms: int | None = None
    notes: list[str] = []  # what a reader skipped, rounded or assumed, for the user to see


def gang_spec(
    name: str,
    replicas: int = 1,
    devices: int = 0,
    cpu_milli: int = 0,
    memory_mib: int = 0,
    *,
    queue: str = "default",
    priority: int = 0,
    time_limit_ms: int | None = None,
) -> JobSpec:
    """The spec of a simulated job whose replicas are all alike."""
    role = Role(
        "main", SIMULATED, replicas, devices=devices, cpu_milli=cpu_milli, memory_mib=memory_mib
    )
    return JobSpec(name, [role], queue, priority, time_limit_ms=time_limit_ms)
