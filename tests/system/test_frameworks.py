"""Real PyTorch and JAX programs, none of which knows of Gangline."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.cluster import Cluster, eventually, free_port

pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]
EXAMPLE = Path(__file__).parents[2] / "examples" / "pytorch"
SUM_OF_RANKS = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.tensor(dist.get_rank()))
print(f"sum {total.item()} of {dist.get_world_size()}")
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def torchrun():
    return Path(shutil.which("torchrun") or pytest.skip("torchrun is not on PATH"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("home")).up("--nodes=3", "--devices=2") as cluster:
        yield cluster


def submit(cluster, folder, job, *flags):
    (file := folder / "job.yaml").write_text(yaml.safe_dump(job | {"workdir": str(folder)}))
    cluster.call("submit", *flags, file)


def train(cluster, folder, name, *options, **keys):
    shutil.copy(EXAMPLE / "train.py", folder)
    job = yaml.safe_load((EXAMPLE / "job.yaml").read_text()) | {"name": name} | keys
    job["command"] += ["--steps=100", f"--checkpoint={name}.pt", *options]
    submit(cluster, folder, job)


def ended(cluster, name):
    def final():
        return (row := cluster.json("show", name))["state"] in ("succeeded", "failed") and row

    row = eventually(final, 400)
    assert row["state"] == "succeeded", cluster.call("logs", name).stdout
    return row, cluster.call("logs", name).stdout


def loss_in(log):
    return re.search(r"final loss (\S+)", log)[1]


@pytest.fixture(scope="module")
def undisturbed(torchrun, cluster, tmp_path_factory):
    train(cluster, tmp_path_factory.mktemp("calm"), "calm", "--step-seconds=0")
    return loss_in(ended(cluster, "calm")[1])


def test_training_outlives_a_node_and_ends_with_the_same_loss(undisturbed, cluster, tmp_path):
    flags = "--name=doomed", "--devices=2", "--address=127.0.0.1"
    with cluster.background("agent", *flags) as agent:
        eventually(lambda: cluster.node("doomed")["state"] == "ready")
        cluster.call("cordon", "node-2")
        train(cluster, tmp_path, "hit")
        eventually((tmp_path / "hit.pt").exists, 200)
        doomed = psutil.Process(agent.pid)
        for process in [doomed, *doomed.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    cluster.call("uncordon", "node-2")
    row, log = ended(cluster, "hit")
    assert [(each["cause"], sorted(each["nodes"])) for each in row["attempts"]] == [
        ("node-lost", ["doomed", "node-0", "node-1"]),
        ("finished", ["node-0", "node-1", "node-2"]),
    ]
    assert re.search(r"resumed from step [2468]0\n", log)
    assert (loss_in(log), row["retries_used"]) == (undisturbed, 0)


def test_a_warned_job_finishes_a_long_checkpoint_and_is_requeued(undisturbed, cluster, tmp_path):
    train(cluster, tmp_path, "warned", "--save-seconds=60")
    eventually((tmp_path / "warned.pt").exists, 200)
    cluster.call("drain", "node-1")
    cluster.call("uncordon", "node-1")
    row, log = ended(cluster, "warned")
    assert [each["cause"] for each in row["attempts"]] == ["drained", "finished"]
    first = cluster.call("logs", "warned", "--attempt=0").stdout
    step = re.search(r"saved step (\d+) after a warning", first)[1]
    assert f"resumed from step {step}\n" in log
    assert (loss_in(log), row["retries_used"]) == (undisturbed, 0)


@pytest.mark.parametrize("launcher", [["python"], ["torchrun", "--rdzv-backend=c10d"]])
def test_other_ways_to_start_pytorch(torchrun, cluster, tmp_path, launcher):
    (tmp_path / "sum.py").write_text(SUM_OF_RANKS)
    command = [str(torchrun.with_name(launcher[0])), *launcher[1:], "sum.py"]
    job = {"name": "sum", "framework": "pytorch", "replicas": 2, "command": command}
    submit(cluster, tmp_path, job)
    assert "sum 1 of 2" in ended(cluster, "sum")[1]


def test_torchrun_from_a_batch_script(torchrun, cluster, tmp_path):
    (tmp_path / "sum.py").write_text(SUM_OF_RANKS)
    (script := tmp_path / "batch.sbatch").write_text(f"""#!/bin/bash
#SBATCH --nodes=2 --gres=gpu:1
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes $SLURM_NNODES --rdzv-id $RANDOM --rdzv-backend c10d \\
    --rdzv-endpoint $first:{free_port()} sum.py
""")
    with contextlib.chdir(tmp_path):
        cluster.call("submit", script)
    assert ended(cluster, "batch")[1].count("sum 1 of 2") == 2


def test_jax_initializes_with_no_arguments(cluster, tmp_path):
    pythons = subprocess.getoutput("which -a python").split()
    with_jax = (p for p in pythons if not subprocess.getstatusoutput(f"{p} -c 'import jax'")[0])
    python = next(with_jax, None) or pytest.skip("no python on PATH has JAX")
    (tmp_path / "gather.py").write_text("""
import jax
from jax.experimental.multihost_utils import process_allgather
jax.distributed.initialize()
print("gathered", process_allgather(jax.process_index()).tolist())
""")
    job = {"name": "jax", "framework": "jax", "replicas": 3, "command": [python, "gather.py"]}
    submit(cluster, tmp_path, job)
    assert "gathered [0, 1, 2]" in ended(cluster, "jax")[1]
