"""Where each replica of a gang stands, worked out once for all of them."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from gangline.model.rendezvous import LEADERS, SHARED_PORTS, Ascend, Member, Rendezvous, RoleSize

_TENSORFLOW_TASKS = ("ps", "evaluator")


class Seat(NamedTuple):
    """Where one replica stands."""

    rank: int
    role: RoleSize
    member: Member
    first_device: int  # how many devices those before it hold


class Layout:
    def __init__(self, gang: Rendezvous, members: list[Member], port: int) -> None:
        self.framework, self.roles, self.port = gang.framework, gang.roles, port
        self._ascend, self._port_by_rank = gang.ascend or Ascend(), gang.port_by_rank
        first = gang.roles[0]
        self.leader = first if first.name.lower() in LEADERS.get(gang.framework or "", ()) else None
        self.devices = sum(role.replicas * role.devices for role in gang.roles)
        homes = {rank: member for member in members for rank in member.ranks}
        self.seats: list[Seat] = []
        before = 0
        for role in gang.roles:
            for rank in range(len(self.seats), len(self.seats) + role.replicas):
                self.seats.append(Seat(rank, role, homes[rank], before))
                before += role.devices
        self.head = homes[0].address

    @cached_property
    def super_pods(self) -> dict[int, int]:
        """The logical super pod of each rank that holds devices, numbered from 0."""
        block, numbers = self._ascend.sp_block, dict[tuple[int, str], int]()
        pods = {}
        for seat in self.seats:
            if seat.role.devices:
                logical = seat.first_device // block if block else 0
                physical = seat.member.super_pod if self._ascend.soft_super_pods else ""
                pods[seat.rank] = numbers.setdefault((logical, physical), len(numbers))
        return pods

    @cached_property
    def tasks(self) -> dict[int, tuple[str, int, str]]:
        """For TensorFlow: each rank's type of task, its index in that, and where it listens."""
        of_type, at_address = Counter[str](), Counter[str]()
        tasks = {}
        for seat in self.seats:
            name, address = seat.role.name.lower(), seat.member.address
            kind = name if name in _TENSORFLOW_TASKS else "worker"
            if seat.role is self.leader and not seat.rank:
                kind = "chief"
            port = (
                self.port
                + SHARED_PORTS
                + (seat.rank if self._port_by_rank else at_address[address])
            )
            tasks[seat.rank] = kind, of_type[kind], endpoint(address, port)
            of_type[kind] += 1
            at_address[address] += 1
        return tasks

    @cached_property
    def task_endpoints(self) -> dict[str, list[str]]:
        """An evaluator stands outside the cluster, and some strategies refuse one within."""
        cluster: dict[str, list[str]] = {}
        for kind, _, where in self.tasks.values():
            if kind != "evaluator":
                cluster.setdefault(kind, []).append(where)
        return cluster


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def counting(length: int) -> str:
    return ",".join(map(str, range(length)))
