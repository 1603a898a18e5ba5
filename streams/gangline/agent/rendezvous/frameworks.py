"""The variables that each framework's own launchers and libraries read."""

import msgspec

from gangline.agent.rendezvous.layout import Layout, Seat, counting, endpoint
from gangline.model.base import Refused
from gangline.model.commands import Start

_VARIABLE_BYTES = 128 * 1024


def variables(start: Start, layout: Layout, seat: Seat) -> dict[str, str]:
    tell = _FRAMEWORKS.get(layout.framework or "")
    return {name: str(value) for name, value in tell(start, layout, seat).items()} if tell else {}


def _pytorch(start: Start, layout: Layout, seat: Seat) -> dict[str, object]:
    """`torchrun` takes any of its options from PET_*, and overwrites the rest for its workers."""
    values: dict[str, object] = {
        "MASTER_ADDR": layout.head,
        "MASTER_PORT": layout.port,
        "RANK": seat.rank,
        "NODE_RANK": seat.rank,
        "WORLD_SIZE": len(layout.seats),
        "PET_MASTER_ADDR": layout.head,
        "PET_MASTER_PORT": layout.port,
        "PET_RDZV_ENDPOINT": endpoint(layout.head, layout.port),
        "PET_RDZV_ID": start.job,
        "PET_LOCAL_ADDR": seat.member.address,
        "PET_NODE_RANK": seat.rank,
        "PET_NNODES": len(layout.seats),
        "PET_NPROC_PER_NODE": max(1, seat.role.devices),
        # Else it kills its workers 30 seconds after a SIGTERM, whatever the job's grace.
        "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": start.grace_ms // 1000 + 1,
    }
    # Libraries take LOCAL_RANK to mean that there is a process for each device already.
    return values | ({"LOCAL_RANK": 0} if seat.role.devices <= 1 else {})


def _tensorflow(start: Start, layout: Layout, seat: Seat) -> dict[str, object]:
    kind, index, _ = layout.tasks[seat.rank]
    config = {"cluster": layout.task_endpoints, "task": {"type": kind, "index": index}}
    if len(b"TF_CONFIG=" + (text := msgspec.json.encode(config))) >= _VARIABLE_BYTES:
        limit = f"Linux's limit of {_VARIABLE_BYTES // 1024} KiB for a variable"
        raise Refused(f"TF_CONFIG for {len(layout.seats):,} replicas exceeds {limit}")
    return {"TF_CONFIG": text.decode()}


def _jax(start: Start, layout: Layout, seat: Seat) -> dict[str, object]:
    values: dict[str, object] = {
        "JAX_COORDINATOR_ADDRESS": endpoint(layout.head, layout.port),
        # As Kubeflow's JAXJob names them, for scripts that pass them on themselves.
        "COORDINATOR_ADDRESS": layout.head,
        "COORDINATOR_PORT": layout.port,
        "NUM_PROCESSES": len(layout.seats),
        "PROCESS_ID": seat.rank,
        # JAX has no variables of its own for these, and asks only schedulers that it knows.
        "SLURM_JOB_ID": start.job,
        "SLURM_STEP_NODELIST": layout.head,
        "SLURM_NTASKS": len(layout.seats),
        "SLURM_PROCID": seat.rank,
        "SLURM_LOCALID": 0,
    }
    if seat.role.devices:
        values["JAX_LOCAL_DEVICE_IDS"] = counting(seat.role.devices)
    return values


def _mindspore(start: Start, layout: Layout, seat: Seat) -> dict[str, object]:
    """A scheduler role takes the place of the one that `msrun` would start."""
    scheduler = layout.leader
    workers = [role for role in layout.roles if role is not scheduler]
    place = max(0, seat.rank - (scheduler.replicas if scheduler else 0))
    values: dict[str, object] = {
        "MS_SCHED_HOST": layout.head,
        "MS_SCHED_PORT": layout.port,
        "MS_WORKER_NUM": sum(role.replicas * max(1, role.devices) for role in workers),
        "MS_LOCAL_WORKER": max(1, seat.role.devices),
        "MS_NODE_RANK": place,
    }
    if seat.role is scheduler:
        values["MS_ROLE"] = "MS_SCHED"
    elif scheduler:
        values["MS_ROLE"] = "MS_WORKER"
        if all(role.devices <= 1 for role in workers):
            values["MS_NODE_ID"] = place
    return values


_FRAMEWORKS = {"pytorch": _pytorch, "tensorflow": _tensorflow, "jax": _jax, "mindspore": _mindspore}
