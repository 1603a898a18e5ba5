"""Ascend's rank table, `hccl.json`, in which every scalar is a string."""

from collections import defaultdict

import msgspec

from gangline.agent.rendezvous.layout import Layout, Seat
from gangline.model.base import Refused
from gangline.model.rendezvous import Ascend, Chip

_WITH_SUPER_PODS = "1.2"


def table_of(job: str, layout: Layout, wishes: Ascend) -> bytes:
    everyone = layout.seats
    seats = [seat for seat in everyone if seat.role.devices]
    chips: dict[int, list[Chip]] = defaultdict(list)
    for member in {seat.member.node: seat.member for seat in seats}.values():
        for chip in member.chips:
            chips[chip.rank].append(chip)
    super_pods = wishes.rank_table == _WITH_SUPER_PODS
    islands = set(layout.super_pods.values()) if super_pods else {s.member.node for s in seats}
    if len(islands) > 1:
        _require_addresses(seats, chips)
    apart = len({seat.member.address for seat in everyone}) == len(everyone)
    ids = {seat.rank: seat.member.address if apart else f"{job}-{seat.rank}" for seat in seats}
    servers = [_server(seat, ids[seat.rank], chips[seat.rank], super_pods) for seat in seats]
    table: dict[str, object] = {"status": "completed"}
    if servers:
        table["server_list"] = servers
    table |= {"server_count": str(len(servers)), "version": wishes.rank_table}
    if super_pods:
        pods = defaultdict(list)
        for rank, pod in layout.super_pods.items():
            pods[pod].append({"server_id": ids[rank]})
        table["super_pod_list"] = [
            {"super_pod_id": str(pod), "server_list": listed} for pod, listed in pods.items()
        ]
    return msgspec.json.encode(table)


def _server(seat: Seat, name: str, chips: list[Chip], super_pods: bool) -> dict[str, object]:
    devices = [
        {
            "device_id": str(chip.index),
            "device_ip": chip.address,
            **({"super_device_id": chip.super_id} if super_pods else {}),
            "rank_id": str(rank),
        }
        for rank, chip in enumerate(chips, seat.first_device)
    ]
    address = seat.member.address  # replicas use their host's network, in a container too
    return {"device": devices, "server_id": name, "host_ip": address, "container_ip": address}


def _require_addresses(seats: list[Seat], chips: dict[int, list[Chip]]) -> None:
    """Where MindCluster would leave the table `initializing`, and the job waiting for ever."""
    for seat in seats:
        for chip in chips[seat.rank]:
            if not chip.address:
                raise Refused(
                    f"no rank table: device {chip.index} of {seat.member.node} has no IP address; "
                    "set one with hccn_tool, and restart that node's agent"
                )
