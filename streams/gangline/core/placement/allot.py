"""From a plan to the ranks, devices and port of an attempt."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from gangline.core.jobs.recovery import former_ranks
from gangline.core.placement.demand import Need, missing_ranks
from gangline.core.placement.plan import Plan
from gangline.core.placement.ports import all_listen
from gangline.core.records import Job
from gangline.core.state import State
from gangline.model.events import Allotment, GangPlaced
from gangline.model.jobs import Restart
from gangline.model.rendezvous import ports_needed
from gangline.model.shapes import WHOLE

# The node, role and devices that each rank had.
_Former = dict[int, tuple[str, int, list[int]]]


def allot(state: State, job: Job, plan: Plan) -> GangPlaced:
    capacity, take = state.capacity, state.packer.take
    missing = missing_ranks(job, state.gangs[job.id])
    # A block's ranks are bound to its place in the plan.
    blocks = job.spec.topology and job.spec.topology.block_devices
    former = (
        former_ranks(job) if job.attempts and state.pool.policy.keep_nodes and not blocks else {}
    )
    spots = Counter(spot.node for spot in plan) if former else {}
    cards, allotments = dict[str, list[int]](), []
    # In the plan's order, so that each spot finds the devices as the planner saw them.
    for (role, need, name, count), ranks in zip(plan, _ranks(plan, missing, former), strict=True):
        free = cards.get(name) or cards.setdefault(name, capacity.cards[name].copy())
        kind = capacity.hardware[name].kind
        alone_here = spots.get(name) == 1 and not kind.unlinked
        devices = _former_devices(former, ranks, name) if alone_here else []
        if not (alone_here and _still_free(devices, need, count, free)):
            _, _, devices = take(need, kind, free, count)
        allotments.append(Allotment(name, role, ranks, devices, need.shape, need.share))
    allotments.sort(key=lambda allotment: allotment.ranks[0])
    port, ports = _ports(state, job, allotments)
    return GangPlaced(job.id, port, allotments, ports)


def _ranks(plan: Plan, missing: list[Sequence[int]], former: _Former) -> list[list[int]]:
    """For each spot: the ranks that its node had before, then the lowest that are left."""
    if not former:
        lowest = [iter(ranks) for ranks in missing]
        return [list(islice(lowest[spot.role], spot.replicas)) for spot in plan]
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


def _former_devices(former: _Former, ranks: list[int], node: str) -> list[int]:
    had = (former[rank] for rank in ranks if rank in former)
    return [device for name, _, devices in had if name == node for device in devices]


def _still_free(devices: list[int], need: Need, count: int, free: list[int]) -> bool:
    whole = need.share == WHOLE and len(set(devices)) == len(devices) == count * need.devices
    return whole and all(device < len(free) and free[device] == WHOLE for device in devices)


def _ports(state: State, job: Job, allotments: list[Allotment]) -> tuple[int, int]:
    """The first and the count. Survivors keep those that they know, if that can be."""
    framework, survivors = job.spec.framework, state.gangs[job.id].ranks
    if all_listen(framework):
        listeners = allotments
    else:
        listeners = [each for each in allotments[:1] if each.ranks[0] == 0]
    crowds: dict[str, int] = {}
    locks: set[str] = set()
    for each in listeners:
        address = state.nodes[each.node].registration.address
        crowds[address] = crowds.get(address, 0) + len(each.ranks)
        locks.update(state.capacity.free.by_name[each.node].room.locks)
    # Where replicas restart alone, each rank keeps a port of its own wherever the others go.
    alone = job.spec.restart is Restart.REPLICA
    size = ports_needed(framework, job.spec.replicas if alone else max(crowds.values(), default=0))
    if survivors:
        first = job.attempts[-1].port
        if held := next((each.listens for each in survivors.values() if each.listens), None):
            return first, max(size, held[2])
        if state.ports.are_free(range(first, first + size), crowds, locks):
            return first, size
    return state.ports.draw(job, size, crowds, locks), size
