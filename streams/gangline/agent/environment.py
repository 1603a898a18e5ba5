"""The variables that tell a replica who and where it is."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from gangline.agent import rendezvous
from gangline.agent.launching.order import GANG_FILE, INFO, PROGRESS, STOP_REASON
from gangline.agent.launching.variables import merge
from gangline.model.commands import Launch, Start
from gangline.model.rendezvous import Member
from gangline.model.shapes import from_milli

# Far below what Linux and container engines allow one variable.
MOST_NODES_LENGTH = 32_000
# A plan leaves out a list of addresses that it would repeat to more than this.
_MOST_REPEATED = 1_000_000

# The variables that the job's own may replace, and those that they may not.
Layers = tuple[dict[str, str], dict[str, str]]


class Gang:
    """One attempt's members, looked through once for all its replicas."""

    def __init__(self, starts: list[Start], members: list[Member]) -> None:
        """`starts` have the launches that will be asked about."""
        self._starts, self._members, start = starts, members, starts[0]
        self._addresses = {member.node: member.address for member in members}
        self._nodes = ",".join(self._addresses.values())
        self._ranks, first = {start.role: range(start.replicas)}, 0
        for role in start.rendezvous.roles if start.rendezvous else []:
            self._ranks[role.name] = range(first, first := first + role.replicas)
        self._hosts: dict[str, str] = {}

    @cached_property
    def frameworks(self) -> dict[int, dict[str, str]]:
        return dict(rendezvous.all_variables(self._starts, self._members))

    def layers(self, node: str, start: Start, launch: Launch, framework: dict[str, str]) -> Layers:
        role_rank = launch.rank - self._ranks[start.role].start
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
            "ADDRESS": self._addresses.get(node),
            "NODES": self._nodes if len(self._nodes) <= MOST_NODES_LENGTH else None,
            "MASTER_ADDR": self._members[0].address,
            "MASTER_PORT": start.port,
            "DEVICES": ",".join(map(str, launch.devices)),
            "DEVICE_SHARE": from_milli(start.share),
        }
        fixed = {f"GANGLINE_{key}": str(value) for key, value in ours.items() if value is not None}
        for role in self._ranks:
            name = "GANGLINE_HOSTS_" + re.sub("[^A-Z0-9]", "_", role.upper())
            if name in start.program.aliases.values():
                fixed[name] = self._hosts_of(role)
        defaults = {"PYTHONUNBUFFERED": "1"}  # so that `logs` shows output as it is printed
        ascend = start.rendezvous and start.rendezvous.ascend
        if ascend and ascend.variables:  # as MindCluster's do, they replace the job's own
            return defaults, framework | fixed
        return defaults | framework, fixed

    def _hosts_of(self, role: str) -> str:
        if role not in self._hosts:
            at = {rank: member.address for member in self._members for rank in member.ranks}
            self._hosts[role] = ",".join(at[rank] for rank in self._ranks[role])
        return self._hosts[role]


def replica_variables(node: str, start: Start, launch: Launch, gang: Gang, home: Path) -> Layers:
    """With the paths in the replica's own folder."""
    defaults, fixed = gang.layers(node, start, launch, gang.frameworks[launch.rank])
    if (ascend := start.rendezvous and start.rendezvous.ascend) and ascend.rank_table:
        folder = (start.program.container and ascend.rank_table_folder) or home / INFO
        defaults["RANK_TABLE_FILE"] = str(Path(folder, rendezvous.RANK_TABLE))
    return defaults, fixed | {
        "GANGLINE_GANG_FILE": str(home / INFO / GANG_FILE),
        "GANGLINE_STOP_FILE": str(home / INFO / STOP_REASON),
        "GANGLINE_PROGRESS_FILE": str(home / PROGRESS),
    }


def planned_variables(
    starts: list[tuple[str, Start]], members: list[Member]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each rank's variables, but for what only its node knows. `starts` are by node name."""
    gang = Gang(every := [start for _, start in starts], members)
    # One at a time, since each may list the whole gang and the caller may stop early.
    frameworks = rendezvous.all_variables(every, members)
    for node, start in starts:
        for launch in start.launches:
            defaults, fixed = gang.layers(node, start, launch, next(frameworks)[1])
            env = merge(start.program, defaults, fixed, {})[1]
            lists = {
                name for name in fixed if name.startswith(("GANGLINE_NODES", "GANGLINE_HOSTS"))
            }
            large = {
                fixed[name] for name in lists if len(fixed[name]) * start.replicas > _MOST_REPEATED
            }
            yield launch.rank, {name: value for name, value in env.items() if value not in large}
