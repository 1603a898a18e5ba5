"""One report over all pools: a pure function of their states, in time linear in their size."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gangline.core.pools import current_nodes
from gangline.core.records import ABANDONED
from gangline.core.state import State
from gangline.model.hippo import MASTER_TAG
from gangline.reports.nodes import node_row
from gangline.reports.requests import request_rows
from gangline.reports.slots import slot_row, summary_row
from gangline.reports.terms import Stamp


def build_report(name: str, states: Sequence[State], stamp: Stamp) -> list[Struct]:
    """`name` is a key of `COLUMNS`. Requests come oldest first, and nodes by name."""
    return list(_rows(name, states, stamp))


def _rows(name: str, states: Sequence[State], stamp: Stamp) -> Iterator[Struct]:
    jobs = {job.id: job for state in states for job in state.jobs.values()}
    nodes = sorted(current_nodes(states), key=lambda each: each[1].name)
    counts = Counter(
        (replica.job, replica.role)
        for _, node in nodes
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
    for state, node in nodes:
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
