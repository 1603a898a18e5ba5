"""From a plan to the ranks, devices and port of an attempt."""

import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from gangline.core.jobs.recovery import former_ranks
from gangline.core.placement.demand import Need, missing_ranks
from gangline.core.placement.plan import Plan
from gangline.core.records import ABANDONED, Job
from gangline.core.state import State
from gangline.model.events import Allotment, GangPlaced
from gangline.model.shapes import WHOLE, port_lock

# Below the range from which Linux picks the ports of outgoing connections.
FIRST_PORT, PORTS = 20_000, 10_000


def allot(state: State, job: Job, plan: Plan) -> GangPlaced:
    capacity, take = state.capacity, state.packer.take
    missing = missing_ranks(job, state.gangs[job.id])
    # A block's ranks are bound to its place in the plan.
    blocks = job.spec.topology and job.spec.topology.block_devices
    former = (
        former_ranks(job) if job.attempts and state.pool.policy.keep_nodes and not blocks else {}
    )
    spots = Counter(spot.node for spot in plan)
    cards, allotments = dict[str, list[int]](), []
    # In the plan's order, so that each spot finds the devices as the planner saw them.
    for (role, need, name, count), ranks in zip(plan, _ranks(plan, missing, former), strict=True):
        free = cards.get(name) or cards.setdefault(name, capacity.cards[name].copy())
        kind = capacity.hardware[name].kind
        devices = [
            each
            for rank in ranks
            if rank in former and former[rank][0] == name
            for each in former[rank][2]
        ]
        alone_here = former and spots[name] == 1 and not kind.unlinked
        if not (alone_here and _still_free(devices, need, count, free)):
            _, _, devices = take(need, kind, free, count)
        allotments.append(Allotment(name, role, ranks, devices, need.shape, need.share))
    allotments.sort(key=lambda allotment: allotment.ranks[0])
    return GangPlaced(job.id, _port(state, job, allotments[0].node), allotments)


def _ranks(
    plan: Plan, missing: list[Sequence[int]], former: dict[int, tuple[str, int, list[int]]]
) -> list[list[int]]:
    """For each spot: the ranks that its node had before, then the lowest that are left."""
    sizes = Counter[int]()
    for spot in plan:
        sizes[spot.role] += spot.replicas
    left = [dict.fromkeys(ranks[: sizes[role]]) for role, ranks in enumerate(missing)]
    had: dict[tuple[str, int], list[int]] = {}
    for rank, (node, role, _) in sorted(former.items()):
        if rank in left[role]:
            had.setdefault((node, role), []).append(rank)
    chosen = [had.pop((spot.node, spot.role), [])[: spot.replicas] for spot in plan]
    for spot, ranks in zip(plan, chosen, strict=True):
        for rank in ranks:
            del left[spot.role][rank]
    rest = [iter(ranks) for ranks in left]
    return [
        sorted([*ranks, *islice(rest[spot.role], spot.replicas - len(ranks))])
        for spot, ranks in zip(plan, chosen, strict=True)
    ]


def _still_free(devices: list[int], need: Need, count: int, free: list[int]) -> bool:
    whole = need.share == WHOLE and len(set(devices)) == len(devices) == count * need.devices
    return whole and all(device < len(free) and free[device] == WHOLE for device in devices)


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
