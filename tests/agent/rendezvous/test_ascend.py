import pytest

from gangline.model.rendezvous import Ascend, Inference
from tests.agent.rendezvous.gangs import pairs, told

CLUSTERD = "clusterd-grpc-svc.mindx-dl.svc.cluster.local"
SERVER = f"MINDX_SERVER_DOMAIN={CLUSTERD} MINDX_SERVER_IP={CLUSTERD}"
# MindCluster's leader has two addresses, its own and its Service's. Here it has one.
AS_WORKERS_SEE = ["10.96.0.7", "172.16.0.11", "172.16.0.12"]


def pod(role, chips, text):
    values = pairs(f"{SERVER} MINDX_TASK_ID=9 HostNetwork=false REPLICA_TYPE={role} {text}")
    visible = ",".join(f"Ascend910-{n}" for n in range(chips))
    return values | pairs(
        f"ASCEND_VISIBLE_DEVICES={visible} HCCL_LOGIC_SUPERPOD_ID=0" * bool(chips)
    )


def test_the_worked_example_for_pytorch():
    same = "MASTER_ADDR=10.96.0.7 MASTER_PORT=2222 WORLD_SIZE=12 LOCAL_WORLD_SIZE=4"
    assert told("pytorch", [("master", 1, 4), ("worker", 2, 4)], Ascend(), AS_WORKERS_SEE) == [
        pod(role, 4, f"{same} LOCAL_RANK=0,1,2,3 RANK={rank}")
        for rank, role in enumerate(["Master", "Worker", "Worker"])
    ]


def test_the_worked_example_for_mindspore():
    job = "mindspore", [("scheduler", 1, 0), ("worker", 2, 8)], Ascend()
    same = "MS_SCHED_PORT=2222 MS_SERVER_NUM=0 MS_WORKER_NUM=16 MS_LOCAL_WORKER=8"
    own = "MS_ROLE=MS_SCHED MS_SCHED_HOST=172.16.0.10 MS_NODE_RANK=0 NPU_POD=false"
    assert told(*job)[0] == pod("Scheduler", 0, f"{same} {own}")
    own = "MS_ROLE=MS_WORKER MS_SCHED_HOST=10.96.0.7 NPU_POD=true"
    assert told(*job, AS_WORKERS_SEE)[1:] == [
        pod("Worker", 8, f"{same} {own} MS_NODE_RANK={rank}") for rank in (0, 1)
    ]


def test_the_worked_example_for_tensorflow():
    job = "tensorflow", [("Chief", 1, 8), ("Worker", 2, 8)], Ascend()
    same = "CM_CHIEF_PORT=2222 CM_CHIEF_DEVICE=0 CM_WORKER_SIZE=24 CM_LOCAL_WORKER=8"
    own = "CM_RANK=0 CM_CHIEF_IP=172.16.0.10 CM_WORKER_IP=172.16.0.10"
    assert told(*job)[0] == pod("Chief", 8, f"{same} {own}")
    assert told(*job, AS_WORKERS_SEE)[1:] == [
        pod("Worker", 8, f"{same} CM_RANK={n} CM_CHIEF_IP=10.96.0.7 CM_WORKER_IP=172.16.0.1{n}")
        for n in (1, 2)
    ]


BOTH = "PROCESS_RECOVER=on ELASTIC_PROCESS_RECOVER_ENABLE=1"
TORCH, SPORE = (
    "HCCL_ASYNC_ERROR_HANDLING=0",
    "MINDIO_FOR_MINDSPORE=1 MS_ENABLE_THM={HCCL_WATCHDOG:0}",
)


@pytest.mark.parametrize(
    ("wishes", "pytorch", "mindspore"),
    [
        (
            Ascend(recover=["retry", "exit", "recover", "dump"], pod_rescheduling=True),
            f"{BOTH} {TORCH} HIGH_AVAILABILITY=dump,recover,retry",
            f"{BOTH} {SPORE} MS_ENABLE_TFT={{ARF:1,HCCE:1,RSC:1,TTP:1,UCE:1}}",
        ),
        (
            Ascend(recover=["recover-in-place"]),
            f"{BOTH} {TORCH} HIGH_AVAILABILITY=recover ENABLE_RESTART_FAULT_PROCESS=on",
            f"{BOTH} {SPORE} MS_ENABLE_TFT={{ARF:1}} ENABLE_RESTART_FAULT_PROCESS=on",
        ),
        (
            Ascend(recover=["elastic-training"]),
            f"PROCESS_RECOVER=on {TORCH} HIGH_AVAILABILITY=elastic-training",
            SPORE,
        ),
        (Ascend(pod_rescheduling=True), "", "MS_ENABLE_TFT={RSC:1}"),
        (
            Ascend(hot_switch=True),
            f"{BOTH} HIGH_AVAILABILITY=recover",
            f"{BOTH} MINDIO_FOR_MINDSPORE=1 MS_ENABLE_TFT={{ARF:1}}",
        ),
    ],
)
def test_recovery_variables(wishes, pytorch, mindspore):
    for framework, leader, added in [
        ("pytorch", "master", pytorch),
        ("mindspore", "scheduler", mindspore),
        ("tensorflow", "chief", ""),
    ]:
        job = framework, [(leader, 1, 8)]
        assert told(*job, wishes)[0] == told(*job, Ascend())[0] | pairs(added)


def test_logical_super_pods_leave_out_a_leader_without_chips():
    gang = told("mindspore", [("scheduler", 1, 0), ("worker", 4, 16)], Ascend(sp_block=32))
    assert [each.get("HCCL_LOGIC_SUPERPOD_ID") for each in gang] == [None, "0", "0", "1", "1"]


def test_roles_with_unequal_chips_agree_on_the_total():
    gang = told("pytorch", [("master", 1, 2), ("worker", 1, 8)], Ascend())
    assert [(each["WORLD_SIZE"], each["LOCAL_WORLD_SIZE"]) for each in gang] == [
        ("10", "2"),
        ("10", "8"),
    ]


def test_the_exceptions():
    assert told("mindspore", [("worker", 1, 1)], Ascend()) == [{}]
    assert told("pytorch", [("master", 1, 0)], Ascend(recover=["dump"])) == [pod("Master", 0, "")]
    [sliced] = told("pytorch", [("master", 1, 1, True)], Ascend(host_network=["master"]))
    own = "HostNetwork=true HCCL_LOGIC_SUPERPOD_ID=0 MASTER_ADDR=172.16.0.10 MASTER_PORT=2222"
    assert sliced == pod("Master", 0, f"{own} RANK=0")
    [shared] = told("pytorch", [("master", 1, 1)], Ascend(), share=250)
    assert shared["WORLD_SIZE"] == "1" and "ASCEND_VISIBLE_DEVICES" not in shared
    assert told("pytorch", [("master", 1, 8)], Ascend(inference=Inference("t", "server"))) == [
        pairs(f"{SERVER} MINDX_TASK_ID=t APP_TYPE=server")
    ]
