"""Most of these pin down a way in which Hippo's own flattening goes wrong."""

import msgspec
import pytest

from gangline.core.records import Pool
from gangline.core.state import State, Tables
from gangline.reports.tables import build_report
from gangline.reports.terms import Stamp
from tests.support.hippo import play, request, resources, slave
from tests.support.story import Story


def report(story, name, columns, *more_states):
    rows = msgspec.to_builtins(build_report(name, [story.state, *more_states], Stamp("c", 1.0)))
    return [tuple(row[column] for column in columns.split()) for row in rows]


def test_tags_and_resources_match_exactly(tmp_path):
    story = play(
        tmp_path,
        [slave(1, gpu_mem=9000, gpu=2)],
        request("worker2", resources(gpu_mem=4000), count=2),
        request("worker", resources(gpu=1), count=3),
    )
    assert report(story, "requests", "req_id req_applicationid req_tag req_gpu req_gap") == [
        ("app.worker2", "app", "worker2", 0, 0),
        ("app.worker", "app", "worker", 1, 1),
    ]
    joined = report(story, "summary", "slot_resourcetag req_count req_allocated")
    assert sorted(joined) == [("worker", 3, 2)] * 2 + [("worker2", 2, 2)] * 2


def test_every_disk_counts_once(tmp_path):
    slaves = [slave(1, disk_size_9999=100), slave(2, disk_size=10, disk_size_1=20, disk_size_7=40)]
    story = play(tmp_path, slaves, request("w", resources(disk_size=3, disk_size_7=4), count=2))
    disks = report(story, "nodes", "slave_disk slave_used_disk slave_free_disk")
    assert disks == [(100, 0, 100), (70, 14, 56)]
    assert report(story, "requests", "req_disk") == [(7,)]
    assert report(story, "slots", "slot_disk") == [(7,), (7,)]


@pytest.mark.parametrize("kind", ["gpu", "npu", "fpga", "ip"])
def test_devices_and_addresses_are_counted_by_amount_and_idle_nodes_have_them_free(tmp_path, kind):
    story = play(
        tmp_path,
        [slave(1, **{kind: 8}), slave(2, **{kind: 8})],
        request("w", resources(**{kind: 3}), count=2, specifiedIps=["10.0.0.1"]),
        request("none", resources(cpu=100), specifiedIps=["10.0.0.1"]),
    )
    columns = f"slave_{kind} slave_used_{kind} slave_free_{kind}"
    assert report(story, "nodes", columns) == [(8, 6, 2), (8, 0, 8)]
    assert report(story, "summary", "slave_used_cpu") == [(100,)] * 3


def test_eight_device_files_are_eight_and_only_addresses_are_addresses(tmp_path):
    files = [(0, f"/dev/nvidia{n}", 1) for n in range(8)] + [(0, "/dev/nvidiactl", 1)]
    story = play(tmp_path, [slave(1, *files, (0, "ip_1", 1), (1, "ip_v6"), chip_type=1)])
    assert report(story, "nodes", "slave_gpu slave_ip slave_free_ip") == [(8, 1, 1)]
    assert report(story, "slots", "slot_slotid") == []


def test_reserved_amounts_are_not_free_and_a_bare_node_keeps_its_row(tmp_path):
    slaves = [slave(1, reserved=resources(cpu=200)), {"address": "10.0.0.2"}]
    story = play(tmp_path, slaves, request("w", specifiedIps=["10.0.0.2"]))
    assert report(story, "nodes", "slave_free_cpu slave_tags") == [(3000, ""), (None, "app.w")]


def test_the_gap_is_the_count_before_a_grant_and_negative_while_slots_go():
    story = Story("""
        nodes: [{name: n, devices: 2}]
        jobs:
          - {name: going, replicas: 2, devices: 1, stops_in: 20s}
          - {name: waiting, at: 1s, replicas: 3, devices: 1}
        events: [{at: 10s, cancel: {job: going}}]
    """).run("15s")
    assert report(story, "requests", "req_id req_count req_allocated req_gap") == [
        ("going.main", 0, 2, -2),
        ("waiting.main", 3, 0, 3),
    ]
    assert report(story, "slots", "slot_isstopping") == [(True,), (True,)]


@pytest.mark.parametrize("tag", ["internal_appmaster_resource_tag", "__{}__"])
def test_the_master_has_a_slot_but_no_request_under_either_spelling(tmp_path, tag):
    story = play(tmp_path, [slave(1)], request(tag.format("internal_appmaster_resource_tag")))
    assert report(story, "requests", "req_id") == []
    assert report(story, "summary", "slot_applicationid req_count") == [("app", None)]


def test_copied_fields_come_back_and_every_option_is_shown(tmp_path):
    first, second = resources((1, "big"), cpu=400, gpu=1), resources((1, "ssd"), cpu=150)
    fields = {"groupId": "g", "requirementId": "v7", "cpusetMode": 2, "allocateMode": "SLOT"}
    story = play(
        tmp_path,
        [slave(1, (1, "ssd"))],
        request("w", first, second, containerConfigs=["CPU_RESERVED_TO_SHARE_NUM=2"], **fields),
        request("x", metaTags=[{"key": "META_TAG_WORKDIR", "value": "old"}]),
    )
    copied = "req_groupid req_requirementid req_cpusetmode req_allocatemode req_share_cpu"
    assert report(story, "requests", f"{copied} req_workdirtag") == [
        ("g", "v7", "RESERVED", "SLOT", 2, "w"),
        ("", "2", "NONE", "AUTO", 0, "old"),
    ]
    options = report(story, "requests", "req_cpu req_text req_alternatives")
    assert options[0] == (400, "big", "cpu=150 ssd")
    assert (150, "ssd") in report(story, "slots", "slot_cpu slot_text")


def test_an_unset_priority_is_32_everywhere(tmp_path):
    story = play(tmp_path, [slave(1)], request("a"), request("b", priority={"majorPriority": 64}))
    assert report(story, "requests", "req_priority") == [(32,), (64,)]
    assert report(story, "slots", "slot_priority") == [(32,), (64,)]


def test_device_0_and_an_fpga_reach_the_slot_and_lists_keep_their_order(tmp_path):
    typed = [(1, "a"), (1, "b=c"), (2, "team=x")]
    story = play(
        tmp_path,
        [slave(1, *typed, gpu=2, fpga=1, fields={"queue": "default", "leaseRatio": 0})],
        request("w", resources(*typed, (4, "db"), (4, "80"), gpu=1, fpga=1)),
        request("x", resources((2, "toleration:team"), gpu=1)),
    )
    assert report(story, "slots", "slot_nvidia0 slot_text slot_exclude_text slot_exclusive") == [
        (1, "a;b=c", "team=x", "db;port-tcp-80;fpga"),
        (0, "", "toleration:team", ""),
    ]
    assert report(story, "nodes", "slave_tags slave_text slave_exclude_text") == [
        ("app.w;app.x", "a;b=c", "team=x")
    ]
    assert report(story, "nodes", "slave_exclusive slave_visibility_in") == [
        ("db;port-tcp-80;fpga", "QUEUE:default;PRIORITY:0-32")
    ]


def test_states_are_words_and_unknown_health_is_not_good_health():
    story = Story("""
        nodes: [{name: n, count: 5}]
        events:
          - {at: 1s, cordon: {node: n-1}}
          - {at: 1s, drain: {node: n-2}}
          - {at: 1s, fault: {node: n-3, device: 0, code: xid-79}}
          - {at: 1s, outage: {node: n-4}}
    """).run("5m")
    assert report(story, "nodes", "slave_state slave_isoffline slave_status slave_health") == [
        ("ONLINE", False, "ALIVE", True),
        ("FROZEN", False, "ALIVE", True),
        ("OFFLINE", True, "ALIVE", True),
        ("ONLINE", False, "ALIVE", False),
        ("ONLINE", False, "DEAD", None),
    ]


def test_sums_pass_32_bits(tmp_path):
    story = play(tmp_path, [slave(1, disk_size=2**31 - 1, disk_size_1=2**31 - 1)])
    assert report(story, "nodes", "slave_disk") == [(2**32 - 2,)]


def test_native_jobs_are_reported_in_hippos_units():
    story = Story("""
        nodes: [{name: n, devices: 1, cpu: 4, resources: {disk: 2Gi}}]
        jobs: [{name: j, roles: {a: {devices: 0.25, cpu: 5m}, b: {resources: {disk: 1Gi}}}}]
    """).run("1m")
    assert report(story, "slots", "slot_applicationid slot_resourcetag slot_cpu slot_disk") == [
        ("j", "a", 0.5, 0),
        ("j", "b", 0, 1024),
    ]
    assert report(story, "nodes", "slave_cpu slave_used_gpu slave_free_gpu") == [(400, 0.25, 0.75)]


def test_a_lost_replica_is_still_a_slot_after_its_job_has_gone():
    story = Story("""
        nodes: [{name: n}]
        jobs: [{name: j, cpu: 1}]
        events: [{at: 10s, outage: {node: n}}, {at: 2m, cancel: {job: j}}]
    """).run("5m")
    columns = "slot_slotid slot_applicationid slot_cpu slave_used_cpu"
    assert report(story, "summary", columns) == [("1.0.0", None, 100, 100)]


def test_a_node_that_changed_pool_has_one_row():
    story = Story("nodes: [{name: n}]").run("1m")
    moved = msgspec.structs.replace(story.state.nodes["n"], version=(2**40, 0))
    assert report(
        story, "nodes", "slave_resourcegroup", State(Pool(1), Tables(nodes={moved.name: moved}))
    ) == [("pool-1",)]
