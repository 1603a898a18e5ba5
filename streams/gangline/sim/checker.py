"""An independent judge of a history. It reads events and keeps books of its own.

It imports nothing from the core, so that a mistake in the core's accounting cannot hide here too.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from gangline.model import events as e
from gangline.model.jobs import After, Cause, JobSpec, Outcome, launch_id
from gangline.model.levels import BLOCKS, Level
from gangline.model.policy import Order, Policy
from gangline.model.requests import Service
from gangline.model.reservation_events import ReservationBegan, ReservationEvent
from gangline.model.reservations import Terms
from gangline.model.shapes import Shape
from gangline.sim.books import NodeBook, Use, is_plain, over_limits, queues_above
from gangline.sim.plan_book import Booked, PlanBook


class Violation(NamedTuple):
    time: int
    what: str


@dataclass(slots=True)
class _Job:
    spec: JobSpec
    user: str
    array: str | None = None
    attempts: int = 0
    errors: int = 0
    placed: bool = False
    keeps_spares: bool = False
    recovering: bool = False
    started: int = 0
    size: int = 0
    alive: set[int] = field(default_factory=set)
    done: set[int] = field(default_factory=set)
    stopped: set[int] = field(default_factory=set)
    members: set[str] = field(default_factory=set)
    awaits: list[After] = field(default_factory=list)
    outcome: Outcome | None = None


class Checker:
    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self._nodes: dict[str, NodeBook] = {}
        self._jobs: dict[str, _Job] = {}
        # By queue, and by queue and user: what their live replicas use.
        self._used: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self._time, self._policy, self._outage = 0, Policy(), False
        self._links_failed = False
        self._preempted_until = -1
        self.plan = PlanBook(self._nodes)
        self._gone: set[str] = set()
        self._waiting_for: dict[str, list[_Job]] = defaultdict(list)
        self._rules: dict[type, Callable[[Any], None]] = {
            rule.__annotations__["event"]: rule
            for name in dir(self)
            if name.startswith("_on_") and (rule := getattr(self, name))
        }
        for kind in ReservationEvent.__subclasses__():
            self._rules.setdefault(kind, self._note_booking)

    def observe(self, time: int, events: Iterable[e.Event]) -> None:
        self._time = time
        for event in events:
            if rule := self._rules.get(type(event)):
                try:
                    rule(event)
                except LookupError as error:
                    self._fail(f"{type(event).__name__} names {error}, which does not exist")
        for node in sorted(self._gone) if self.plan.live and not self._outage else []:
            if not self._nodes[node].bad:  # else a repair may be bringing it back
                for problem in self.plan.on_lost_node(
                    node, time, self._policy.enforcement_window_ms
                ):
                    self._fail(problem)

    def _on_began(self, event: ReservationBegan) -> None:
        def owner_of(use: Use) -> Booked | None:
            job = self._jobs.get(use.job)
            return self.plan.joined(job.spec, job.user) if job else None

        def is_excused(use: Use, booked: Booked) -> bool:
            if not use.job or use.rank in (job := self._jobs[use.job]).stopped:
                return True
            if not job.spec.preemptible:
                return False
            if not self._policy.preemption:  # it may have been lent its place before that held
                return max(job.started, booked.since) <= self._preempted_until
            # A decider that was away may find the time come at which idle capacity is lent again.
            queue = self._policy.queues.get(booked.spec.queue)
            terms = (queue and queue.reservations) or Terms()
            late = self._time - event.start
            return late >= max(terms.lend_after_ms, 1) and not booked.spec.maintenance

        for problem in self.plan.began(event, self._time, owner_of, is_excused):
            self._fail(problem)

    def _note_booking(self, event: ReservationEvent) -> None:
        for problem in self.plan.observe(self._time, event):
            self._fail(problem)

    def at_rest(self, never_ends: Callable[[str], bool]) -> None:
        """Nothing more will happen, so every job that could finish must have."""
        waiting = [job for job in self._jobs.values() if not job.placed and _is_free_to_start(job)]
        for job_id, job in self._jobs.items():
            if job.placed and not never_ends(job_id) and not self._outage:
                self._fail(f"job {job.spec.name} was placed but never finished")
        rooms: dict[tuple[int, int, int], int] = {}
        # It judges only the plain cases, in which counting tells whether there is room.
        plain = [
            job for job in waiting if is_plain(job.spec, self._policy) and not job.alive | job.done
        ]
        fitting = []
        for job in plain:
            role = job.spec.roles[0]
            if self._links_failed and role.replicas > 1:
                continue
            if (size := (role.devices, role.cpu_milli, role.memory_mib)) not in rooms:
                rooms[size] = sum(node.room_for(*size) for node in self._nodes.values())
            if rooms[size] >= (job.spec.min_replicas or role.replicas):
                fitting.append(job)
        # Room may be held for one that does not fit, while jobs that never end are in its way.
        busy = any(node.uses for node in self._nodes.values())
        if self._policy.order is Order.GREEDY or len(fitting) == len(waiting) or not busy:
            for job in [] if any(each.keeps_spares for each in self._jobs.values()) else fitting:
                self._fail(f"job {job.spec.name} still waits, though there is room for it")

    def _fail(self, what: str) -> None:
        self.violations.append(Violation(self._time, what))

    def _close(self, name: str, reason: str, closed: bool) -> None:
        reasons = self._nodes[name].closed
        reasons.add(reason) if closed else reasons.discard(reason)

    def _charge(self, job: _Job, use: Use, sign: int) -> None:
        for queue in queues_above(job.spec.queue):
            for user in (None, job.user):
                used = self._used[queue, user]
                for name, amount in use.amounts.items():
                    used[name] += sign * amount

    def _on_registered(self, event: e.NodeRegistered) -> None:
        self._nodes.setdefault(event.node, NodeBook(event.registration)).offer = event.registration

    def _on_presence(self, event: e.PresenceChanged) -> None:
        self._close(event.node, "not heard from", event.presence is not e.Presence.ALIVE)
        gone = event.presence in (e.Presence.LOST, e.Presence.LEFT)
        self._gone.add(event.node) if gone else self._gone.discard(event.node)

    def _on_health(self, event: e.HealthChanged) -> None:
        self._close(event.node, "unhealthy", event.unhealthy is not None)

    def _on_service(self, event: e.ServiceChanged) -> None:
        self._close(event.node, "out of service", event.service is not Service.OPEN)

    def _on_fault(self, event: e.FaultChanged) -> None:
        bad, tally = self._nodes[event.node].bad, event.tally
        levels = set(event.verdict.levels)
        self._links_failed |= event.verdict.link
        if levels & ({Level.MANUALLY_SEPARATE} if event.verdict.link else BLOCKS):
            bad[tally.key] = tally.device
        else:
            bad.pop(tally.key, None)

    def _on_isolated(self, event: e.NodeIsolated) -> None:
        self._close(event.node, "isolated", True)

    def _on_released(self, event: e.NodeReleased) -> None:
        if event.device is None:
            self._close(event.node, "isolated", False)

    def _on_repair(self, event: e.RepairChanged) -> None:
        node = self._nodes[event.node]
        node.bad = {key: device for key, device in node.bad.items() if key[0] != "#"}
        if repair := event.repair:
            devices: list[int | None] = [None] if repair.order.reboot else [*repair.order.devices]
            node.bad |= {f"#{device}": device for device in devices}
            for use in node.uses.values() if repair.ordered else []:
                running = not use.job or use.rank in self._jobs[use.job].alive
                if running and (repair.order.reboot or set(use.devices) & set(devices)):
                    self._fail(f"{event.node} was told to repair what a replica still held")

    def _on_repair_ended(self, event: e.RepairEnded) -> None:
        self._on_repair(e.RepairChanged(event.node, None))

    def _on_spares(self, event: e.SparesChanged) -> None:
        self._jobs[event.job].keeps_spares = bool(event.nodes)

    def _on_refunded(self, event: e.RetryRefunded) -> None:
        self._jobs[event.job].errors -= 1

    def _on_fault_forgotten(self, event: e.FaultForgotten) -> None:
        self._nodes[event.node].bad.pop(event.key, None)

    def _on_policy(self, event: e.PolicyChanged) -> None:
        if self._policy.preemption:
            self._preempted_until = self._time
        self._policy = event.policy

    def _on_outage(self, event: e.OutageChanged) -> None:
        self._outage = event.suspected

    def _on_submitted(self, event: e.JobSubmitted) -> None:
        if event.job in self._jobs:
            self._fail(f"two jobs have the id {event.job}")
        job = self._jobs[event.job] = _Job(event.spec, event.user)
        for after in event.spec.after:
            if after.outcome is None:
                self._waiting_for[after.job].append(job)
            if after.outcome is None or not after.when.is_met_by(after.outcome):
                job.awaits.append(after)
        if event.membership:
            job.array, array = event.membership.array, self._jobs[event.membership.array]
            array.members.add(event.job)
            most = array.spec.array and array.spec.array.max_running
            if array.awaits or (most and len(array.members) > most):
                self._fail(f"array {array.spec.name} submitted a member too soon")

    def _on_updated(self, event: e.JobUpdated) -> None:
        job = self._jobs[event.job]
        if job.alive and event.queue != job.spec.queue:
            self._fail(f"job {job.spec.name} changed its queue while it ran")
        job.spec = replace(job.spec, priority=event.priority, queue=event.queue, held=event.held)

    def _on_placed(self, event: e.GangPlaced) -> None:
        job = self._jobs[event.job]
        name, survivors = job.spec.name, job.alive | job.done
        if job.spec.held or job.awaits or job.spec.array:
            self._fail(f"job {name} was placed, though it was to be kept back")
        if job.placed:
            self._fail(f"job {name} was placed while its last attempt was open")
        if job.alive & job.stopped:
            self._fail(f"job {name} began an attempt before the one before had stopped")
        wanted: set[str] = set()
        for allotment in event.allotments:
            shape = job.spec.roles[allotment.role].shape(allotment.shape)
            wanted |= self._allot(event.job, job, shape, allotment)
        size = len(job.alive | job.done)
        least = job.size if survivors else job.spec.min_replicas or job.spec.replicas
        if not least <= size <= job.spec.replicas:
            self._fail(f"job {name} started with {size} replicas, and needs {least}")
        offers = (node.offer for node in self._nodes.values())
        if booked := self.plan.joined(job.spec, job.user):
            nodes = {node for slot in booked.at(self._time) for node in slot.nodes}
            if not nodes.issuperset(each.node for each in event.allotments):
                self._fail(f"job {name} started outside reservation {booked.spec.name}")
        else:
            for excess in over_limits(
                self._policy, job.spec.queue, job.user, wanted, self._used, offers
            ):
                self._fail(f"job {name} took {excess}")
        topology = job.spec.topology
        if topology and topology.required and not topology.block_devices:
            places = {
                self._nodes[each.node].offer.labels.get(topology.level) for each in event.allotments
            }
            if len(places) > 1 or None in places:
                self._fail(f"job {name} is not within one {topology.level}")
        job.placed, job.size, job.started = True, size, self._time
        job.attempts += 1
        job.recovering = False
        job.stopped.clear()

    def _allot(self, job_id: str, job: _Job, shape: Shape, allotment: e.Allotment) -> set[str]:
        """Returns the resources that it takes some of."""
        node, who = self._nodes[allotment.node], f"job {job.spec.name} on {allotment.node}"
        each, wanted = len(allotment.devices) // len(allotment.ranks), set[str]()
        if not shape.npu_cores and (each, allotment.share) != (shape.devices, shape.share):
            self._fail(f"{who}: devices {allotment.devices} are not what it asked for")
        for place, rank in enumerate(allotment.ranks):
            if rank in job.alive:
                self._fail(f"{who}: rank {rank} already runs")
            job.alive.add(rank)
            use = Use.of(
                job_id,
                rank,
                shape,
                allotment.devices[place * each : (place + 1) * each],
                allotment.share,
            )
            for objection in node.take(launch_id(job_id, job.attempts, rank), use):
                self._fail(f"{who}: {objection}")
            self._charge(job, use, 1)
            wanted.update(name for name, amount in use.amounts.items() if amount)
        for objection in node.objections(allotment.node, shape, job.spec):
            self._fail(f"{who}: {objection}")
        return wanted

    def _on_blamed(self, event: e.AttemptBlamed) -> None:
        job = self._jobs[event.job]
        if event.cause is Cause.PREEMPTED and "preempted by job" not in event.detail:
            may = job.spec.reservation or (job.spec.preemptible and self._policy.preemption)
            if not may or not (self.plan.live or job.spec.reservation):
                self._fail(f"job {job.spec.name} was made to give way, which was not allowed")
            return
        booked = event.cause is Cause.PREEMPTED and self.plan.joined(job.spec, job.user)
        if booked and self.plan.shelters(booked, event.job, self._time):
            self._fail(f"job {job.spec.name} was preempted within its reservation")
        young = self._time - job.started < self._policy.min_run_time_ms
        # Youth does not protect a small job from a gang that is recovering.
        if young and job.spec.replicas == 1 and event.cause is Cause.PREEMPTED:
            young = not any(each.recovering for each in self._jobs.values())
        if event.cause is Cause.PREEMPTED and (
            young or not job.spec.preemptible or not self._policy.preemption
        ):
            self._fail(f"job {job.spec.name} was preempted, which was not allowed")

    def _on_stop(self, event: e.StopOrdered) -> None:
        job = self._jobs[event.job]
        ranks = job.alive | job.done if event.ranks is None else set(event.ranks)
        job.stopped |= ranks
        job.done -= ranks

    def _on_replica_ended(self, event: e.ReplicaEnded) -> None:
        use = self._nodes[event.node].release(event.launch)
        if use.job:
            job = self._jobs[use.job]
            job.alive.discard(use.rank)
            self._charge(job, use, -1)
            if event.exit_code == 0 and use.rank not in job.stopped:
                job.done.add(use.rank)

    def _on_abandoned(self, event: e.ReplicasAbandoned) -> None:
        uses = self._nodes[event.node].uses
        for launch in event.launches:
            job = self._jobs[uses[launch].job]
            job.alive.discard(uses[launch].rank)
            self._charge(job, uses[launch], -1)
            uses[launch] = uses[launch]._replace(job="")

    def _on_stray(self, event: e.StrayFound) -> None:
        self._nodes[event.node].take(event.launch, Use.of("", 0, Shape(), event.devices, 1000))

    def _on_attempt_ended(self, event: e.AttemptEnded) -> None:
        job = self._jobs[event.job]
        job.placed = False
        job.errors += event.cause is Cause.ERROR
        job.recovering = event.cause is not Cause.PREEMPTED

    def _on_reopened(self, event: e.AttemptReopened) -> None:
        self._jobs[event.job].placed = True

    def _on_requeued(self, event: e.JobRequeued) -> None:
        job = self._jobs[event.job]
        if event.retries_used != job.errors or job.errors > job.spec.retries:
            counts = f"{event.retries_used} of {job.spec.retries} retries for {job.errors} errors"
            self._fail(f"job {job.spec.name} was charged {counts}")

    def _on_ending(self, event: e.JobEnding) -> None:
        job = self._jobs[event.job]
        job.outcome, spec = event.outcome, job.spec
        needed = {rank for rank in spec.ranks_of(spec.succeeds_with or "") if rank < job.size}
        finished = needed <= job.done if needed else 0 < job.size == len(job.done)
        if event.outcome is Outcome.SUCCEEDED and not (finished or spec.array):
            self._fail(f"job {spec.name} succeeded though not every replica did")

    def _on_ended(self, event: e.JobEnded) -> None:
        job = self._jobs.pop(event.job)
        if job.alive or job.members:
            self._fail(f"job {job.spec.name} ended with replicas or members alive")
        if job.array:
            self._jobs[job.array].members.remove(event.job)
        for other in self._waiting_for.pop(event.job, ()):
            other.awaits = [
                after
                for after in other.awaits
                if after.job != event.job or not (job.outcome and after.when.is_met_by(job.outcome))
            ]


def _is_free_to_start(job: _Job) -> bool:
    return not (job.spec.held or job.awaits or job.spec.array or job.spec.scaling)
