"""Scripts that do what well-known public ones do, on two nodes. The launchers only report back."""

import contextlib

import pytest

pytestmark = pytest.mark.kafka
REPORT = '#!/bin/sh\necho "ran $SLURM_PROCID $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $TOLD:" "$@"\n'
HEAD = '$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)'
FIRST, SECOND = "127.0.0.1", "127.0.0.2"

# By where the pattern is from: the script, its output file, and the lines that must be in that.
SCRIPTS = {
    # pytorch/examples, the DDP tutorial: a one-task step finds the address for the real one.
    "tutorial": (
        """#SBATCH --nodes=2
#SBATCH --ntasks=2
#SBATCH --gpus-per-task=2
#SBATCH --cpus-per-task=4
everyone=( $( scontrol show hostnames $SLURM_JOB_NODELIST ) )
address=$(srun --nodes=1 --ntasks=1 -w "${everyone[0]}" printenv SLURMD_NODENAME)
export TOLD=verbose
srun torchrun \\
    --rdzv_endpoint $address:29500 \\
    train.py
""",
        "slurm-{}.out",
        [
            f"ran {rank} {host} 0,1 verbose: --rdzv_endpoint {FIRST}:29500 train.py"
            for rank, host in enumerate([FIRST, SECOND])
        ],
    ),
    # huggingface/accelerate: the command is put together in variables.
    "accelerate": (
        f"""#SBATCH -D .
#SBATCH --output=O-%x.%j
#SBATCH --error=E-%x.%j
#SBATCH --job-name=accelerate
#SBATCH --nodes=2            # machines
#SBATCH --ntasks-per-node=1  # launchers on each
#SBATCH --gres=gpu:2
#SBATCH --time=01:59:00
source settings.sh
export START="accelerate launch --num_processes $((SLURM_NNODES * 2)) \\
    --main_process_ip {HEAD}"
srun $START x
""",
        "O-accelerate.{}",
        [
            f"ran {rank} {host} 0,1 sourced: launch --num_processes 4 --main_process_ip {FIRST} x"
            for rank, host in enumerate([FIRST, SECOND])
        ],
    ),
    # stas00/ml-engineering: srun's options in a variable, `bash -c`, and a pipe.
    "engineering": (
        """#SBATCH --nodes=2
#SBATCH --gres=gpu:2
#SBATCH --exclusive
#SBATCH --partition=default
#SBATCH --time=0:10:00
set -exo pipefail
export WORK="torchrun --node_rank \\$SLURM_NODEID"
STRICT="--wait=60 --kill-on-bad-exit=1"
srun $STRICT --jobid $SLURM_JOB_ID bash -c "$WORK" 2>&1 | tee -a main-$SLURM_JOB_ID.log
""",
        "main-{}.log",
        [f"ran 0 {FIRST} 0,1 : --node_rank 0", f"ran 1 {SECOND} 0,1 : --node_rank 1"],
    ),
    # PrincetonUniversity/multi_gpu_training: no launcher, and a task for each GPU.
    "princeton": (
        f"""#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --mem=32G
#SBATCH --gres=gpu:2
export TOLD={HEAD}/$(($SLURM_NNODES * $SLURM_NTASKS_PER_NODE))
module purge
srun classify --epochs=2
""",
        "slurm-{}.out",
        [
            f"ran {rank} {host} 0,1 {FIRST}/4: --epochs=2"
            for rank, host in enumerate([FIRST, FIRST, SECOND, SECOND])
        ],
    ),
    # ray-project/ray: the step repeats the job's sizes, and has a `--` of its own.
    "ray": (
        """# shellcheck disable=SC2206
#SBATCH --cpus-per-task=5
#SBATCH --mem-per-cpu=1GB
#SBATCH --nodes=2
#SBATCH --tasks-per-node=1
srun --nodes=$SLURM_JOB_NUM_NODES --ntasks=$SLURM_JOB_NUM_NODES \\
    ray --num-cpus="${SLURM_CPUS_PER_TASK}" -- trainer.py
""",
        "slurm-{}.out",
        [f"ran {n} {host}  : --num-cpus=5 -- trainer.py" for n, host in enumerate([FIRST, SECOND])],
    ),
}


def test_public_patterns_run_and_an_mpi_script_is_refused_with_its_line(cluster, tmp_path):
    for tool in ("torchrun", "accelerate", "classify", "ray"):
        (tmp_path / tool).write_text(REPORT)
        (tmp_path / tool).chmod(0o755)
    (tmp_path / "settings.sh").write_text("export TOLD=sourced")
    for name, (script, _, _) in SCRIPTS.items():
        header = f"#!/bin/bash\n#SBATCH --export=PATH={tmp_path}:/usr/bin:/bin\n"
        (tmp_path / f"{name}.sbatch").write_text(header + script)
    (tmp_path / "mpi.sbatch").write_text("#!/bin/bash\n#SBATCH -N 2\n\nmpirun -np 4 ./solver\n")
    with contextlib.chdir(tmp_path):
        assert "mpi.sbatch: line 4: mpirun" in cluster.call("submit", "mpi.sbatch", status=1).stderr
        cluster.call("submit", "--wait", *(f"{name}.sbatch" for name in SCRIPTS))
    ids = {row["name"]: row["id"] for row in cluster.json("jobs") if row["state"] == "succeeded"}
    for name, (_, output, expected) in SCRIPTS.items():
        lines = (tmp_path / output.format(ids[name])).read_text().splitlines()
        assert sorted(line for line in lines if line.startswith("ran ")) == expected
    assert SCRIPTS["ray"][2][1] in cluster.call("logs", "ray").stdout
    assert not list(tmp_path.glob(".gangline-*"))
