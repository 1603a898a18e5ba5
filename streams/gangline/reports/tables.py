"""One report over all pools: a pure function of their states, in time linear in their size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gangline.core.records import ABANDONED, Job, Node
from gangline.core.state import State
from gangline.model.hippo import MASTER_TAG
from gangline.reports.nodes import node_row
from gangline.reports.requests import request_rows
from gangline.reports.slots import slot_row, summary_row
from gangline.reports.terms import Stamp


class Scene(NamedTuple):
    """Who held what at one moment. Quick to take, and safe to read while the states move on."""

    jobs: dict[str, Job]
    nodes: dict[str, tuple[Node, State]]

    @classmethod
    def of(cls, states: Sequence[State]) -> "Scene":
        scene = cls({}, {})
        for state in states:
            scene.jobs.update(state.jobs)
            for name, node in state.nodes.items():
                # A node that has changed pool is also in its former one, which is passed over.
                if name not in scene.nodes or node.version > scene.nodes[name][0].version:
                    copy = replace(node, replicas=node.replicas.copy(), faults=node.faults.copy())
                    scene.nodes[name] = (copy, state)
        return scene


def build_report(name: str, states: Sequence[State], stamp: Stamp) -> Sequence[Struct]:
    return list(report_rows(name, Scene.of(states), stamp))


def report_rows(name: str, scene: Scene, stamp: Stamp) -> Iterator[Struct]:
    """`name` is a key of `COLUMNS`. Requests come oldest first, and nodes by name."""
    jobs = scene.jobs
    counts = Counter(
        (replica.job, replica.role)
        for node, _ in scene.nodes.values()
        for replica in node.replicas.values()
        if replica.phase is not ABANDONED
    )
    requests = {
        job.id: list(request_rows(job, counts, stamp))
        for job in jobs.values()
        # An array asks for nothing itself; its members do.
        if (name == "requests" and not job.spec.array) or job.attempts
    }
    if name == "requests":
        for job in sorted(jobs.values(), key=lambda job: (job.submitted, job.serial)):
            yield from (row for row in requests.get(job.id, ()) if row.req_tag != MASTER_TAG)
        return
    for node, state in map(scene.nodes.__getitem__, sorted(scene.nodes)):
        held = [
            (replica, requests[replica.job][replica.role] if replica.job in requests else None)
            for replica in node.replicas.values()
        ]
        slave = node_row(node, state, [request.req_id for _, request in held if request], stamp)
        if name == "nodes":
            yield slave
            continue
        for replica, request in held:
            slot = slot_row(replica, jobs.get(replica.job), request, slave)
            listed = request if slot.slot_resourcetag != MASTER_TAG else None
            yield slot if name == "slots" else summary_row(slot, listed, slave)
