import json

import pytest

from gangline.agent.rendezvous import rank_table
from gangline.model.base import Refused
from gangline.model.rendezvous import Ascend, Chip, Member
from tests.agent.rendezvous.gangs import start_of


def host(number, *ranks, chips=2, addressed=True, super_pod=""):
    held = [rank for rank in ranks for _ in range(chips)]
    listed = [Chip(r, n, f"10.20.{number}.{n}" * addressed, str(n)) for n, r in enumerate(held)]
    return Member(f"n{number}", f"10.0.0.{number}", list(ranks), listed, super_pod)


def text_of(roles, members, version, **wishes):
    return rank_table(start_of("pytorch", roles, Ascend(rank_table=version, **wishes)), members)


def table_of(*job, **wishes):
    return json.loads(text_of(*job, **wishes))


def ranks(table):
    return [[int(each["rank_id"]) for each in server["device"]] for server in table["server_list"]]


def pods(table):
    listed = table["super_pod_list"]
    return {pod["super_pod_id"]: [s["server_id"][-1] for s in pod["server_list"]] for pod in listed}


def test_the_worked_examples_but_that_a_container_has_its_hosts_address():
    members = [
        Member("a", "10.0.0.1", [0], [Chip(0, 2, "10.20.0.3", ""), Chip(0, 3, "10.20.0.4", "")]),
        Member("b", "10.0.0.2", [1], [Chip(1, 4, "10.20.1.5", ""), Chip(1, 5, "10.20.1.6", "")]),
    ]
    assert text_of([("worker", 2, 2)], members, "1.0") == (
        b'{"status":"completed","server_list":['
        b'{"device":[{"device_id":"2","device_ip":"10.20.0.3","rank_id":"0"},'
        b'{"device_id":"3","device_ip":"10.20.0.4","rank_id":"1"}],'
        b'"server_id":"10.0.0.1","host_ip":"10.0.0.1","container_ip":"10.0.0.1"},'
        b'{"device":[{"device_id":"4","device_ip":"10.20.1.5","rank_id":"2"},'
        b'{"device_id":"5","device_ip":"10.20.1.6","rank_id":"3"}],'
        b'"server_id":"10.0.0.2","host_ip":"10.0.0.2","container_ip":"10.0.0.2"}],'
        b'"server_count":"2","version":"1.0"}'
    )
    chips = [Chip(0, 0, "10.20.2.1", "4194304"), Chip(0, 1, "10.20.2.2", "4259841")]
    assert text_of(
        [("worker", 1, 2)], [Member("c", "10.0.0.3", [0], chips)], "1.2", sp_block=2
    ) == (
        b'{"status":"completed","server_list":[{"device":['
        b'{"device_id":"0","device_ip":"10.20.2.1","super_device_id":"4194304","rank_id":"0"},'
        b'{"device_id":"1","device_ip":"10.20.2.2","super_device_id":"4259841","rank_id":"1"}],'
        b'"server_id":"10.0.0.3","host_ip":"10.0.0.3","container_ip":"10.0.0.3"}],'
        b'"server_count":"1","version":"1.2",'
        b'"super_pod_list":[{"super_pod_id":"0","server_list":[{"server_id":"10.0.0.3"}]}]}'
    )


def test_logical_super_pods_and_soft_ones_that_had_to_split():
    job = [("worker", 4, 16)], [host(n, n, chips=16, super_pod="aaab"[n]) for n in range(4)], "1.2"
    assert pods(table_of(*job, sp_block=32)) == {"0": ["0", "1"], "1": ["2", "3"]}
    soft = table_of(*job, sp_block=32, soft_super_pods=True)
    assert pods(soft) == {"0": ["0", "1"], "1": ["2"], "2": ["3"]}


def test_unequal_roles_neither_repeat_nor_skip_a_rank():
    roles = [("master", 1, 0), ("big", 1, 4), ("small", 2, 1)]
    table = table_of(
        roles, [host(0, 0, chips=0), host(1, 1, chips=4), host(2, 2, 3, chips=1)], "1.0"
    )
    assert (ranks(table), table["server_count"]) == ([[0, 1, 2, 3], [4], [5]], "3")
    assert [each["server_id"] for each in table["server_list"]] == ["9-1", "9-2", "9-3"]


def test_a_replacement_keeps_its_ranks_even_beside_an_earlier_replica():
    table = table_of([("worker", 3, 2)], [host(0, 0, 2), host(1, 1)], "1.0")
    assert ranks(table) == [[0, 1], [2, 3], [4, 5]]
    assert [each["device"][0]["device_ip"] for each in table["server_list"]] == [
        "10.20.0.0",
        "10.20.1.0",
        "10.20.0.2",
    ]


def test_a_device_needs_an_address_only_where_traffic_leaves_its_host_or_super_pod():
    members = [host(0, 0), host(1, 1, addressed=False)]
    assert table_of([("worker", 1, 2)], [host(0, 0, addressed=False)], "1.0")["server_count"] == "1"
    assert table_of([("worker", 2, 2)], members, "1.2", sp_block=4)["server_count"] == "2"
    for version in ("1.0", "1.2"):
        with pytest.raises(Refused, match="device 0 of n1 has no IP address"):
            text_of([("worker", 2, 2)], members, version, sp_block=2)
