"""From a plan to the ranks, devices and port of an attempt."""

import zlib

from gangline.core.placement.demand import missing_ranks
from gangline.core.placement.plan import Plan
from gangline.core.records import ABANDONED, Job
from gangline.core.state import State
from gangline.model.events import Allotment, GangPlaced
from gangline.model.shapes import port_lock

# Below the range from which Linux picks the ports of outgoing connections.
FIRST_PORT, PORTS = 20_000, 10_000


def allot(state: State, job: Job, plan: Plan) -> GangPlaced:
    capacity, take = state.capacity, state.packer.take
    missing = missing_ranks(job, state.gangs[job.id])
    given, cards, allotments = [0] * len(missing), dict[str, list[int]](), []
    # In the plan's order, so that each spot finds the devices as the planner saw them.
    for role, need, name, count in plan:
        free = cards.get(name) or cards.setdefault(name, capacity.cards[name].copy())
        _, _, devices = take(need, capacity.hardware[name].kind, free, count)
        ranks = list(missing[role][given[role] : given[role] + count])
        given[role] += count
        allotments.append(Allotment(name, role, ranks, devices, need.shape, need.share))
    allotments.sort(key=lambda allotment: allotment.ranks[0])
    return GangPlaced(job.id, _port(state, job, allotments[0].node), allotments)


def _port(state: State, job: Job, node: str) -> int:
    """One that nothing else on rank 0's node was given. Survivors keep the one they know."""
    if state.gangs[job.id].ranks:
        return job.attempts[-1].port
    taken = {
        state.jobs[replica.job].attempts[-1].port
        for replica in state.nodes[node].replicas.values()
        if replica.rank == 0 and replica.phase is not ABANDONED
    }
    locks = state.capacity.free.by_name[node].room.locks
    draw = zlib.crc32(f"{job.id}/{job.submitted}/{len(job.attempts)}".encode())
    while (port := FIRST_PORT + draw % PORTS) in taken or (locks and port_lock(port) in locks):
        draw += 1
    return port
