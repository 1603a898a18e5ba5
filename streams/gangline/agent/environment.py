"""The variables that a replica starts with."""

import os
from pathlib import Path

from gangline.agent.keeper import PROGRESS, STOP_REASON
from gangline.agent.ledger import Held
from gangline.model.rendezvous import Member
from gangline.model.shapes import from_milli

GANG_FILE = "gang.json"
# All that a replica inherits. The agent's own environment names its Kafka credentials.
INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR")


class MissingSecret(Exception):
    pass


def replica_environment(
    node: str,
    held: Held,
    members: list[Member],
    folder: Path,
    secrets: Path,
    visible: dict[str, str],
) -> dict[str, str]:
    start, rank = held.start, held.launch.rank
    devices = ",".join(map(str, held.launch.devices))
    master = {"MASTER_ADDR": members[0].address, "MASTER_PORT": str(start.port)}
    defaults = {name: os.environ[name] for name in INHERITED if name in os.environ}
    defaults["PYTHONUNBUFFERED"] = "1"  # so that `logs` shows output as it is printed
    if start.rendezvous and start.rendezvous.framework == "pytorch":
        defaults |= master | {f"PET_{name}": value for name, value in master.items()}
        defaults |= {
            "RANK": str(rank),
            "WORLD_SIZE": str(start.replicas),
            "PET_NODE_RANK": str(rank),
            "PET_NNODES": str(start.replicas),
            "PET_NPROC_PER_NODE": str(max(1, len(held.launch.devices))),
        }
    ours = master | {
        "JOB": start.name,
        "JOB_ID": start.job,
        "ATTEMPT": str(start.attempt),
        "ROLE": start.role,
        "RANK": str(rank),
        "REPLICAS": str(start.replicas),
        "NODE": node,
        "DEVICES": devices,
        "GANG_FILE": str(folder / GANG_FILE),
        "STOP_FILE": str(folder / STOP_REASON),
        "PROGRESS_FILE": str(folder / PROGRESS),
        "DEVICE_SHARE": str(from_milli(start.share)),
    }
    return (
        defaults
        | start.program.env
        | {name: _secret(secrets, name) for name in start.program.secrets}
        | {f"GANGLINE_{name}": value for name, value in ours.items()}
        | {"CUDA_VISIBLE_DEVICES": devices, "ASCEND_RT_VISIBLE_DEVICES": devices}
        | visible
    )


def _secret(folder: Path, name: str) -> str:
    try:
        return (folder / Path(name).name).read_text().removesuffix("\n")
    except (OSError, ValueError) as error:
        raise MissingSecret(f"secret {name} cannot be read from {folder}") from error
