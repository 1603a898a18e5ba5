"""The public traces give the figures that come with them."""

import pytest

from gangline.formats.traces import TraceOptions, read_trace
from gangline.model.units import HOUR
from gangline.model.validation import spec_problems


@pytest.fixture
def load(shared_data):
    return lambda name, **options: read_trace(shared_data / name, TraceOptions(**options))


@pytest.mark.parametrize(
    ("name", "nodes", "jobs", "applications"),
    [
        ("acme-kalos/kalos_completed_jobs.csv", 0, 319, 0),
        ("helios-venus/venus_gpu_jobs.csv", 0, 76_866, 0),
        ("openb/openb_node_list_all_node.csv", 1523, 0, 0),
        ("openb/openb_node_list_gpu_node.csv", 1213, 0, 0),
        ("openb/openb_pod_list_default.csv", 0, 8152 - 1, 0),  # one has no length
        ("openb/openb_pod_list_gpuspec33.csv", 0, 8152 - 1, 0),
        ("openb/openb_pod_list_multigpu50.csv", 0, 9061, 0),
        ("sacct/gcm-all-fields-bad-byte.txt", 0, 2, 0),
        ("sacct/gcm-states-and-steps.txt", 0, 306 - 12, 0),  # twelve never ran
        ("yarn-sls/2jobs2min-rumen-jh.json", 4, 0, 2),
        ("yarn-sls/inputsls.json", 3, 0, 2),
        ("yarn-sls/nodes.json", 19, 0, 0),
        ("yarn-sls/nodes-with-resources.json", 4, 0, 0),
        ("yarn-sls/syn.json", 20, 0, 10),
        ("yarn-sls/syn_generic.json", 20, 0, 10),
        ("yarn-sls/syn_stream.json", 20, 0, 5),
    ],
)
def test_counts(load, name, nodes, jobs, applications):
    workload = load(name)
    assert (len(workload.nodes), len(workload.applications)) == (nodes, applications)
    assert len({job.spec.name for job in workload.jobs}) == len(workload.jobs) == jobs
    assert not any(spec_problems(job.spec) for job in workload.jobs)


@pytest.mark.parametrize(
    ("name", "hours"),
    [
        ("acme-kalos/kalos_completed_jobs.csv", 456_843),
        ("helios-venus/venus_gpu_jobs.csv", 1_537_745),
    ],
)
def test_device_hours(load, name, hours):
    held = sum(job.spec.total_devices * job.runs_for_ms for job in load(name).jobs)
    assert round(held / HOUR) == hours


def test_rumen_times(load):
    jobs = load("yarn-sls/2jobs2min-rumen-jh.json").applications
    sums = [(job.at_ms, sum(task.runs_for_ms for task in job.stages[0])) for job in jobs]
    assert sums == [(0, 2_024_885), (105_204, 1_961_401)]


@pytest.mark.parametrize("nodes", [80, 400, 3000])
def test_faults_pair_up_at_the_traced_rate(load, nodes):
    names = [f"n{index}" for index in range(nodes)]
    faults = load("infinitehbd-faults/fault_trace.json", node_names=names).happenings
    assert len(faults) / 2 / nodes == pytest.approx(584 / 400, rel=0 if nodes == 400 else 0.1)
    ongoing = set()
    for fault in faults:
        assert ((fault.node, fault.code) in ongoing) == fault.clear
        ongoing ^= {(fault.node, fault.code)}
    assert not ongoing
