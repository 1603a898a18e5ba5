import pytest

from gangline.formats.sbatch import SCRIPT_BYTES, is_sbatch, read_sbatch
from gangline.model.base import Refused
from gangline.model.jobs import After, Array, Indexes, OnTimeLimit, When


def read(*options, body="srun true", environ=None):
    script = "".join(["#!/bin/bash\n", *(f"#SBATCH {each}\n" for each in options), body])
    return read_sbatch(script, "job.sbatch", "/shared", environ or {})


@pytest.mark.parametrize(
    ("options", "nodes", "tasks", "devices", "cores", "mib"),
    [
        ("-N2 -n8 -c4 --gres=gpu:4 --mem=64G", 2, 8, 4, 16, 65536),
        ("--nodes 2 --ntasks-per-node 8 --gpus-per-task 1 --mem-per-cpu 500", 2, 16, 8, 0, 4000),
        ("-n 16 --tasks-per-node=4 --gres gpu", 4, 16, 1, 0, 0),
        ("-G 16 --gpus-per-node=8 --cpus-per-gpu=2 --mem-per-gpu=1gb", 2, 2, 8, 16, 8192),
        ("-N 2 --gpus=4 --gpus-per-task=1", 2, 4, 2, 0, 0),
        ("-N 2 --gpus=4 --ntasks-per-gpu=2 -c1", 2, 8, 2, 4, 0),
        ("-N2-8 -n5 -c2 --mem=1025K", 2, 5, 0, 6, 2),
        ("-N4 -n2 --gres=none", 2, 2, 0, 0, 0),
        ("-w gpu[1-3] --cpus-per-t=3 # it's a comment", 3, 3, 0, 3, 0),
        ("-N9 -N2", 2, 2, 0, 0, 0),
    ],
)
def test_sizes(options, nodes, tasks, devices, cores, mib):
    [role] = read(options)[0].roles
    assert (role.replicas, int(role.program.env["SLURM_NTASKS"])) == (nodes, tasks)
    assert (role.devices, role.cpu_milli, role.memory_mib) == (devices, cores * 1000, mib)


@pytest.mark.parametrize(
    "option", ["--gres=gpu:A100:2", "--gres=gres/gpu:a100:2", "-G a100:2", "--gpus-per-node=a100:2"]
)
def test_a_type_of_gpu_is_a_model(option):
    [role] = read(option)[0].roles
    assert (role.devices, role.models) == (2, ["a100"])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 5400),
        ("1:30", 90),
        ("48:00:01", 172_801),
        ("2-12", 216_000),
        ("1-0:30", 88_200),
        ("1-01:01:01", 90_061),
        ("0", None),
        ("UNLIMITED", None),
    ],
)
def test_times(text, seconds):
    assert read(f"-t {text}")[0].time_limit_ms == (seconds and seconds * 1000)


def test_where_and_when():
    spec, notes = read(
        "-J 'llama 7b/x' -p gpu,cpu -A vision -H --reservation=night -D ../work",
        "-a 1,4-10:2%3 -d afterok:3:4,afternotok:prep --signal=B:10@120 --requeue",
        "-C ib&rack=r1|nvlink -x gpu[08-09] --exclusive --gres=gpu:1,scratch:2k",
        "--export=ALL,A=b,DATA,HF_TOKEN --mail-type=END",
        body="true\n#SBATCH -N4",
        environ={"PATH": "/opt/bin", "DATA": "/data", "HF_TOKEN": "abcdefgh12", "OTHER": "x"},
    )
    [role] = spec.roles
    assert (spec.name, spec.queue, spec.project) == ("llama-7b-x", "gpu", "vision")
    assert (spec.held, spec.reservation, role.program.workdir) == (True, "night", "/work")
    assert spec.array == Array([Indexes(1, 1), Indexes(4, 10, 2)], 3)
    assert spec.after == [After("3"), After("4"), After("prep", When.FAILURE)]
    assert (spec.checkpoint_signal, spec.warning_ms) == ("USR1", 120_000)
    assert role.rules.require == {"ib": [], "rack": ["r1"]}
    assert [each.rules.require for each in role.alternatives] == [{"nvlink": []}]
    assert (role.rules.exclude_nodes, role.resources) == (["gpu08", "gpu09"], {"scratch": 2048})
    own = {k: v for k, v in role.program.env.items() if not k.startswith(("SLURM_", "SBATCH_"))}
    assert own == {"PATH": "/opt/bin", "A": "b", "DATA": "/data"}
    assert (role.program.secrets, role.replicas) == (["HF_TOKEN"], 1)
    assert any(note.startswith("job.sbatch: line 5: --mail-type: is ignored") for note in notes)
    assert notes[-1] == "job.sbatch: line 7: is ignored, as in Slurm: it follows a command"


def test_no_requeue_forbids_every_restart():
    spec, _ = read("--requeue", "--no-requeue")
    assert (spec.max_restarts, spec.on_time_limit) == (0, OnTimeLimit.FAIL)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--begin=now+1hour", "--begin: cannot be honoured"),
        ("--nodez=2", "--nodez: is not an option"),
        ("--time", "--time: needs a value"),
        ("-t 1h", "--time: cannot read '1h'"),
        ("-N $N", "variables are not expanded"),
        ("-N 20001", "20,000"),
        ("-N3 -G4", "shared evenly"),
        ("-N2 -n9 --ntasks-per-node=4", "--ntasks: is more than"),
        ("-n4 --gpus-per-task=1 --gres=gpu:2", "needs 4 GPUs"),
        ("--mem=1G --mem-per-cpu=1G", "cannot go with"),
        ("-N3 -w a,b", "at least the 3 nodes"),
        ("-d singleton", "'singleton' cannot be honoured"),
        ("-d afterok:1?afterok:2", "either"),
        ("-C [a*2&b*1]", "without brackets"),
        ("--signal=KILL", "--signal: checkpoint_signal"),
        ("-a 1-5,3", "--array"),
        ("-J 'open", "quotation"),
        ("hetjob", "roles"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_line(option, cause):
    with pytest.raises(Refused) as refusal:
        read("-A x", option)
    [problem] = refusal.value.problems
    assert problem.startswith("job.sbatch: line 3: ") and cause in problem


def test_commands_that_cannot_work_are_refused_but_not_words_that_look_like_them():
    body = """echo mpirun "sbatch
    salloc" # sbatch
cat <<END
sbatch x
END
time A=1 mpirun x
if x=$(srun -l \\
    --mpi=pmix x); then sbatch $0; fi
export WANDB_API_KEY=0123abcd4567 HF_TOKEN=$(cat token)
export HF_TOKEN=$(cat token)
srun $FLAGS --pty x
"""
    with pytest.raises(Refused) as refusal:
        read("-N2", body=body)
    assert [each.split(": ")[1:3] for each in refusal.value.problems] == [
        ["line 8", "mpirun"],
        ["line 9", "srun"],
        ["line 10", "sbatch"],
        ["line 11", refusal.value.problems[3].split(": ")[2]],
    ]
    assert "secret set WANDB_API_KEY" in str(refusal.value) and "0123" not in str(refusal.value)


def test_a_script_saved_on_windows_is_the_same_script():
    clean = "#!/bin/bash\n#SBATCH -N2\necho\n"
    saved = "\ufeff" + clean.replace("\n", "\r\n")
    assert is_sbatch("job", saved) and not is_sbatch("job.yaml", saved)
    [role] = read_sbatch(saved, "job", "/")[0].roles
    assert (role.replicas, role.program.env["SBATCH_SCRIPT"]) == (2, clean)


def test_the_largest_script_fits_a_job_and_a_larger_one_is_refused():
    assert read(body="x" * (SCRIPT_BYTES - 12), environ={"PATH": "/bin:" * 1000})
    with pytest.raises(Refused, match="limit of 36 KiB"):
        read(body="x" * SCRIPT_BYTES)


def test_a_here_document_ends_at_its_own_next_closing_line_and_a_shift_opens_none():
    body = "cat <<END\nsbatch\nEND\necho $((1 << 4))\ncat <<-END\nsalloc\n\tEND\nsbcast a b\n"
    with pytest.raises(Refused) as caught:
        read(body=body)
    assert [each.split(": ")[1:3] for each in caught.value.problems] == [["line 9", "sbcast"]]
