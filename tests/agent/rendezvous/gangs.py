"""Gangs laid out by hand."""

from gangline.agent.rendezvous import all_variables
from gangline.model.commands import Launch, Start
from gangline.model.programs import Program
from gangline.model.rendezvous import Member, Rendezvous, RoleSize


def start_of(framework, roles, ascend=None, **more):
    """One command for every rank. Each role is its name, replicas and devices."""
    sizes = [RoleSize(*role) for role in roles]
    held = [list(range(role.devices)) for role in sizes for _ in range(role.replicas)]
    launches = [Launch(f"9.0.{rank}", rank, devices) for rank, devices in enumerate(held)]
    gang = Rendezvous(framework, sizes, ascend)
    return Start(
        "9", "a", 0, "", len(held), launches, Program([]), 2222, 30_000, rendezvous=gang, **more
    )


def told(framework, roles, ascend=None, addresses=None, **more):
    start = start_of(framework, roles, ascend, **more)
    addresses = addresses or [f"172.16.0.{10 + rank}" for rank in range(start.replicas)]
    members = [Member(f"n{rank}", address, [rank]) for rank, address in enumerate(addresses)]
    return [values for _, values in all_variables([start], members)]


def pairs(text):
    return dict(pair.split("=") for pair in text.split())
