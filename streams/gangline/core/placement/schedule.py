"""Start waiting jobs, most urgent first."""

import zlib
from heapq import heapify, heappop, heappush

from gangline.core.placement.explain import could_ever_fit
from gangline.core.placement.fit import Plan, plan_gang
from gangline.core.placement.waiting import Demand, missing_ranks
from gangline.core.records import ABANDONED, Job
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model.events import Allotment, GangPlaced

# Below the range from which Linux picks the ports of outgoing connections.
FIRST_PORT, PORTS = 20_000, 10_000


def schedule(turn: Turn) -> None:
    state = turn.state
    lines, backfill = state.waiting.lines, state.pool.policy.backfill
    # Nothing that waited through the last step can fit unless capacity or the order has changed.
    if state.free.refresh() or turn.reordered or (turn.jobs and not backfill):
        demands = list(lines)
    else:
        demands = list({state.waiting.demands[job] for job in turn.jobs if _queued(state, job)})
    heads = [(lines[demand][0], demand) for demand in demands]
    heapify(heads)
    while heads:
        (_, _, job_id), demand = heappop(heads)
        if plan := plan_now(state, demand):
            turn.emit(_placement(state, state.jobs[job_id], plan))
            state.free.refresh()
            if demand in lines:
                heappush(heads, (lines[demand][0], demand))
        elif not backfill and could_ever_fit(state, demand):
            return


def plan_now(state: State, demand: Demand) -> Plan | None:
    devices = 0
    for need in demand:
        devices += need.devices * need.least
    return plan_gang(demand, state.free.with_devices) if devices <= state.free.devices else None


def _queued(state: State, job_id: str) -> bool:
    return job_id in state.waiting.demands


def _placement(state: State, job: Job, plan: Plan) -> GangPlaced:
    allotments = []
    used: dict[str, int] = {}
    for role, ranks in enumerate(missing_ranks(job, state.gangs[job.id])):
        each, first = job.spec.roles[role].devices, 0
        for name, count in plan[role]:
            start = used.get(name, 0)
            used[name] = end = start + each * count
            devices = state.free.free_devices[name][start:end]
            allotments.append(Allotment(name, role, list(ranks[first : first + count]), devices))
            first += count
    return GangPlaced(job.id, _port(state, job, allotments), allotments)


def _port(state: State, job: Job, allotments: list[Allotment]) -> int:
    """One that no other gang on rank 0's node was given. Survivors keep the one they know."""
    if state.gangs[job.id].ranks:
        return job.attempts[-1].port
    taken = {
        state.jobs[replica.job].attempts[-1].port
        for replica in state.nodes[allotments[0].node].replicas.values()
        if replica.rank == 0 and replica.phase is not ABANDONED
    }
    draw = zlib.crc32(f"{job.id}/{job.submitted}/{len(job.attempts)}".encode())
    while (port := FIRST_PORT + draw % PORTS) in taken:
        draw += 1
    return port
