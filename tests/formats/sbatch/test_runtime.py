import contextlib
import stat

import psutil
import pytest

from tests.support.cluster import eventually

TWO = "#!/bin/bash\n#SBATCH -N2\n"


def test_the_script_runs_once_and_only_srun_runs_everywhere(nodes):
    lines = nodes.run(
        TWO + "#SBATCH --ntasks-per-node=2 --gpus-per-task=1 -J 'my run' -o out/%x-%4j.log\n"
        "set -euo pipefail\n"
        "trap 'echo trapped' EXIT\n"
        "echo before $SLURM_JOB_NODELIST $SLURM_TASKS_PER_NODE\n"
        "export FIRST=$GANGLINE_NODE step='a \"b\" $c\n' hosts=mine; hidden=1\n"
        'greet() { echo $FIRST $GANGLINE_NODE "$@" $step $hosts ${hidden-}; }; export -f greet\n'
        "mkdir sub; cd sub\n"
        "srun bash -c 'greet $SLURM_PROCID/$SLURM_LOCALID/$SLURM_NODEID "
        "$CUDA_VISIBLE_DEVICES ${PWD##*/}' | sort\n"
        "echo after\n"
    )
    assert lines == [
        "before 127.0.0.1,127.0.0.2 2(x2)",
        'n0 n0 0/0/0 0 sub a "b" $c mine',
        'n0 n0 1/1/0 1 sub a "b" $c mine',
        'n0 n1 2/0/1 1 sub a "b" $c mine',
        'n0 n1 3/1/1 2 sub a "b" $c mine',
        "after",
        "trapped",
    ]
    assert (nodes.folder / "out/my run-0007.log").read_text().splitlines() == lines


def test_steps_choose_nodes_and_pass_on_input_output_and_exit_codes(nodes):
    lines = nodes.run(
        "#!/bin/bash -l\n#SBATCH -N3 -n5 -e errors\nPATH=/usr/bin:/bin\n"
        "all=($(scontrol show hostnames $SLURM_JOB_NODELIST))\n"
        'echo "last $(srun -N1 -n1 -w ${all[2]} printenv GANGLINE_NODE)"\n'
        "srun -lu printenv GANGLINE_NODE | sort | xargs\n"
        "srun -r1 -n1 --export=ALL,A=b bash <<'END'\nprintf %s $A$GANGLINE_NODE\nEND\n"
        "echo; scontrol show hostnames 'r[1-2]g[08-09],login' | xargs\n"
        "srun -n2 -o task-%t sh -c 'echo $SLURM_PROCID'; cat task-1\n"
        "o=--pty; srun $o true; echo $?\n"
        "srun -K -n2 sh -c '[ $SLURM_PROCID = 1 ] && exit 3; sleep 100'\n",
        code=3,
    )
    assert [line for line in lines if not line.startswith("srun:")] == [
        "last n2",
        "0: n0 1: n0 2: n1 3: n1 4: n2",
        "bn1",
        "r1g08 r1g09 r2g08 r2g09 login",
        "1",
        "1",
    ]
    errors = (nodes.folder / "errors").read_text()
    assert "task 1: exited with code 3" in errors and "last n2" not in errors


def test_steps_in_the_background_get_a_device_each(nodes):
    lines = nodes.run(
        TWO + "#SBATCH -n4 --gres=gpu:2\nmkdir met\nfor i in 1 2 3 4; do\n"
        "srun -N1 -n1 --gres=gpu:1 sh -c 'touch met/$GANGLINE_NODE-$CUDA_VISIBLE_DEVICES;"
        "until [ $(ls met | wc -l) = 4 ]; do sleep 0.1; done' &\ndone; wait; ls met\n"
    )
    assert lines == ["n0-0", "n0-1", "n1-1", "n1-2"]


def test_an_array_member_knows_its_place_and_a_restart_keeps_the_output(nodes):
    script = (
        "#!/bin/sh\n#SBATCH -a 1-9:2\necho $SLURM_ARRAY_TASK_ID $SLURM_JOB_ID $SLURM_RESTART_COUNT"
    )
    for attempt in "01":
        nodes.run(script, ARRAY="5", INDEX="3", JOB_ID="7p2", ATTEMPT=attempt)
    assert (nodes.folder / "slurm-5_3.out").read_text() == "3 2000000007\n3 2000000007 1\n"


TASK = (
    'srun bash -c \'trap "echo saved; sleep 0.5; exit" {0}; touch ready$SLURM_PROCID;'
    "while :; do sleep 0.1 & wait; done' &\n"
)


def ready(nodes):
    eventually(lambda: len(list(nodes.folder.glob("ready*"))) == 2)


def test_a_warning_reaches_each_task_once_and_the_script_can_ask_for_a_requeue(nodes):
    trap = "trap 'kill -USR1 $!; wait; scontrol requeue $SLURM_JOB_ID; exit 1' USR1\n"
    nodes.start(TWO + trap + TASK.format("USR1") + "wait")
    ready(nodes)
    nodes.warn()
    assert nodes.finish() == ["saved", "saved"]
    assert nodes.codes == [0, 0]


def test_a_signal_from_the_script_is_passed_on_to_the_tasks(nodes):
    wait = "until [ -e ready0 -a -e ready1 ]; do sleep 0.1; done; kill -INT $!; wait"
    assert nodes.run(TWO + "set -m\n" + TASK.format("INT") + wait)[:2] == ["saved", "saved"]


def test_last_words_outlast_a_stop_and_nothing_is_open_to_other_users(nodes):
    nodes.start(TWO + "umask 0; export PRIVATE=$((6 * 7))x\n" + TASK.format("TERM") + "wait")
    ready(nodes)
    [folder] = nodes.folder.glob(".gangline-*")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    arguments = []
    for process in nodes.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            arguments += process.cmdline()
            process.terminate()
    assert arguments and not any("42x" in word or "PRIVATE" in word for word in arguments)
    assert nodes.finish(143).count("saved") == 2


def test_a_restart_clears_what_a_killed_attempt_left(nodes, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda _: "same")
    nodes.start(TWO + TASK.format("TERM") + "wait")
    ready(nodes)
    nodes.kill()
    assert list(nodes.folder.glob(".gangline-*"))
    assert nodes.run(TWO + "echo again", ATTEMPT="1") == ["again"]


def test_steps_wait_for_devices_and_never_share_or_lack_one(nodes):
    hold = "for d in ${CUDA_VISIBLE_DEVICES//,/ }; do mkdir $d || exit; done; sleep 0.3;"
    hold += " rmdir ${CUDA_VISIBLE_DEVICES//,/ } && echo $CUDA_VISIBLE_DEVICES"
    lines = nodes.run(
        "#!/bin/bash\n#SBATCH -n4 --gres=gpu:2\nfor n in 1 2 1 1; do\n"
        f"srun -n1 --gres=gpu:$n bash -c '{hold}' 2>>waits &\ndone; wait\n"
    )
    assert sorted(len(line.split(",")) for line in lines) == [1, 1, 1, 2]


def test_a_step_gets_the_gpus_that_its_gres_names_and_no_more_than_there_are(nodes):
    lines = nodes.run(
        "#!/bin/bash\n#SBATCH --gres=gpu:2\n"
        "for gres in gpu gpu:a100 gpu:1,nvme:9 network:0 none gpu:3; do\n"
        "srun --gres=$gres sh -c 'echo [$CUDA_VISIBLE_DEVICES]'\ndone\n",
        code=1,
    )
    refusal = "srun: error: the step needs 3 GPUs on a node, and the job has 2"
    assert lines == ["[0]", "[0]", "[0]", "[0,1]", "[]", refusal]


@pytest.mark.parametrize("size", ["-n1 --gres=gpu:1", "-n2"])
def test_an_srun_that_is_killed_outright_frees_its_place_and_ends_its_tasks(nodes, size):
    lines = nodes.run(
        "#!/bin/bash\n#SBATCH -n2 --gres=gpu:1\n"
        f"srun {size} sh -c 'echo $$ >pid; exec sleep 60' &\n"
        "until [ -s pid ]; do sleep 0.05; done; disown; kill -KILL $!\n"
        f"timeout 20 srun {size} echo next 2>/dev/null\n"
        "while kill -0 $(<pid) 2>/dev/null; do sleep 0.05; done\n"
    )
    assert set(lines) == {"next"}
