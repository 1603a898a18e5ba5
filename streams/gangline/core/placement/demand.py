"""What a waiting job needs. Jobs with equal demands are one question to the scheduler."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.msgpack import encode
from msgspec.structs import replace

from gangline.core.jobs.gang import Gang
from gangline.core.records import Job
from gangline.model import limits
from gangline.model.jobs import JobSpec, OnWarning
from gangline.model.policy import Policy
from gangline.model.queues import lineage
from gangline.model.shapes import (
    CPU,
    DEVICES,
    HOST,
    MEMORY,
    WHOLE,
    Amounts,
    Labels,
    Rules,
    Shape,
    Topology,
)

NO_RULES = Rules()


class Need(Struct, gc=False, array_like=True):
    """So many replicas of one shape, of which `least` are enough to start."""

    devices: int
    share: int
    cpu_milli: int
    memory_mib: int
    replicas: int
    least: int
    shape: int
    cores: int  # if not 0, only devices with this many AI cores will do
    resources: Amounts
    models: list[str]
    rules: Rules | None
    selectors: list[Labels]  # its queues' demands on a node
    queue: str
    production: bool
    alone: bool
    wary: bool  # of ailing nodes
    key: bytes = b""
    # The same for all that fit alike in any room whose kind suits them.
    size_key: bytes = b""

    def __post_init__(self) -> None:
        self.key = self.size_key = b""
        self.key, rules = encode(self), self.rules
        on_node = rules and (rules.max_per.get(HOST), rules.locks, rules.within_ring)
        most = min(self.replicas, limits.REPLICAS_PER_NODE)
        self.size_key = encode((self.devices, self.size, most, self.resources, self.alone, on_node))

    @property
    def size(self) -> tuple[int, int, int]:
        return self.devices * self.share, self.cpu_milli, self.memory_mib

    def times(self, replicas: int) -> "Need":
        if replicas == self.replicas:
            return self
        return replace(self, replicas=replicas, least=min(self.least, replicas))

    def amounts(self, replicas: int) -> Amounts:
        each = dict(zip((DEVICES, CPU, MEMORY), self.size, strict=True)) | self.resources
        return {name: amount * replicas for name, amount in each.items()}


class Block(Struct, gc=False, array_like=True):
    """Consecutive ranks that stay together."""

    missing: list[int]  # for each role
    beside: str | None  # the node of a survivor


class Demand(Struct, gc=False, array_like=True):
    # For each role, the needs of which any one will do.
    roles: list[list[Need]]
    topology: Topology | None = None
    blocks: list[Block] = []
    # For each role, the nodes of its survivors, where a cap counts them.
    present: list[list[str]] = []

    def at_least(self, replicas: int) -> "Demand":
        """Only the last role can have fewer than all."""
        *whole, last = self.roles
        rest = replicas - sum(options[0].replicas for options in whole)
        last = [replace(need, least=min(max(need.least, rest), need.replicas)) for need in last]
        return replace(self, roles=[*whole, last])

    def amounts(self, *, most: bool) -> Amounts:
        """What it takes at the very least, or at the very most."""
        total: Amounts = {}
        for options in filter(None, self.roles):
            amounts = [need.amounts(need.replicas if most else need.least) for need in options]
            for name in {name: None for each in amounts for name in each}:
                extreme = (max if most else min)(each.get(name, 0) for each in amounts)
                total[name] = total.get(name, 0) + extreme
        return total


def missing_ranks(job: Job, gang: Gang) -> list[Sequence[int]]:
    """For each role, the ranks that have no replica. Survivors fix the size of the gang."""
    size = job.attempts[-1].size if gang.ranks else job.spec.replicas
    missing: list[Sequence[int]] = []
    first = 0
    for role in job.spec.roles:
        ranks = range(first, min(first + role.replicas, size))
        missing.append([rank for rank in ranks if rank not in gang.ranks] if gang.ranks else ranks)
        first += role.replicas
    return missing


def demand_of(job: Job, gang: Gang, policy: Policy) -> Demand:
    spec, missing = job.spec, missing_ranks(job, gang)
    spare = 0 if gang.ranks or not spec.min_replicas else spec.replicas - spec.min_replicas
    queues = [policy.queues.get(name) for name in lineage(spec.queue)] if policy.queues else []
    selectors = [queue.nodes for queue in queues if queue and queue.nodes]
    alone = sum(role.replicas for role in spec.roles if role.devices or role.npu_cores) <= 1
    kept = {replica.role: replica.shape for replica in gang.ranks.values()}
    roles = []
    for index, role in enumerate(spec.roles):
        count, options = len(missing[index]), []
        least = count - spare * (index == len(spec.roles) - 1)
        for number in [kept[index]] if index in kept else range(1 + len(role.alternatives)):
            shape = role.shape(number)
            rules = None if shape.rules == NO_RULES else shape.rules
            models = [model.lower() for model in shape.models]
            options += [
                Need(
                    *(devices, share, shape.cpu_milli, shape.memory_mib, count, least),
                    *(number, cores, shape.resources, models, rules, selectors),
                    *(
                        spec.queue,
                        spec.priority >= 0,
                        alone,
                        spec.on_warning is not OnWarning.IGNORE,
                    ),
                )
                for devices, share, cores in _device_options(shape, policy)
            ]
        roles.append(options)
    demand = Demand(roles, spec.topology, _blocks(spec, gang, missing) if spec.topology else [])
    if gang.ranks:
        survivors = gang.in_order()
        demand.present = [
            [each.node for each in survivors if each.role == n] for n in range(len(roles))
        ]
    return demand


def _device_options(shape: Shape, policy: Policy) -> Iterator[tuple[int, int, int]]:
    """A virtual NPU is a different share of each size of device that can be cut so."""
    if not (wanted := shape.npu_cores):
        yield shape.devices, shape.share, 0
        return
    for slicing in policy.slicings:
        if wanted % slicing.cores == 0:
            yield wanted // slicing.cores, WHOLE, slicing.cores
        elif wanted in slicing.slices and wanted < slicing.cores:
            yield 1, -(-WHOLE * wanted // slicing.cores), slicing.cores


def _blocks(spec: JobSpec, gang: Gang, missing: list[Sequence[int]]) -> list[Block]:
    size = spec.topology and spec.topology.block_devices
    blocks = [
        Block([0] * len(spec.roles), None)
        for _ in range(int(spec.total_devices) // size if size else 1)
    ]
    rank = devices = 0
    for index, role in enumerate(spec.roles):
        wanted = set(missing[index])
        for _ in range(role.replicas):
            block = blocks[min(devices // size, len(blocks) - 1) if size else 0]
            if rank in wanted:
                block.missing[index] += 1
            elif rank in gang.ranks:
                block.beside = block.beside or gang.ranks[rank].node
            rank, devices = rank + 1, devices + role.devices
    return [block for block in blocks if any(block.missing)]
