"""The variables that tell a replica who and where it is."""

from pathlib import Path

from gangline.agent import rendezvous
from gangline.agent.launching.order import GANG_FILE, INFO, PROGRESS, STOP_REASON
from gangline.model.commands import Launch, Start
from gangline.model.rendezvous import Member
from gangline.model.shapes import from_milli

# Far below what Linux and container engines allow one variable.
MOST_NODES_LENGTH = 32_000


def default_variables(
    start: Start, launch: Launch, members: list[Member], home: Path
) -> dict[str, str]:
    """Those that the job's own `env` may replace."""
    env = {"PYTHONUNBUFFERED": "1"}  # so that `logs` shows output as it is printed
    env |= rendezvous.variables(start, launch.rank, members)
    if (ascend := start.rendezvous and start.rendezvous.ascend) and ascend.rank_table:
        folder = (start.program.container and ascend.rank_table_folder) or home / INFO
        env["RANK_TABLE_FILE"] = str(Path(folder, rendezvous.RANK_TABLE))
    return env


def own_variables(
    node: str, start: Start, launch: Launch, members: list[Member], home: Path
) -> dict[str, str]:
    role_rank = launch.rank
    for role in start.rendezvous.roles if start.rendezvous else []:
        if role.name == start.role:
            break
        role_rank -= role.replicas
    nodes = ",".join(member.address for member in members)
    ours = {
        "JOB": start.name,
        "JOB_ID": start.job,
        "LAUNCH": launch.id,
        "ARRAY": start.array,
        "INDEX": start.index,
        "ATTEMPT": start.attempt,
        "ROLE": start.role,
        "RANK": launch.rank,
        "ROLE_RANK": role_rank,
        "REPLICA_NAME": f"{start.name}-{start.role.lower()}-{role_rank}",
        "REPLICAS": start.replicas,
        "NODE": node,
        "ADDRESS": next((each.address for each in members if each.node == node), None),
        "NODES": nodes if len(nodes) <= MOST_NODES_LENGTH else None,
        "MASTER_ADDR": members[0].address,
        "MASTER_PORT": start.port,
        "DEVICES": ",".join(map(str, launch.devices)),
        "DEVICE_SHARE": from_milli(start.share),
        "GANG_FILE": home / INFO / GANG_FILE,
        "STOP_FILE": home / INFO / STOP_REASON,
        "PROGRESS_FILE": home / PROGRESS,
    }
    return {f"GANGLINE_{name}": str(value) for name, value in ours.items() if value is not None}
