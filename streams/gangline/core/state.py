"""A pool's state: the stored records, and indexes that are derived from them alone."""

from collections import OrderedDict

from msgspec import Struct

from gangline.core.jobs.gang import Gang
from gangline.core.jobs.relations import Relations
from gangline.core.placement.index import Capacity, RoomIndex
from gangline.core.placement.packer import Packer
from gangline.core.placement.ports import Ports
from gangline.core.placement.supply import Supply
from gangline.core.records import ABANDONED, Answer, Ending, Job, Node, Pool
from gangline.core.reservations.calendar import Calendar, Reservation
from gangline.core.sharing.tree import QueueTree
from gangline.core.sharing.usage import Usage, amounts_held
from gangline.core.sharing.waiting import Waiting
from gangline.core.timers import Timers
from gangline.model.access import Grant
from gangline.model.events import Presence


class Changes:
    """The records touched since a store last took them. A finished job is found only here."""

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self.nodes: set[str] = set()
        self.answers: set[str] = set()
        self.endings: set[str] = set()
        self.tokens: set[str] = set()
        self.reservations: set[str] = set()


class Tables(Struct):
    """All that is stored beside the pool's own record. `State` and `Changes` use the same names."""

    jobs: dict[str, Job] = {}
    nodes: dict[str, Node] = {}
    answers: dict[str, Answer] = {}
    endings: dict[str, Ending] = {}
    tokens: dict[str, Grant] = {}
    reservations: dict[str, Reservation] = {}


class State:
    def __init__(self, pool: Pool, tables: Tables | None = None) -> None:
        tables = tables or Tables()
        self.pool = pool
        # In order of submission, however they were stored.
        self.jobs = dict(sorted(tables.jobs.items(), key=lambda item: item[1].serial))
        self.nodes, self.tokens = tables.nodes, tables.tokens
        self.answers = OrderedDict(sorted(tables.answers.items(), key=lambda item: item[1].time))
        self.endings = OrderedDict(sorted(tables.endings.items(), key=lambda item: item[1].time))
        self.reservations, self.calendar = tables.reservations, Calendar(tables.reservations)
        self.changes: Changes | None = None

        self.gangs = {job: Gang() for job in self.jobs}
        self.usage, self.relations, self.ports = Usage(pool), Relations(), Ports()
        self.timers = Timers(pool, self.jobs, self.gangs, self.nodes)
        self.by_presence: dict[Presence, set[str]] = {presence: set() for presence in Presence}
        # Nodes and jobs that need something seen to, so that nothing has to look through all.
        self.in_repair: set[str] = set()
        self.held_back: set[str] = set()
        self.ailing: set[str] = set()
        self.at_risk: set[str] = set()
        self.accused: set[str] = set()
        self.claiming: set[str] = set()
        self.shrunken: set[str] = set()
        self.with_spares: set[str] = set()
        self.expanding: set[str] = set()
        self.out_of_turn: set[str] = set()
        for node in self.nodes.values():
            self.index_node(node)
            self.by_presence[node.presence].add(node.name)
            for replica in node.replicas.values():
                self.ports.count(replica, 1)
                if replica.phase is not ABANDONED:
                    self.gangs[replica.job].add(replica)
        for job in self.jobs.values():
            self.relations.add(job)
            self.timers.stale_jobs.add(job.id)
            self.index_job(job)
            if replicas := self.gangs[job.id].ranks.values():
                self.usage.count(job, amounts_held(replicas), 1, holds_any=True)
        self.capacity = Capacity(self.nodes, pool.policy)
        self.index_for_policy()

    def tables(self) -> Tables:
        return Tables(*(getattr(self, name) for name in Tables.__struct_fields__))

    def index_node(self, node: Node) -> None:
        self.timers.stale_nodes.add(node.name)
        _mark(self.in_repair, node.name, node.repair)
        _mark(self.held_back, node.name, node.held_back_since is not None)
        _mark(self.ailing, node.name, any(fault.warns for fault in node.faults.values()))
        _mark(self.at_risk, node.name, node.risk)
        _mark(self.accused, node.name, node.accusers or node.proofs)

    def index_job(self, job: Job) -> None:
        placed = job.ended is None and job.attempts
        _mark(self.claiming, job.id, job.claim)
        _mark(self.shrunken, job.id, placed and job.attempts[-1].size < job.spec.replicas)
        _mark(self.with_spares, job.id, placed and job.spec.spares)
        if job.tally:
            _mark(self.expanding, job.id, job.room_for_members)
        elif job.spec.scaling:
            ready = not (job.outcome or job.spec.held or job.awaits)
            _mark(self.out_of_turn, job.id, ready and not job.in_turn)

    def index_for_policy(self) -> None:
        self.unsorted_waiting = Waiting(self.pool.policy)
        for job in self.jobs.values():
            if job.queued:
                self.unsorted_waiting.add(job, self.gangs[job.id])
        self._packer: Packer | None = None
        self._queues: tuple[int, QueueTree] | None = None

    def refresh(self) -> None:
        """Bring the indexes up to date now, so that whoever reads them next need not."""
        self.capacity.refresh()
        self.timers.refresh()
        self.unsorted_waiting.refreshed()

    @property
    def waiting(self) -> Waiting:
        """To read. Jobs are added and discarded through `unsorted_waiting`."""
        return self.unsorted_waiting.refreshed()

    @property
    def packer(self) -> Packer:
        """Like `queues` and `supply`, it is as of the last `capacity.refresh`."""
        packer, pool = self._packer, self.pool
        if not (
            packer and packer.generation == self.capacity.generation and packer.mix is pool.mix
        ):
            packer = self._packer = Packer(pool.policy.packing, pool.mix, self.capacity)
        return packer

    @property
    def queues(self) -> QueueTree:
        if not (self._queues and self._queues[0] == self.capacity.generation):
            self._queues = (
                self.capacity.generation,
                QueueTree(self.pool.policy, self.capacity.totals),
            )
        return self._queues[1]

    def supply(self, index: RoomIndex) -> Supply:
        return Supply(self.capacity, self.packer, index)

    def edit_job(self, job_id: str) -> Job:
        job = self.jobs[job_id]
        self.timers.stale_jobs.add(job_id)
        if self.changes:
            self.changes.jobs[job_id] = job
        return job

    def edit_node(self, name: str) -> Node:
        if self.changes:
            self.changes.nodes.add(name)
        return self.nodes[name]

    def edit_use(self, name: str) -> Node:
        """As `edit_node`, for a change in what its replicas hold."""
        self.capacity.stale_use.add(name)
        return self.edit_node(name)

    def edit_condition(self, name: str) -> Node:
        """As `edit_node`, for a change in what it could give if it were empty."""
        self.capacity.stale_condition.add(name)
        return self.edit_node(name)


def _mark(names: set[str], name: str, member: object) -> None:
    if member:
        names.add(name)
    else:
        names.discard(name)
