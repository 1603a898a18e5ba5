from pathlib import Path

import pytest

from gangline.formats.jobs import job_document, parse_jobs, read_job_files
from gangline.model.workload import SimJob
from tests.support.manifests import ascend_job, read, role
from tests.support.story import Story, workload_of

SAMPLES = Path(__file__).resolve().parents[4] / "shared" / "data" / "mindcluster" / "jobs"
CLUSTER = """
nodes:
  - {name: x86, count: 8, devices: 8, labels: {host-arch: huawei-x86}}
  - {name: gpu, count: 8, devices: 8, labels: {host-arch: huawei-arm, accelerator: nvidia-gpu}}
"""
PRODUCTS = {
    "module": "count: 3, devices: 8, labels: {",
    "module-910b-8": "count: 8, devices: 8, labels: {",
    "module-a3-16-super-pod": "count: 2, devices: 16, labels: {super-pod: s1, ",
}


def run(spec, scenario):
    workload = workload_of(scenario)
    workload.jobs = [SimJob(spec, runs_for_ms=600_000)]
    return Story(workload).run()


@pytest.mark.parametrize(
    ("file", "product", "devices"),
    [
        ("pytorch-standalone-acjob", "module", [8]),
        ("pytorch-distribute-acjob", "module", [8, 8, 8]),
        ("tensorflow-distribute-acjob", "module", [8, 8, 8]),
        ("mindspore-distribute-acjob", "module", [0, 8, 8]),
        ("job_llama-2x16", "module-a3-16-super-pod", [16, 16]),
        ("vcjob_kwok_simulator-8x8", "module-910b-8", [8] * 8),
    ],
)
def test_mindclusters_own_samples_run_on_the_nodes_that_they_select(file, product, devices):
    if not SAMPLES.is_dir():
        pytest.skip("MindCluster's samples are not beside this checkout")
    (spec,) = read_job_files([SAMPLES / f"{file}.yaml"])
    assert parse_jobs([job_document(spec)], "", "") == [spec]
    labels = f"host-arch: huawei-arm, accelerator-type: {product}"
    story = run(spec, f"{CLUSTER}  - {{name: npu, {PRODUCTS[product]}{labels}}}}}")
    assert story.job(spec.name).state == "succeeded"
    placement = story.placement(spec.name)
    assert [len(held) for _, held in placement] == devices
    assert all(node.startswith("npu") for node, held in placement if held)


@pytest.mark.parametrize(("selected", "nodes"), [("job", 3), ("another-job", 1)])
def test_anti_affinity_keeps_all_the_roles_apart_if_it_selects_them(selected, nodes):
    term = {
        "labelSelector": {"matchLabels": {"job-name": selected}},
        "topologyKey": "kubernetes.io/hostname",
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    roles = {"Master": role(1, 2, affinity=apart), "Worker": role(2, 2, affinity=apart)}
    spec, notes = read(ascend_job(roles))
    assert len(set(run(spec, CLUSTER).nodes_of("job"))) == nodes
    assert ("keeps nothing apart" in notes) == (nodes == 1)


def test_a_toleration_opens_a_dedicated_node():
    spec, _ = read(ascend_job({"Master": role(tolerations=[{"key": "team", "value": "llm"}])}))
    story = run(spec, "nodes: [{name: a, dedicated: [team=ads]}, {name: b, dedicated: [team=llm]}]")
    assert story.nodes_of("job") == ["b"]
