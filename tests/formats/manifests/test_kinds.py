import copy
import json
import random

import pytest
import yaml

from gangline.formats.jobs import read_job_files, read_jobs
from gangline.model.base import Refused
from gangline.model.jobs import Restart
from tests.support.manifests import (
    ascend_job,
    batch_job,
    config_map,
    manifest,
    problems,
    read,
    role,
    task,
    template,
    volcano_job,
)

GPU = "nvidia.com/gpu"


def policy(event, action):
    return {"exitCode" if isinstance(event, int) else "event": event, "action": action}


def kubeflow(kind, container, roles, **spec):
    specs = {name: role(count, 1, name=container, resource=GPU) for name, count in roles.items()}
    key = f"{kind.removesuffix('Job').lower()}ReplicaSpecs"
    return manifest("kubeflow.org/v1", kind, spec={key: specs, **spec})


@pytest.mark.parametrize(
    ("policies", "restart_policy", "retries", "codes", "restarts"),
    [
        ([], None, 0, None, None),
        ([], "OnFailure", 5, None, None),
        ([policy("PodEvicted", "RestartJob")], "Never", 0, None, 5),
        ([policy("PodFailed", "RestartJob")], "Never", 5, None, None),
        ([policy("*", "RestartJob")], "Never", 5, None, 5),
        ([policy(137, "RestartJob")], "Never", 5, [137], None),
        (
            [policy(1, "AbortJob"), policy("PodFailed", "RestartJob")],
            None,
            5,
            [*range(2, 256)],
            None,
        ),
        ([policy("PodEvicted", "TerminateJob")], "Never", 0, None, 0),
    ],
)
def test_volcano_policies(policies, restart_policy, retries, codes, restarts):
    job = volcano_job(task(restartPolicy=restart_policy), policies=policies, maxRetry=5)
    spec, notes = read(job)
    assert (spec.retries, spec.roles[0].retry_on, spec.max_restarts) == (retries, codes, restarts)
    assert notes == ""


def test_volcano_plugins_and_the_task_that_completes_the_job():
    head = task("head", 1, policies=[policy("TaskCompleted", "CompleteJob")])
    plugins = {"pytorch": ["--master=head"], "env": [], "svc": [], "ssh": []}
    spec, notes = read(volcano_job(task(replicas=4), head, plugins=plugins, minAvailable=1))
    assert [each.name for each in spec.roles] == ["head", "worker"]
    assert (spec.framework, spec.succeeds_with, spec.min_replicas) == ("pytorch", "head", 2)
    program = spec.roles[1].program
    assert (program.env["VC_WORKER_NUM"], program.aliases["VC_TASK_INDEX"]) == (
        "4",
        "GANGLINE_ROLE_RANK",
    )
    assert program.aliases["VC_HEAD_HOSTS"] == "GANGLINE_HOSTS_HEAD"
    assert "plugins.ssh" in notes
    assert "minAvailable: counts as 2" in notes
    assert spec.ascend is None


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (volcano_job(task(), task()), "tasks[1].name: InvalidReplicaSpec: two tasks are named"),
        (volcano_job(minAvailable=3), "spec.minAvailable: NotEnoughPod"),
        (volcano_job(task(replicas=0)), "has no replicas to run"),
        (volcano_job(plugins={"mpi": []}), "plugins.mpi: InvalidSpecs: cannot be honoured"),
        (
            volcano_job(task(container={"args": ["/etc/volcano/a.host"]}), plugins={"svc": []}),
            "reads /etc/volcano",
        ),
        (manifest("kubeflow.org/v2beta1", "MPIJob"), "kind: InvalidSpecs: cannot be run"),
        (manifest("batch.hpw.cloud/v1alpha1", "Job"), "must be of batch.volcano.sh or batch"),
        (config_map("alone"), "ConfigMap alone: is no job"),
        (batch_job() | {"metadata": {}}, "metadata.name: InvalidSpecs: is required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(job, cause):
    (problem,) = problems(job)
    assert cause in problem


def test_pytorch_job():
    job = kubeflow("PyTorchJob", "pytorch", {"Worker": 3, "Master": 1}, nprocPerNode="2")
    job["spec"]["runPolicy"] = {"backoffLimit": 2, "suspend": True}
    spec, notes = read(job)
    assert [(each.name, each.replicas) for each in spec.roles] == [("Master", 1), ("Worker", 3)]
    assert (spec.succeeds_with, spec.retries, spec.held, spec.ascend) == ("Master", 2, True, None)
    assert (spec.roles[1].program.env, notes) == ({"PET_NPROC_PER_NODE": "2"}, "")
    elastic = {"minReplicas": 2, "maxReplicas": 8, "rdzvBackend": "c10d"}
    spec, notes = read(kubeflow("PyTorchJob", "pytorch", {"Worker": 4}, elasticPolicy=elastic))
    assert (spec.replicas, spec.min_replicas) == (4, 2)
    assert "maxReplicas" in notes


def test_parameter_servers_do_not_keep_a_tf_job_from_succeeding():
    spec, _ = read(kubeflow("TFJob", "tensorflow", {"Worker": 2, "PS": 1}))
    assert (spec.framework, spec.succeeds_with) == ("tensorflow", "Worker")
    spec, _ = read(kubeflow("TFJob", "tensorflow", {"Worker": 2, "PS": 1, "Chief": 1}))
    assert (spec.roles[0].name, spec.succeeds_with) == ("Chief", "Chief")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_service_keeps_running_and_takes_its_pod_group(kind):
    grouped = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
    pod = template(1, metadata=grouped, container={"ports": [{"containerPort": 80}]})
    group = manifest("scheduling.volcano.sh/v1beta1", "PodGroup", "g")
    group["spec"] = {"minMember": 2, "queue": "serve", "minResources": {"cpu": 1}}
    spec, notes = read(manifest("apps/v1", kind, spec={"replicas": 3, "template": pod}), group)
    (main,) = spec.roles
    assert (main.replicas, main.keep_running, main.rules.ports) == (3, True, [80])
    assert (spec.restart, spec.min_replicas, spec.queue) == (Restart.REPLICA, 2, "serve")
    assert "PodGroup g.spec.minResources: is not honoured" in notes


def test_a_deployment_with_a_rank_table_is_one_training_and_its_template_wins():
    pod = template(16, metadata={"annotations": {"sp-block": "16"}})
    tags = {"ring-controller.atlas": "ascend-910b"}, {"sp-block": "32"}
    job = manifest("apps/v1", "Deployment", "d", *tags, spec={"replicas": 2, "template": pod})
    spec, notes = read(job)
    assert (spec.restart, spec.ascend.rank_table, spec.ascend.sp_block) == (Restart.GANG, "1.2", 16)
    assert "f: Deployment d: metadata.annotations.sp-block: is not honoured" in notes


def test_a_batch_job_is_a_gang_or_an_array():
    spec, _ = read(batch_job(parallelism=4, completions=4, completionMode="Indexed"))
    assert (spec.replicas, spec.array, spec.retries) == (4, None, 6)
    assert spec.roles[0].program.aliases == {"JOB_COMPLETION_INDEX": "GANGLINE_RANK"}
    spec, _ = read(batch_job(parallelism=2, completions=10, completionMode="Indexed"))
    assert (spec.replicas, spec.array.size, spec.array.max_running) == (1, 10, 2)
    assert spec.roles[0].program.aliases == {"JOB_COMPLETION_INDEX": "GANGLINE_INDEX"}


def test_lists_native_jobs_and_objects_in_other_files_go_together(tmp_path):
    job = batch_job(template(container={"envFrom": [{"configMapRef": {"name": "c"}}]}))
    listed = {"apiVersion": "v1", "kind": "List", "items": [job, ascend_job(name="b")]}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump_all([listed, {"name": "c", "command": "x"}]))
    (tmp_path / "b.json").write_text(json.dumps(config_map("c", A="1")))
    specs = read_job_files(sorted(tmp_path.iterdir()))
    assert [spec.name for spec in specs] == ["job", "b", "c"]
    assert specs[0].roles[0].program.env == {"A": "1"}


def test_references_to_a_config_map_cannot_expand_without_bound():
    job = batch_job(template(container={"envFrom": [{"configMapRef": {"name": "c"}}] * 1000}))
    found = problems(config_map("c", **{f"k{n}": "x" * 2**20 for n in range(8)}), job)
    assert "references to ConfigMap c expand past the limit" in found[-1]


def test_nor_can_references_to_a_pod_group():
    labels = dict.fromkeys(map(str, range(100_000)))
    group = manifest("scheduling.volcano.sh/v1beta1", "PodGroup", labels=labels)
    found = problems(group, *[batch_job()] * 7)
    assert "references to PodGroup job.metadata.labels expand past the limit" in found[-1]


def test_no_wrong_value_anywhere_gives_anything_but_a_job_or_a_refusal():
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    selector = {"matchExpressions": [{"key": "job-name", "operator": "In", "values": ["job"]}]}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    rich = {
        "container": {
            "env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "A"}}}],
            "ports": [{"containerPort": 80, "hostPort": 80}],
            "volumeMounts": [{"name": "v", "mountPath": "/v", "subPath": "A"}],
        },
        "volumes": [{"name": "v", "configMap": {"name": "c"}}],
        "tolerations": [{"key": "k", "value": "v"}],
        "affinity": {
            "nodeAffinity": {required: {"nodeSelectorTerms": [selector]}},
            "podAntiAffinity": {required: [{"labelSelector": selector, "topologyKey": "rack"}]},
        },
    }
    policies = [policy("PodFailed", "RestartJob")]
    jobs = [
        ascend_job({"Master": role(1, 16, **rich)}, {"fault-retry-times": 1}, {"sp-block": 16}),
        volcano_job(task(**rich) | {"minAvailable": 1}, policies=policies, plugins={"svc": []}),
        batch_job(template(**rich), parallelism=1, completions=2, backoffLimit=1),
        kubeflow("PyTorchJob", "pytorch", {"Worker": 2}, elasticPolicy={"minReplicas": 1}),
    ]
    wrong = [None, "", "x", "0", -1, 10**40, 1.5, True, [], {}, ["x"], [[]], [{}], {"x": {}}, "\0"]
    rng, outcomes = random.Random(1), set()
    for _ in range(1500):
        documents = copy.deepcopy([rng.choice(jobs), config_map("c", A="1")])
        holder, key = rng.choice(list(places(documents)))
        holder[key] = rng.choice(wrong)
        try:
            outcomes.add(len(read_jobs(documents, "f", "/").specs))
        except Refused:
            outcomes.add("refused")
    assert outcomes == {1, "refused"}
