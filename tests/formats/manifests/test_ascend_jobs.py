import json

import pytest

from gangline.model.jobs import OnWarning, Restart, Scaling
from gangline.model.rendezvous import Inference
from gangline.model.shapes import Topology
from tests.support.manifests import ascend_job, config_map, manifest, problems, read, role

SCALED = {"mind-cluster/scaling-rule": "rule", "mind-cluster/group-name": "p", "jobID": "serve"}


def on(product, chips, replicas=2):
    selector = {"accelerator-type": product} if product else None
    return {"Master": role(1, chips, nodeSelector=selector)} | (
        {"Worker": role(replicas - 1, chips, nodeSelector=selector)} if replicas > 1 else {}
    )


def scheduling(**policy):
    return {"schedulingPolicy": policy}


def rule(*entries):
    def group(name, jobs):
        return {"group_name": name, "group_num": str(jobs), "server_num_per_group": "2"}

    listed = [{"group_list": [group(*each) for each in entry.items()]} for entry in entries]
    text = json.dumps({"version": "1.0", "elastic_scaling_list": listed})
    return config_map("rule", **{"elastic_scaling.json": text})


def test_the_leader_comes_first_and_a_plain_job_needs_no_note():
    spec, notes = read(ascend_job())
    assert [(each.name, each.replicas, each.devices) for each in spec.roles] == [
        ("Master", 1, 8),
        ("Worker", 2, 8),
    ]
    assert (spec.framework, spec.retries, spec.min_replicas, notes) == ("pytorch", 0, None, "")
    assert (spec.ascend.variables, spec.ascend.rank_table) == (True, "1.0")


@pytest.mark.parametrize(
    ("job", "field", "reason"),
    [
        (ascend_job(labels={"scaleout-type": "ib"}), "scaleout-type", "InvalidScaleOutConfig"),
        (ascend_job({}), "spec.replicaSpecs", "InvalidSpecs"),
        (ascend_job(successPolicy="Any"), "successPolicy", "InvalidSuccessPolicy"),
        (ascend_job(runPolicy=scheduling(queue="a b")), "queue", "InvalidQueue"),
        (ascend_job(labels={"framework": None}), "framework", "InvalidFramework"),
        (ascend_job(labels={"framework": "PyTorch"}), "framework", "InvalidFramework"),
        (ascend_job({"Master": role(), "worker": role()}), "worker", "InvalidReplicaType"),
        (ascend_job({"Master": role(), "Chief": role()}), "Chief", "InvalidReplicaType"),
        (ascend_job({"Worker": role()}), "replicaSpecs", "InvalidReplicaType"),
        (ascend_job({"Master": None}), "containers", "InvalidReplicaSpec"),
        (ascend_job({"Master": role(), "Worker": role(-1)}), "replicas", "InvalidReplicaSpec"),
        (ascend_job({"Master": role(2)}), "Master.replicas", "InvalidReplicaSpec"),
        (ascend_job({"Master": role(policy="Retry")}), "restartPolicy", "InvalidReplicaSpec"),
        (ascend_job({"Master": role(container={"image": ""})}), "image", "InvalidContainer"),
        (ascend_job({"Master": role(name="main")}), "containers", "InvalidContainer"),
        (
            ascend_job({"Worker": role(1, 2)}, {"framework": "mindspore"}),
            "replicaSpecs",
            "InvalidReplicaSpec",
        ),
        (ascend_job(runPolicy=scheduling(minAvailable=4)), "minAvailable", "NotEnoughPod"),
        (ascend_job(on(None, 3, 1)), "Ascend910", "InvalidResourceRequest"),
        (ascend_job(on("half", 8, 1)), "Ascend910", "InvalidResourceRequest"),
        (ascend_job(on("module-910b-8", 9, 1)), "Ascend910", "InvalidResourceRequest"),
        (ascend_job(on("module-910b-16", 9, 1)), "Ascend910", "InvalidResourceRequest"),
        (ascend_job({"Master": role(1, 0.5)}), "Ascend910", "InvalidResourceRequest"),
        (
            ascend_job({"Master": role(1, 3, resource="huawei.com/npu-core")}),
            "npu-core",
            "InvalidResourceRequest",
        ),
        (ascend_job(on(None, 16), {}, {"sp-block": "24"}), "sp-block", "InvalidArgument"),
        (ascend_job(on(None, 16, 3), {}, {"sp-block": "32"}), "sp-block", "InvalidResourceRequest"),
        (ascend_job(on(None, 8, 1), {}, {"sp-block": "16"}), "sp-block", "InvalidArgument"),
        (ascend_job(on(None, 16, 49), {}, {"sp-block": 784}), "sp-block", "InvalidResourceRequest"),
        (ascend_job(labels=SCALED), "scaling-rule", "InvalidScalingConfig"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_has_the_file_the_field_and_the_operators_reason(job, field, reason):
    (problem,) = problems(job)
    assert problem.startswith("f: AscendJob job: ")
    assert f"{field}: {reason}: " in problem


def test_every_problem_is_listed_at_once():
    roles = {"Master": role(2, 3), "Worker": role(name="other")}
    found = problems(ascend_job(roles, {"framework": "caffe"}, successPolicy="x"))
    assert sorted(each.split(": ")[3] for each in found) == [
        *("InvalidContainer", "InvalidFramework", "InvalidReplicaSpec"),
        *("InvalidResourceRequest", "InvalidSuccessPolicy"),
    ]


def test_the_limit_on_replicas_is_named():
    assert read(ascend_job(on(None, 8, 20_000)))[0].replicas == 20_000
    for replicas in (20_001, 20_002):
        (problem,) = problems(ascend_job(on(None, 8, replicas)))
        assert "InvalidReplicaSpec" in problem
        assert "limit of 20,000" in problem


@pytest.mark.parametrize(
    ("product", "chips", "replicas", "is_legal"),
    [
        ("module-910b-8", 3, 2, True),
        ("module-910b-16", 14, 2, True),
        ("module-a3-16", 1, 1, True),
        ("module-a3-16", 1, 2, False),
        ("module-a3-16-super-pod", 8, 1, True),
        ("module-a3-16-super-pod", 8, 2, False),
        ("card-910b-2", 2, 1, True),
    ],
)
def test_legal_counts_follow_the_product(product, chips, replicas, is_legal):
    job = ascend_job(on(product, chips, replicas))
    if is_legal:
        assert read(job)[0].total_devices == chips * replicas
    else:
        assert all("InvalidResourceRequest" in each for each in problems(job))


def test_the_schedule_policy_comes_before_the_selector_and_an_unknown_product_is_named():
    spec, _ = read(ascend_job(on("half", 6), {}, {"huawei.com/schedule_policy": "chip8-node8"}))
    assert spec.total_devices == 12
    assert "NotSupportPolicy" in read(ascend_job(on("ours", 3)))[1]


@pytest.mark.parametrize(
    ("policy", "label", "limit", "retries", "restarts", "codes"),
    [
        ("Never", None, 5, 0, 5, None),
        ("Never", "3", None, 3, None, None),
        ("Never", "3", 30, 3, 30, None),
        ("OnFailure", None, 0, 10_000, None, None),
        ("ExitCode", None, 4, 4, 4, list(range(128, 256))),
    ],
)
def test_retry_budgets(policy, label, limit, retries, restarts, codes):
    roles, labels = {"Master": role(policy=policy)}, {"fault-retry-times": label}
    spec, _ = read(ascend_job(roles, labels, runPolicy={"backoffLimit": limit}))
    assert (spec.retries, spec.max_restarts, spec.roles[0].retry_on) == (retries, restarts, codes)


def test_each_role_has_its_own_restart_policy():
    spec, _ = read(ascend_job({"Master": role(policy="Never"), "Worker": role(policy="Always")}))
    assert [(each.retry_on, each.keep_running) for each in spec.roles] == [
        ([], False),
        (None, True),
    ]


def test_the_run_policy():
    policy = scheduling(minAvailable=2, queue="llm", priorityClass="high") | {
        "activeDeadlineSeconds": 3600,
        "ttlSecondsAfterFinished": 60,
        "cleanPodPolicy": "Running",
    }
    spec, notes = read(ascend_job(runPolicy=policy))
    assert (spec.min_replicas, spec.queue, spec.priority_class, notes) == (2, "llm", "high", "")
    assert (spec.deadline_ms, spec.roles[1].program.keep_ms) == (3_600_000, 60_000)
    high = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=10**9)
    spec, notes = read(ascend_job(runPolicy=policy), high)
    assert (spec.priority, spec.priority_class) == (1_000_000, None)
    assert "PriorityClass high.value: counts as 1,000,000" in notes


def test_only_a_leader_without_chips_is_stopped_when_the_workers_succeed():
    assert read(ascend_job(successPolicy="AllWorkers"))[0].succeeds_with is None
    roles = {"Scheduler": role(chips=0), "Worker": role(2)}
    spec, _ = read(ascend_job(roles, {"framework": "mindspore"}, successPolicy="AllWorkers"))
    assert spec.succeeds_with == "Worker"


def test_the_rescheduling_and_recovery_labels():
    labels = {
        "fault-scheduling": "force",
        "pod-rescheduling": "on",
        "subHealthyStrategy": "hotSwitch",
        "tor-affinity": "large-model-schema",
    }
    roles = {"Master": role(terminationGracePeriodSeconds=900, hostNetwork=True), "Worker": role()}
    spec, notes = read(ascend_job(roles, labels, {"recover-strategy": "retry, dump,magic"}))
    assert (spec.grace_ms, spec.fault_grace_ms) == (900_000, 0)
    assert (spec.restart, spec.on_warning) == (Restart.REPLICA, OnWarning.HOT_SWITCH)
    assert spec.topology == Topology("switch", required=True)
    wishes = spec.ascend
    assert (wishes.recover, wishes.host_network) == (["retry", "dump"], ["Master"])
    assert (wishes.pod_rescheduling, wishes.hot_switch) == (True, True)
    assert "'magic' is not one of" in notes
    assert read(ascend_job(labels={"fault-scheduling": "off"}))[0].max_restarts == 0


def test_super_pods():
    spec, _ = read(ascend_job(on(None, 16, 4), {"super-pod-affinity": "soft"}, {"sp-block": "32"}))
    assert spec.topology == Topology("super-pod", False, 32)
    assert (spec.ascend.rank_table, spec.ascend.sp_block) == ("1.2", 32)
    spec, _ = read(ascend_job(on("module-a3-16-super-pod", 16)))
    assert (spec.topology, spec.ascend.rank_table) == (Topology("super-pod"), "1.2")
    policy = {"sp-block": "32", "huawei.com/schedule_policy": "chip2-node16"}
    assert read(ascend_job(on(None, 16), {}, policy))[0].ascend.rank_table == "1.0"


def test_parts_of_a_chip():
    for resource, count, cores in [("npu-core", 4, 4), ("Ascend310P-2c.1cpu", 1, 2)]:
        spec, _ = read(ascend_job({"Master": role(1, count, resource=f"huawei.com/{resource}")}))
        assert (spec.roles[0].npu_cores, spec.ascend.rank_table) == (cores, None)
    labels = {"huawei.com/scheduler.softShareDev.aicoreQuota": "50"}
    assert read(ascend_job({"Master": role(1, 50)}, labels))[0].total_devices == 0.5


def test_a_scaling_rule_is_read_from_its_config_map():
    job = ascend_job(labels=SCALED | {"app": "mindie-ms-server"})
    spec, notes = read(job, rule({"p": 2, "d": 1}, {"p": 1}))
    assert spec.scaling == Scaling("serve.rule", "p", [{"p": 1}, {"p": 2, "d": 1}])
    assert (spec.ascend.inference, notes) == (Inference("serve", "mindie-ms-server"), "")
    for bad in [rule({"p": 1}, {"p": 2}), rule({"d": 1}), rule(), config_map("rule", a="{")]:
        (problem,) = problems(job, bad)
        assert "InvalidScalingConfig" in problem
    (problem,) = problems(ascend_job(labels=SCALED | {"jobID": None}), rule({"p": 1}))
    assert "InvalidScalingConfig: needs the labels" in problem
