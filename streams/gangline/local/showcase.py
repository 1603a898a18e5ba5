"""The made-up cluster that `demo --keep` plays: racks, queues, users, jobs and mishaps."""

import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from gangline.model import workload as w
from gangline.model.requests import Service
from gangline.model.shapes import Rules
from gangline.model.units import DAY, MINUTE, SECOND
from gangline.sim.machine import SIMULATED_LABEL

GPU_RACKS, NPU_RACKS, NODES_IN_A_RACK = "abcde", "f", 14
GPU, NPU = "h100", "ascend910"
LLM, VISION, PRODUCT, BATCH = "research.llm", "research.vision", "product", "batch"
# After this its user cancels a job, so that no backlog builds up whatever a visitor does.
PATIENCE_MS = 40 * MINUTE

# The simulated nodes serve only these, so a visitor's job in `default` runs on a real agent.
QUEUES: dict[str, Any] = {
    "research": {
        "guarantee": 352,
        "queues": {"llm": {"guarantee": 256, "weight": 2}, "vision": {"guarantee": 96}},
    },
    "product": {"guarantee": 192, "limit": 288, "reservations": True},
    "batch": {"limit": 192},
}


class _Kind(NamedTuple):
    names: str
    queue: str
    users: str
    replicas: tuple[int, ...]
    devices: tuple[int, ...]
    minutes: tuple[float, float]
    every_s: int
    at_first: int
    priority: int = 0
    model: str = GPU


_KINDS = [
    _Kind("llama-70b moe-8x22b", LLM, "ada grace", (8, 12, 16), (8,), (8, 16), 440, 2, 5),
    _Kind("sft-chat rlhf-ppo", LLM, "ada alan", (2, 4), (8,), (2, 6), 90, 3),
    _Kind("ablation", LLM, "grace alan", (12, 16), (8,), (2, 3), 900, 2, -2),
    _Kind("vit-huge diffusion-xl", VISION, "fei yann", (1, 2, 4), (8,), (2, 7), 65, 5),
    _Kind("ranker speech-asr", PRODUCT, "lin omar", (1, 2, 3), (8,), (2, 6), 50, 5, 3, NPU),
    _Kind("embeddings search-rerank", PRODUCT, "lin maya", (1, 2), (4, 8), (2, 5), 30, 6, 3),
    _Kind("eval lr-sweep tokenize", BATCH, "alan fei maya", (1,), (1, 2, 4), (0.5, 3), 6, 18, -1),
]
_HEALING_CODES = ("xid-48", "xid-48", "xid-74", "xid-95", "xid-119", "xid-79")


def showcase(seed: int = 7) -> w.Workload:
    """A day of it."""
    chance = random.Random(seed)
    nodes = [
        w.SimNode(
            f"{rack}{number:02}",
            8,
            GPU if rack in GPU_RACKS else NPU,
            192_000,
            2 * 1024 * 1024,
            {"rack": f"rack {rack.upper()}"},
            queues=list(QUEUES),
            can_reboot=True,
        )
        for rack in GPU_RACKS + NPU_RACKS
        for number in range(1, NODES_IN_A_RACK + 1)
    ]
    names = [node.name for node in nodes if node.model == GPU]
    jobs = [job for kind in _KINDS for job in _jobs(kind, chance)]
    return w.Workload(nodes, jobs, happenings=[*_opening(), *_mishaps(names, chance)], until_ms=DAY)


def _jobs(kind: _Kind, chance: random.Random) -> Iterator[w.SimJob]:
    times = [3 * SECOND] * kind.at_first
    while times[-1] < DAY:
        times.append(times[-1] + round(SECOND * kind.every_s * chance.uniform(0.4, 1.6)))
    for at in times:
        devices, length = chance.choice(kind.devices), round(MINUTE * chance.uniform(*kind.minutes))
        spec = w.gang_spec(
            f"{chance.choice(kind.names.split())}-{chance.randrange(16**3):03x}",
            chance.choice(kind.replicas),
            devices,
            16_000 * devices,
            160 * 1024 * devices,
            queue=kind.queue,
            priority=kind.priority,
            time_limit_ms=2 * length + MINUTE,
        )
        role = replace(spec.roles[0], models=[kind.model], rules=Rules({SIMULATED_LABEL: []}))
        spec = replace(spec, roles=[role], checkpoint_ms=20 * SECOND, retries=chance.randrange(3))
        bugs = (w.Bug(length // 3),) * (chance.random() < 0.08)
        user = chance.choice(kind.users.split())
        yield w.SimJob(
            spec,
            at,
            length,
            chance.randrange(3 * SECOND),
            user=user,
            bugs=bugs,
            cancelled_at_ms=at + PATIENCE_MS,
        )


def _opening() -> list[w.Happening]:
    """So that the first minute has something of everything."""
    return [
        w.ServiceChange(2 * SECOND, "e13", Service.CORDONED, "new cabling on Thursday"),
        w.Fault(2 * SECOND, "d09", 5, "xid-54"),
        w.Fault(12 * SECOND, "a03", 3, "xid-48", heals=True),
        w.Fault(20 * SECOND, "b06", 6, "xid-79", heals=True),
        w.Fault(25 * SECOND, "c04", 1, "xid-95"),
        w.Outage(30 * SECOND, "c11", 4 * MINUTE, reboot=True),
    ]


def _mishaps(nodes: list[str], chance: random.Random) -> Iterator[w.Happening]:
    """What no repair cures is mended and released later, so the cluster never wears out."""
    at = 40 * SECOND
    while (at := at + chance.randrange(10 * SECOND, 40 * SECOND)) < DAY:
        node, device, luck = chance.choice(nodes), chance.randrange(8), chance.random()
        mended = at + 8 * MINUTE
        if luck < 0.08:
            yield w.Outage(at, node, 2 * MINUTE, reboot=True)
        elif luck < 0.16:
            yield w.Fault(at, node, device, "xid-64")
            yield w.Fault(mended, node, device, "xid-64", clear=True)
        else:
            yield w.Fault(at, node, device, chance.choice(_HEALING_CODES), heals=True)
        if luck < 0.5:
            yield w.Release(mended + 5 * SECOND, node)
