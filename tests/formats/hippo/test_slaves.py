import pytest

from gangline.model.base import Refused
from tests.support.hippo import application, play, request, resources, slave, workload


@pytest.mark.parametrize(
    "wrap", [lambda one: one, lambda one: [one], lambda one: {"slaveNodeStatus": [one]}]
)
def test_a_slave_is_a_node_less_what_is_reserved(tmp_path, wrap):
    typed = [(0, f"/dev/nvidia{n}", 1) for n in range(4)] + [(0, "ip_10.1.0.1"), (0, "ip_10.1.0.2")]
    typed += [(1, "chip_type=a"), (2, "team=x"), (3, "batch")]
    fields = {"queue": "serving", "leaseRatio": 0, "labels": [{"key": "rack", "value": "r1"}]}
    one = slave(1, *typed, gpu=4, disk_size=10, reserved=resources(cpu=200, gpu=1), fields=fields)
    one["slaveResource"]["sysReservedResources"] = resources(cpu=100, mem=536)
    (node,) = workload(tmp_path, wrap(one)).nodes
    assert (node.name, node.address) == ("10.0.0.1", "10.0.0.1")
    assert (node.devices, node.cpu_milli, node.memory_mib) == (3, 29_000, 65_000)
    assert node.resources == {"disk_size": 10 << 20, "ip": 2}
    assert node.labels == {"rack": "r1", "chip_type": "a", "team": "x", "hippo-devices": "gpu"}
    assert (node.dedicated, node.queues) == (["team"], ["serving", "batch"])
    assert node.production_only


def test_requests_land_where_hippo_would_put_them(tmp_path):
    slaves = [slave(1, (2, "team=x"), gpu=4), slave(2, npu=4), slave(3, (1, "ssd"), gpu=2)]
    story = play(
        tmp_path,
        slaves,
        request("plain", resources(gpu=1), count=5),
        request("own", resources((2, "team=x"), gpu=1)),
        request("other", resources((2, "team=y"))),
        request("guest", resources((2, "toleration:team"), gpu=3)),
        request("either", resources(fpga=1), resources(npu=1)),
    )
    placed = {job.name: story.nodes_of(job.name) for job in story.jobs()}
    assert placed == {
        "app.plain": ["10.0.0.3"] * 2,
        "app.own": ["10.0.0.1"],
        "app.other": [],
        "app.guest": ["10.0.0.1"],
        "app.either": ["10.0.0.2"],
    }


def test_slaves_out_of_service_take_nothing(tmp_path):
    states = [
        {"state": "OFFLINE"},
        {"isOffline": True},
        {"state": 2},
        {"heartbeatStatus": {"status": "DEAD"}},
        {"health": {"isHealthy": False}},
        {"state": 0, "heartbeatStatus": {"status": 2}},
    ]
    slaves = [slave(number, gpu=1, fields=fields) for number, fields in enumerate(states)]
    story = play(tmp_path, slaves, wanted := request("w", resources(gpu=1), count=6))
    assert story.nodes_of("app.w") == ["10.0.0.5"]
    assert story.causes("app.w") == [None]
    filled = workload(tmp_path, slaves, application(wanted), fill=10.0)
    assert [node.name for node in filled.nodes] == ["10.0.0.5"]


def test_what_is_not_honoured_is_counted(tmp_path):
    fields = {"slots": [{"slotId": 1}], "visibilities": [{"scope": "NAMESPACE", "pattern": "a"}]}
    slaves = [slave(1, fields=fields), slave(2, fields=fields)]
    notes = "\n".join(workload(tmp_path, slaves, request("w", groupId="g")).notes)
    assert "slaves.json: slots: the node starts empty; slaves: 2" in notes
    assert "visibilities: are not applied" in notes
    assert "requests.json: groupId: is only reported" in notes


@pytest.mark.parametrize(
    ("slaves", "requests", "problem"),
    [
        ([slave(1), slave(1)], None, "slaves.json:1: address: '10.0.0.1:7007' is listed twice"),
        ([slave(1, gpu=129)], None, "slaveResource: more than 128 devices"),
        ([slave(1, fields={"state": "ON"})], None, "state: must be one of"),
        ([{"slaveResource": {}}], None, "address: is required"),
        ([slave(1)], request("w", runs_for="5"), "requests.json: w: runs_for: 5 has no unit"),
    ],
)
def test_bad_files_are_refused_by_field(tmp_path, slaves, requests, problem):
    with pytest.raises(Refused, match=problem):
        workload(tmp_path, slaves, requests)
