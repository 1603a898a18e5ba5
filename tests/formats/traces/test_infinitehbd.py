import json

import pytest

from gangline.model.units import DAY


def event(node, day, kind, symptom="GPU Lost (again)"):
    fault_type = {"Level": "Hardware Failure", "Class": "GPU", "Desc": symptom}
    return {
        "node_id": node,
        "event_time": day,
        "event_type": f"fault_{kind}",
        "fault_type": fault_type,
    }


def story(workload):
    return [(fault.at_ms / DAY, fault.code, fault.clear) for fault in workload.happenings]


def test_faults_are_whole_node_pairs_on_400_nodes(read):
    workload = read(json.dumps([event("x", 0.5, "start"), event("x", 2, "end")], indent=4))
    assert story(workload) == [(0.5, "gpu-lost", False), (2, "gpu-lost", True)]
    ((node, device),) = {(fault.node, fault.device) for fault in workload.happenings}
    assert device is None
    assert node in {node.name for node in workload.nodes}
    assert [node.devices for node in workload.nodes] == [8] * 400


def test_overlapping_faults_stay_distinct(read):
    kinds = ["start", "start", "end", "end", "start"]
    workload = read([event("x", day, kind) for day, kind in enumerate(kinds)])
    assert story(workload) == [
        (0, "gpu-lost", False),
        (1, "gpu-lost.2", False),
        (2, "gpu-lost", True),
        (3, "gpu-lost.2", True),
        (4, "gpu-lost", False),
    ]
    assert "faults that are never repaired: 1" in workload.notes


def test_equal_times_keep_the_order_of_the_file(read):
    events = [event("y", 1, "start", "b"), event("y", 1, "end", "b"), event("x", 1, "start", "a")]
    assert story(read(events)) == [(1, "gpu-b", False), (1, "gpu-b", True), (1, "gpu-a", False)]
    assert [clear for *_, clear in story(read(events[1::-1]))] == [False, True]


def test_a_repair_without_a_fault_is_skipped(read):
    workload = read([event("x", 1, "end"), event("x", 2, "start"), event("x", 3, "end")])
    assert story(workload) == [(2, "gpu-lost", False), (3, "gpu-lost", True)]
    assert "repairs skipped because no fault began before them: 1" in workload.notes


@pytest.mark.parametrize("nodes", [40, 400, 1000])
def test_the_rate_per_node_holds_on_any_cluster(read, nodes):
    events = [
        event(f"n{index}", index + offset, kind)
        for index in range(100)
        for offset, kind in [(0, "start"), (0.5, "end")]
    ]
    names = [f"host{index}" for index in range(nodes)]
    workload = read(events, node_names=names, seed=1)
    starts = {fault.node: fault.at_ms for fault in workload.happenings if not fault.clear}
    ends = {fault.node: fault.at_ms for fault in workload.happenings if fault.clear}
    assert len(workload.happenings) / 2 == len(set(starts.values())) == nodes / 4
    assert {ends[node] - starts[node] for node in starts} == {DAY // 2}
    assert starts.keys() <= set(names)
    assert not workload.nodes
    assert read(events[::-1], node_names=names[::-1], seed=1) == workload
    assert read(events, node_names=names, seed=2) != workload


def test_a_bad_event_is_located(refusal):
    message = refusal([event("x", 1, "start"), event("x", 2, "stop")])
    assert message == "trace:2: event_type: invalid enum value 'fault_stop'"
