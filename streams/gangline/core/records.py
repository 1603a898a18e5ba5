"""The stored part of a pool's state. Only `evolve` changes these."""

from enum import IntEnum

from msgspec import Struct, field

from gangline.model.events import Allotment, Failure, Membership, Presence, RepairState
from gangline.model.faults import FaultTally, Verdict
from gangline.model.jobs import Cause, JobSpec, Outcome
from gangline.model.levels import BLOCKS, EVICTS, WARNS, Level
from gangline.model.nodes import PROTOCOL, Registration
from gangline.model.policy import Policy
from gangline.model.requests import Service
from gangline.model.shapes import WHOLE, Amounts
from gangline.model.units import DAY


class Phase(IntEnum):
    """Where a replica is in its life, as far as the core knows."""

    SENT = 0
    STARTING = 1
    RUNNING = 2
    STOPPING = 3
    DONE = 4  # ended well while its gang ran on
    ENDED = 5  # ended any other way
    ABANDONED = 6  # belongs to no job any more, but may still be using its devices


SENT, STARTING, RUNNING, STOPPING, DONE, ENDED, ABANDONED = Phase


# How many members of an array may wait at once. The rest are not yet jobs, and cost nothing.
MEMBERS_AHEAD = 64
_MISHAPS = (Cause.FAULT, Cause.NODE_LOST, Cause.RESIZED, Cause.DRAINED)


class Replica(Struct, gc=False, array_like=True):
    """What one launch holds on a node. An ended one holds it until its attempt ends."""

    launch: str
    node: str
    job: str
    rank: int
    role: int
    devices: list[int]
    cpu_milli: int
    memory_mib: int
    # The command that starts it: until the node has applied that, its absence means nothing.
    sequence: int
    shape: int = 0
    share: int = WHOLE
    extras: tuple[Amounts, list[str]] | None = None  # its other resources, and its locks
    phase: Phase = SENT
    seen: bool = False
    listens: tuple[str, int, int] | None = None  # its address, first port and count of ports


class Attempt(Struct, gc=False):
    start: int
    port: int
    size: int
    allotments: list[Allotment]
    gang_offset: int | None = None
    running_at: int | None = None
    cause: Cause | None = None
    detail: str | None = None
    culprit: str | None = None
    failure: Failure | None = None
    # The node whose devices it waits for, and until when.
    pause: tuple[str, int] | None = None
    warned: bool = False
    # Whether a replica that was warned exited with an error.
    unclean: bool = False
    # When the replicas that were last told to stop are killed.
    gone_by: int = 0
    stopped_at: int | None = None
    blame_until: int | None = None
    end: int | None = None
    era: int = 0


class Claim(Struct, frozen=True, gc=False):
    nodes: list[str]
    victims: list[str]
    amounts: Amounts


class Tally(Struct, gc=False):
    """How far an array has come."""

    size: int
    submitted: int = 0  # of the indexes in its spec, not counting reruns
    again: list[int] = []  # indexes to rerun, the next one last
    live: int = 0
    unstarted: int = 0
    succeeded: int = 0
    failed: list[int] = []
    cancelled: int = 0

    @property
    def unsubmitted(self) -> int:
        return self.size - self.submitted + len(self.again)


class Job(Struct, gc=False):
    id: str
    serial: int
    user: str
    spec: JobSpec
    submitted: int
    attempts: list[Attempt] = []
    retries_used: int = 0
    queued: bool = True
    not_before: int | None = None
    claim: Claim | None = None
    outcome: Outcome | None = None
    reason: str | None = None
    ended: int | None = None
    spares: list[str] = []
    failed_on: list[str] = []
    # It would be queued, but that it is kept back.
    gated: bool = False
    awaits: list[str] = []
    in_turn: bool = True
    membership: Membership | None = None
    tally: Tally | None = None

    @property
    def is_kept_back(self) -> bool:
        return self.spec.held or bool(self.awaits) or not self.in_turn or self.tally is not None

    @property
    def room_for_members(self) -> int:
        tally, array = self.tally, self.spec.array
        if not (tally and array) or self.outcome or self.spec.held or self.awaits:
            return 0
        most = (array.max_running or tally.size) - tally.live
        return max(0, min(tally.unsubmitted, most, MEMBERS_AHEAD - tally.unstarted))

    @property
    def recovering(self) -> bool:
        """Whether hardware, and not the job or the scheduler, ended its latest attempt."""
        return bool(self.attempts) and self.attempts[-1].cause in _MISHAPS

    @property
    def open_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].end is None else None


class Fault(Struct, frozen=True, gc=False):
    tally: FaultTally
    verdict: Verdict

    @property
    def blocks(self) -> bool:
        """Whether it keeps its device from all new work."""
        verdict = self.verdict
        if verdict.link:
            return verdict.escalated is Level.MANUALLY_SEPARATE
        return not BLOCKS.isdisjoint(verdict.levels)

    @property
    def unlinks(self) -> bool:
        return self.verdict.link and not BLOCKS.isdisjoint(self.verdict.levels)

    @property
    def evicts(self) -> bool:
        return self.blocks and not EVICTS.isdisjoint(self.verdict.levels)

    @property
    def warns(self) -> bool:
        return self.unlinks or not WARNS.isdisjoint(self.verdict.levels)


class PastRepair(Struct, frozen=True, gc=False):
    time: int
    reboot: bool
    devices: list[int]
    error: str | None


class Node(Struct, gc=False):
    name: str
    boot_id: str
    registration: Registration
    version: tuple[int, int] = (-1, -1)
    presence: Presence = Presence.ALIVE
    unhealthy: str | None = None
    service: Service = Service.OPEN
    reason: str = ""
    evict_at: int | None = None
    faults: dict[str, Fault] = {}
    replicas: dict[str, Replica] = {}
    sequence: int = 0
    # What was last said to the node, so that a repeated report draws no repeated command.
    resynced: tuple[str, int] | None = None
    acknowledged: list[str] = []
    shut_down_session: str | None = None
    repair: RepairState | None = None
    repairs: list[PastRepair] = []
    held_back_since: int | None = None
    tend_at: int | None = None
    isolation: str | None = None
    losses: list[int] = []
    history: list[tuple[int, str]] = []
    risk: float = 0.0
    risk_at: int = 0
    accusers: list[str] = []
    proofs: int = 0
    accused_since: int = 0

    def risk_now(self, now: int) -> float:
        """It halves in the first day and has a long tail, as the rate of repeat faults does."""
        return self.risk / (1 + (now - self.risk_at) / DAY)

    @property
    def deadline(self) -> int | None:
        times = [self.evict_at, repair.deadline if (repair := self.repair) else None]
        # No other repair is chosen until one that cannot be called off has ended.
        if not (repair and (repair.ordered or repair.by_hand or repair.on_probation)):
            times.append(self.tend_at)
        times += [fault.verdict.recheck_at for fault in self.faults.values()]
        return min((time for time in times if time is not None), default=None)

    @property
    def refusal(self) -> str | None:
        """Why its agent may not take part at all."""
        offer = self.registration
        if offer.protocol < PROTOCOL:
            return f"it speaks protocol {offer.protocol}, and the least allowed is {PROTOCOL}"
        if not offer.cpu_milli or not offer.memory_mib:
            return "it offers no CPU or no memory"
        return None


class Answer(Struct, frozen=True, gc=False, array_like=True):
    time: int
    job: str | None
    refusal: str | None


class Ending(Struct, frozen=True, gc=False, array_like=True):
    time: int
    outcome: Outcome


class Gap(Struct, frozen=True, gc=False):
    part: str
    start: int
    end: int


class Recent(Struct, frozen=True, gc=False):
    """A queue's average holding, as of the last time that what it holds changed."""

    time: int
    amounts: dict[str, float]


class Arrivals(Struct):
    """Sums over the latest submissions that asked for devices."""

    count: int = 0
    next_mix: int = 1
    devices: int = 0
    cpu_milli: int = 0
    memory_mib: int = 0
    shares: dict[int, int] = {}


class Mix(Struct, frozen=True):
    """What packing expects to come: shares of a device with their counts, and needs beside one."""

    shares: list[tuple[int, int]] = []
    cpu_milli: float = 0.0
    memory_mib: float = 0.0


class Pool(Struct):
    """What belongs to no one job or node."""

    number: int
    step: int = 0
    time: int = 0
    policy: Policy = field(default_factory=Policy)
    submissions: int = 0
    outage_since: int | None = None
    outage_ended: int = 0
    gaps: list[Gap] = []
    wake_at: int | None = None
    bookings: int = 0
    review_at: int | None = None
    arrivals: Arrivals = field(default_factory=Arrivals)
    mix: Mix = field(default_factory=Mix)
    recent: dict[str, Recent] = {}
    # Over the latest jobs that ran and ended.
    runs: int = 0
    last_success: int = -1
    run_ms: int = 0
    # When it was last restored from a backup, in seconds.
    era: int = 0

    @property
    def mean_run_ms(self) -> int:
        return self.run_ms // max(self.runs, 1)
