"""A pool's state: the stored records, and indexes that are derived from them alone."""

from collections import OrderedDict
from collections.abc import Iterable

from gangline.core.jobs.gang import Gang
from gangline.core.placement.free import FreeIndex, RoomIndex, installed_room
from gangline.core.placement.waiting import Waiting
from gangline.core.records import ABANDONED, Answer, Job, Node, Pool
from gangline.core.timers import Timers
from gangline.model.events import Presence


class Changes:
    """The records touched since a store last took them. A finished job is found only here."""

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self.nodes: set[str] = set()
        self.answers: set[str] = set()


class State:
    def __init__(
        self,
        pool: Pool,
        jobs: Iterable[Job] = (),
        nodes: Iterable[Node] = (),
        answers: Iterable[tuple[str, Answer]] = (),
    ) -> None:
        self.pool = pool
        self.jobs = {job.id: job for job in jobs}
        self.nodes = {node.name: node for node in nodes}
        self.answers = OrderedDict(sorted(answers, key=lambda item: item[1].time))
        self.changes: Changes | None = None

        self.gangs = {job: Gang() for job in self.jobs}
        self.free = FreeIndex(self.nodes)
        self.installed = RoomIndex()
        self.waiting = Waiting()
        self.timers = Timers(pool, self.jobs, self.gangs, self.nodes)
        self.by_presence: dict[Presence, set[str]] = {presence: set() for presence in Presence}
        for node in self.nodes.values():
            self.by_presence[node.presence].add(node.name)
            self.installed.put(node.name, installed_room(node.registration))
            self.timers.stale_nodes.add(node.name)
            for replica in node.replicas.values():
                if replica.phase is not ABANDONED:
                    self.gangs[replica.job].add(replica)
        for job in self.jobs.values():
            self.timers.stale_jobs.add(job.id)
            if job.queued:
                self.waiting.add(job, self.gangs[job.id])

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

    def edit_capacity(self, name: str) -> Node:
        """As `edit_node`, for a change that may alter what the node has free."""
        self.free.stale.add(name)
        return self.edit_node(name)
