"""What the replicas of a placed gang are told about each other."""

from collections import Counter, defaultdict

from gangline.core.records import Job, Replica
from gangline.core.state import State
from gangline.model.jobs import Restart
from gangline.model.nodes import Registration
from gangline.model.policy import SUPER_POD
from gangline.model.rendezvous import Chip, Member, Rendezvous, RoleSize

# With room to spare under Kafka's 1 MB.
CHUNK_BYTES = 500_000


def members_of(state: State, job: Job) -> list[Member]:
    """In order of first rank."""
    by_node: dict[str, list[Replica]] = defaultdict(list)
    for replica in state.gangs[job.id].in_order():
        by_node[replica.node].append(replica)
    members, ascend = [], job.spec.ascend
    for name, replicas in by_node.items():
        offer, ranks = state.nodes[name].registration, [each.rank for each in replicas]
        if ascend is None:
            members.append(Member(name, offer.address, ranks))
        else:
            chips = _chips(offer, replicas) if ascend.rank_table else []
            members.append(
                Member(name, offer.address, ranks, chips, offer.labels.get(SUPER_POD, ""))
            )
    return members


def _chips(offer: Registration, replicas: list[Replica]) -> list[Chip]:
    ports = {device.index: (device.address, device.super_id) for device in offer.devices}
    return [
        Chip(replica.rank, index, *ports.get(index, ("", "")))
        for replica in replicas
        for index in replica.devices
    ]


def weight_of(member: Member) -> int:
    """No less than its bytes on the bus."""
    weight = 8 + len(member.node) + len(member.address.encode()) + 3 * len(member.ranks)
    weight += len(member.super_pod.encode())
    return weight + sum(10 + len((each.address + each.super_id).encode()) for each in member.chips)


def in_chunks(members: list[Member]) -> list[list[Member]]:
    chunks: list[list[Member]] = [[]]
    size = 0
    for member in members:
        weight = weight_of(member)
        if size + weight > CHUNK_BYTES and chunks[-1]:
            chunks.append([])
            size = 0
        chunks[-1].append(member)
        size += weight
    return chunks


def rendezvous_of(state: State, job: Job) -> Rendezvous | None:
    spec = job.spec
    if len(spec.roles) == 1 and not (spec.framework or spec.ascend):
        return None
    replicas = state.gangs[job.id].ranks.values()
    counts = Counter(replica.role for replica in replicas)
    devices = {replica.role: len(replica.devices) for replica in replicas}
    roles = [
        RoleSize(role.name, counts[index], devices.get(index, 0), bool(role.npu_cores))
        for index, role in enumerate(spec.roles)
    ]
    return Rendezvous(spec.framework, roles, spec.ascend, spec.restart is Restart.REPLICA)
