"""One report over all pools: a pure function of their states, in time linear in their size."""

from collections.abc import Sequence

from msgspec import Struct

from gangline.core.records import Node
from gangline.core.state import State
from gangline.reports.nodes import node_row
from gangline.reports.requests import MASTER_TAG, request_rows
from gangline.reports.slots import slot_row, summary_row
from gangline.reports.terms import Stamp


def build_report(name: str, states: Sequence[State], stamp: Stamp) -> Sequence[Struct]:
    """`name` is a key of `COLUMNS`. Requests come oldest first, and nodes by name."""
    jobs = {job.id: job for state in states for job in state.jobs.values()}
    requests = {
        job.id: list(request_rows(job, state.gangs[job.id], stamp))
        for state in states
        for job in state.jobs.values()
        if name == "requests" or job.attempts
    }
    if name == "requests":
        by_age = sorted(jobs.values(), key=lambda job: (job.submitted, job.serial))
        return [row for job in by_age for row in requests[job.id] if row.req_tag != MASTER_TAG]
    rows: list[Struct] = []
    for node, state in _nodes(states):
        held = [
            (replica, requests[replica.job][replica.role] if replica.job in requests else None)
            for replica in node.replicas.values()
        ]
        slave = node_row(node, state, [request.req_id for _, request in held if request], stamp)
        if name == "nodes":
            rows.append(slave)
            continue
        for replica, request in held:
            slot = slot_row(replica, jobs.get(replica.job), request, slave)
            listed = request if slot.slot_resourcetag != MASTER_TAG else None
            rows.append(slot if name == "slots" else summary_row(slot, listed, slave))
    return rows


def _nodes(states: Sequence[State]) -> list[tuple[Node, State]]:
    """A node that has changed pool is also in its former one, which is passed over."""
    latest: dict[str, tuple[Node, State]] = {}
    for state in states:
        for name, node in state.nodes.items():
            if name not in latest or node.version > latest[name][0].version:
                latest[name] = (node, state)
    return [latest[name] for name in sorted(latest)]
