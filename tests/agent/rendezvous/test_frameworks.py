import json

import pytest
from msgspec.structs import replace

from gangline.agent.rendezvous import all_variables
from gangline.model.base import Refused
from gangline.model.rendezvous import Member
from tests.agent.rendezvous.gangs import pairs, start_of, told


def test_pytorch_serves_torchrun_and_a_bare_script():
    _, bare = told("pytorch", [("main", 2, 1)])
    own = "MASTER_ADDR=172.16.0.10 MASTER_PORT=2222 RANK=1 WORLD_SIZE=2 LOCAL_RANK=0"
    assert bare.items() >= pairs(own).items()
    _, wide = told("pytorch", [("master", 1, 4), ("worker", 1, 8)], addresses=["fd00::1", "b"])
    own = "PET_RDZV_ENDPOINT=[fd00::1]:2222 PET_NNODES=2 PET_NODE_RANK=1 PET_NPROC_PER_NODE=8"
    assert wide.items() >= pairs(f"{own} PET_LOCAL_ADDR=b").items()
    assert "LOCAL_RANK" not in wide


def test_tensorflow_tasks_that_share_a_host_get_a_port_each():
    roles = [("Chief", 1, 0), ("ps", 1, 0), ("trainer", 2, 1), ("evaluator", 1, 0)]
    configs = [json.loads(each["TF_CONFIG"]) for each in told("tensorflow", roles, None, "aabaa")]
    cluster = {"chief": ["a:2224"], "ps": ["a:2225"], "worker": ["b:2224", "a:2226"]}
    tasks = [("chief", 0), ("ps", 0), ("worker", 0), ("worker", 1), ("evaluator", 0)]
    assert configs == [
        {"cluster": cluster, "task": {"type": kind, "index": index}} for kind, index in tasks
    ]


def test_tensorflow_survivors_keep_their_ports_when_a_replacement_joins_their_host():
    start = start_of("tensorflow", [("worker", 2, 0)])
    start = replace(start, rendezvous=replace(start.rendezvous, port_by_rank=True))
    for members in [Member("a", "a", [0]), Member("b", "b", [1])], [Member("b", "b", [0, 1])]:
        config = json.loads(next(all_variables([start], members))[1]["TF_CONFIG"])
        assert config["cluster"]["worker"][1] == "b:2225"


def test_a_tf_config_that_no_process_could_be_given_is_refused():
    with pytest.raises(Refused, match="10,000 replicas exceeds Linux's limit"):
        told("tensorflow", [("worker", 10_000, 0)])


def test_jax_keeps_all_the_devices_of_a_replica():
    own = "JAX_COORDINATOR_ADDRESS=172.16.0.10:2222 SLURM_NTASKS=3 SLURM_PROCID=2"
    last = told("jax", [("main", 3, 4)])[2]
    assert last.items() >= pairs(f"{own} JAX_LOCAL_DEVICE_IDS=0,1,2,3").items()


def test_mindspore_has_roles_only_if_the_job_runs_its_own_scheduler():
    same = "MS_SCHED_HOST=172.16.0.10 MS_SCHED_PORT=2222 MS_NODE_RANK=1"
    assert told("mindspore", [("main", 2, 8)])[1] == pairs(
        f"{same} MS_WORKER_NUM=16 MS_LOCAL_WORKER=8"
    )
    scheduler, _, worker = told("mindspore", [("scheduler", 1, 0), ("worker", 2, 1)])
    assert scheduler["MS_ROLE"] == "MS_SCHED"
    assert worker == pairs(
        f"{same} MS_WORKER_NUM=2 MS_LOCAL_WORKER=1 MS_ROLE=MS_WORKER MS_NODE_ID=1"
    )
