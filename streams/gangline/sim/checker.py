"""An independent judge of a history. It reads events and keeps books of its own.

It imports nothing from the core, so that a mistake in the core's accounting cannot hide here too.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gangline.model import events as e
from gangline.model import limits
from gangline.model.jobs import Cause, JobSpec, Outcome, Role, launch_id
from gangline.model.nodes import Registration
from gangline.model.requests import Service


class Violation(NamedTuple):
    time: int
    what: str


class _Use(NamedTuple):
    job: str
    rank: int
    devices: list[int]
    cpu_milli: int
    memory_mib: int


@dataclass(slots=True)
class _Node:
    offer: Registration
    uses: dict[str, _Use] = field(default_factory=dict)
    bad: dict[str, int | None] = field(default_factory=dict)
    closed: set[str] = field(default_factory=set)  # the reasons for which it takes no work


@dataclass(slots=True)
class _Job:
    spec: JobSpec
    attempts: int = 0
    errors: int = 0
    placed: bool = False
    alive: set[int] = field(default_factory=set)
    done: set[int] = field(default_factory=set)
    stopped: set[int] = field(default_factory=set)
    size: int = 0


class Checker:
    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self._nodes: dict[str, _Node] = {}
        self._jobs: dict[str, _Job] = {}
        self._time = 0
        self._backfill, self._outage = True, False
        self._rules: dict[type, Callable[[Any], None]] = {
            rule.__annotations__["event"]: rule
            for name in dir(self)
            if name.startswith("_on_") and (rule := getattr(self, name))
        }

    def observe(self, time: int, events: Iterable[e.Event]) -> None:
        self._time = time
        for event in events:
            if rule := self._rules.get(type(event)):
                try:
                    rule(event)
                except LookupError as error:
                    self._fail(f"{type(event).__name__} names {error}, which does not exist")

    def at_rest(self, never_ends: Callable[[str], bool]) -> None:
        """Nothing more will happen, so every job that could finish must have."""
        held_up = False
        self._room_at_rest: dict[tuple[int, int, int, bool], int] = {}
        for job_id, job in sorted(self._jobs.items(), key=lambda item: -item[1].spec.priority):
            if job.placed:
                if not never_ends(job_id) and not self._outage:
                    self._fail(f"job {job.spec.name} was placed but never finished")
            elif not held_up:
                # Only for one role and no survivors is it plain whether there is room.
                plain = len(job.spec.roles) == 1 and not job.alive and not job.done
                if plain and self._fits(job.spec, empty=False):
                    self._fail(f"job {job.spec.name} still waits, though there is room for it")
                held_up = not self._backfill and (not plain or self._fits(job.spec, empty=True))

    def _fail(self, what: str) -> None:
        self.violations.append(Violation(self._time, what))

    def _fits(self, spec: JobSpec, *, empty: bool) -> bool:
        role = spec.roles[0]
        size = (role.devices, role.cpu_milli, role.memory_mib, empty)
        if size not in self._room_at_rest:
            rooms = (_room_for(role, node, empty) for node in self._nodes.values())
            self._room_at_rest[size] = sum(rooms)
        return self._room_at_rest[size] >= (spec.min_replicas or spec.replicas)

    def _close(self, name: str, reason: str, closed: bool) -> None:
        reasons = self._nodes[name].closed
        reasons.add(reason) if closed else reasons.discard(reason)

    def _on_registered(self, event: e.NodeRegistered) -> None:
        self._nodes.setdefault(event.node, _Node(event.registration)).offer = event.registration

    def _on_presence(self, event: e.PresenceChanged) -> None:
        self._close(event.node, "not heard from", event.presence is not e.Presence.ALIVE)

    def _on_health(self, event: e.HealthChanged) -> None:
        self._close(event.node, "unhealthy", event.unhealthy is not None)

    def _on_service(self, event: e.ServiceChanged) -> None:
        self._close(event.node, "out of service", event.service is not Service.OPEN)

    def _on_fault(self, event: e.FaultChanged) -> None:
        bad, tally = self._nodes[event.node].bad, event.tally
        if event.fatal and tally.count > tally.cleared:
            bad[tally.key] = tally.device
        else:
            bad.pop(tally.key, None)

    def _on_policy(self, event: e.PolicyChanged) -> None:
        self._backfill = event.policy.backfill

    def _on_outage(self, event: e.OutageChanged) -> None:
        self._outage = event.suspected

    def _on_submitted(self, event: e.JobSubmitted) -> None:
        if event.job in self._jobs:
            self._fail(f"two jobs have the id {event.job}")
        self._jobs[event.job] = _Job(event.spec)

    def _on_placed(self, event: e.GangPlaced) -> None:
        job = self._jobs[event.job]
        name, survivors = job.spec.name, job.alive | job.done
        if job.placed:
            self._fail(f"job {name} was placed while its last attempt was open")
        if job.alive & job.stopped:
            self._fail(f"job {name} began an attempt before the one before had stopped")
        for allotment in event.allotments:
            self._allot(event.job, job, allotment)
        size = len(job.alive | job.done)
        least = job.size if survivors else job.spec.min_replicas or job.spec.replicas
        if not least <= size <= job.spec.replicas:
            self._fail(f"job {name} started with {size} replicas, and needs {least}")
        job.placed, job.size = True, size
        job.attempts += 1
        job.stopped.clear()

    def _allot(self, job_id: str, job: _Job, allotment: e.Allotment) -> None:
        node, role = self._nodes[allotment.node], job.spec.roles[allotment.role]
        who = f"job {job.spec.name} on {allotment.node}"
        devices = set(allotment.devices)
        if node.closed:
            self._fail(f"{who}: the node is {' and '.join(sorted(node.closed))}")
        if any(device is None or device in devices for device in node.bad.values()):
            self._fail(f"{who}: a device is known to be bad")
        installed = devices & {device.index for device in node.offer.devices}
        if not len(installed) == len(allotment.devices) == role.devices * len(allotment.ranks):
            self._fail(f"{who}: devices {allotment.devices} are not what it asked for")
        cpu = role.cpu_milli * len(allotment.ranks)
        memory = role.memory_mib * len(allotment.ranks)
        for launch, use in node.uses.items():
            cpu, memory = cpu + use.cpu_milli, memory + use.memory_mib
            if not devices.isdisjoint(use.devices):
                self._fail(f"{who}: a device is also held by {launch}")
        if (role.cpu_milli and cpu > node.offer.cpu_milli) or (
            role.memory_mib and memory > node.offer.memory_mib
        ):
            self._fail(f"{who}: the node is over its CPU or memory")
        for place, rank in enumerate(allotment.ranks):
            if rank in job.alive:
                self._fail(f"{who}: rank {rank} already runs")
            job.alive.add(rank)
            own = allotment.devices[place * role.devices : (place + 1) * role.devices]
            use = _Use(job_id, rank, own, role.cpu_milli, role.memory_mib)
            node.uses[launch_id(job_id, job.attempts, rank)] = use

    def _on_stop(self, event: e.StopOrdered) -> None:
        job = self._jobs[event.job]
        ranks = job.alive | job.done if event.ranks is None else set(event.ranks)
        job.stopped |= ranks
        job.done -= ranks

    def _on_replica_ended(self, event: e.ReplicaEnded) -> None:
        use = self._nodes[event.node].uses.pop(event.launch)
        if use.job:
            job = self._jobs[use.job]
            job.alive.discard(use.rank)
            if event.exit_code == 0 and use.rank not in job.stopped:
                job.done.add(use.rank)

    def _on_abandoned(self, event: e.ReplicasAbandoned) -> None:
        uses = self._nodes[event.node].uses
        for launch in event.launches:
            self._jobs[uses[launch].job].alive.discard(uses[launch].rank)
            uses[launch] = uses[launch]._replace(job="")

    def _on_stray(self, event: e.StrayFound) -> None:
        self._nodes[event.node].uses[event.launch] = _Use("", 0, event.devices, 0, 0)

    def _on_attempt_ended(self, event: e.AttemptEnded) -> None:
        job = self._jobs[event.job]
        job.placed = False
        job.errors += event.cause is Cause.ERROR

    def _on_requeued(self, event: e.JobRequeued) -> None:
        job = self._jobs[event.job]
        if event.retries_used != job.errors or job.errors > job.spec.retries:
            counts = f"{event.retries_used} of {job.spec.retries} retries for {job.errors} errors"
            self._fail(f"job {job.spec.name} was charged {counts}")

    def _on_ending(self, event: e.JobEnding) -> None:
        job = self._jobs[event.job]
        if event.outcome is Outcome.SUCCEEDED and not 0 < job.size == len(job.done):
            self._fail(f"job {job.spec.name} succeeded though not every replica did")

    def _on_ended(self, event: e.JobEnded) -> None:
        if (job := self._jobs.pop(event.job)).alive:
            self._fail(f"job {job.spec.name} ended with replicas alive")


def _room_for(role: Role, node: _Node, empty: bool) -> int:
    if not empty and (node.closed or None in node.bad.values()):
        return 0
    uses = [] if empty else list(node.uses.values())
    taken = set() if empty else {*node.bad.values(), *(d for use in uses for d in use.devices)}
    free = [
        (sum(device.index not in taken for device in node.offer.devices), role.devices),
        (node.offer.cpu_milli - sum(use.cpu_milli for use in uses), role.cpu_milli),
        (node.offer.memory_mib - sum(use.memory_mib for use in uses), role.memory_mib),
        (limits.REPLICAS_PER_NODE - len(uses), 1),
    ]
    return max(0, min(amount // each for amount, each in free if each))
