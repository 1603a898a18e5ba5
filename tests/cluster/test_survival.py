"""Each test breaks a cluster of its own."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from confluent_kafka import OFFSET_END, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.cluster import eventually
from tests.support.outsider import commands_for, decode, encode, read_all, send

pytestmark = pytest.mark.kafka

WITH_A_BUG = """
import sys
from gangline.cli.main import main
from gangline.core.jobs import orders

submit = orders.submit
orders.submit = lambda turn, request: 1 / 0 if request.spec.name == "bad" else submit(turn, request)
sys.argv[1:] = ["serve", "decider"]
main()
"""


def start_steady_job(cluster, folder):
    script = f"echo $$ >> {folder}/starts; until [ -e {folder}/go ]; do sleep 0.1; done"
    cluster.start("steady", script, "--replicas=2", "--devices=1", "--cpu=50")
    assert cluster.reach("steady", "running")["attempts"][0]["nodes"] == ["node-0", "node-1"]


def finish_steady_job(cluster, folder):
    (folder / "go").touch()
    assert [each["cause"] for each in cluster.reach("steady", "succeeded")["attempts"]] == [
        "finished"
    ]
    assert len((folder / "starts").read_text().split()) == 2
    for node in ("node-0", "node-1"):
        sequences = [command["sequence"] for command in commands_for(cluster.kafka(), node)]
        assert sequences == list(range(1, len(sequences) + 1))
    assert cluster.json("audit verify")["ok"]


def test_a_job_is_undisturbed_by_the_death_of_each_part(own_cluster, tmp_path):
    cluster, parts = own_cluster, ["decider", "monitor", "agent-node-0", "broker", "api"]
    start_steady_job(cluster, tmp_path)
    for part in parts:
        os.kill(cluster.part(part)["pid"], signal.SIGKILL)
        # Submitted while the part is down, and must run exactly once.
        cluster.start(f"during-{part}", f"echo {part} >> {tmp_path}/ran", "--devices=1")
        cluster.reach(f"during-{part}", "succeeded", attempts=1)
    assert (tmp_path / "ran").read_text().split() == parts
    finish_steady_job(cluster, tmp_path)


@pytest.mark.system
def test_tables_are_rebuilt_from_kafka_when_their_folders_are_lost(own_cluster, tmp_path):
    cluster = own_cluster
    cluster.call("run", "--name=earlier", "--", "true")
    start_steady_job(cluster, tmp_path)
    cluster.call("fault", "node-1", "--device=1", "--code=xid-79")
    # Enough events for a snapshot, from jobs that are rejected.
    rejected = {"user": "eve", "spec": {"name": "many", "roles": []}}

    producer = Producer(cluster.kafka())
    request = encode("submit-job", rejected | {"request": "#####"})  # Apache's encoder is slow
    for n in range(10_100):
        producer.produce("gangline.jobs", request.replace(b"#####", b"%05d" % n), partition=0)
    producer.flush()
    eventually(lambda: read_all(cluster.kafka(), "snapshots"))
    before = cluster.json("jobs", "--finished=20000"), cluster.json("nodes")
    for part in ("monitor", "decider", "api"):
        os.kill(cluster.part(part)["pid"], signal.SIGSTOP)
        shutil.rmtree(cluster.home / part)
        cluster.kill(part)
    assert (cluster.json("jobs", "--finished=20000"), cluster.json("nodes")) == before
    starts = re.findall(r"journal from (\d+)", (cluster.home / "logs/decider.log").read_text())
    assert starts[-1] != "0"
    finish_steady_job(cluster, tmp_path)


def test_a_warm_standby_takes_over_and_the_frozen_decider_changes_nothing(own_cluster, tmp_path):
    cluster, logs = own_cluster, [own_cluster.home / "logs/decider.log", tmp_path / "standby.log"]
    start_steady_job(cluster, tmp_path)
    other = cluster.neighbour(tmp_path / "other")
    other.env["GANGLINE_READY_FILE"] = str(ready := tmp_path / "ready")

    def said(words):
        return [log.read_text().count(words) for log in logs]

    with logs[1].open("w") as log, other.background("serve", "decider", stderr=log):
        eventually(ready.exists)
        cluster.call("run", "--name=before", "--", "true")
        assert said("deciding for") == [1, 0]  # its joining disturbed nothing
        os.kill(old := cluster.part("decider")["pid"], signal.SIGSTOP)
        # The frozen one has this request in its socket, and will decide it too.
        cluster.start("contested", f"echo once >> {tmp_path}/ran", "--devices=1")
        cluster.reach("contested", "succeeded")
        os.kill(old, signal.SIGCONT)
        eventually(lambda: said("standing by")[0] == 2)
        cluster.call("run", "--", "true")
        assert said("deciding for") == [1, 1]
        assert said("reading the journal from")[1] == 1  # it went on from memory
    assert (tmp_path / "ran").read_text() == "once\n"
    names = [row["name"] for row in cluster.json("jobs")]
    assert names == ["steady", "before", "contested", "true"]
    finish_steady_job(cluster, tmp_path)
    assert said("deciding for") == [2, 1]


def test_an_input_that_makes_the_core_raise_is_set_aside(own_cluster, tmp_path):
    cluster, other = own_cluster, own_cluster.neighbour(tmp_path / "other")
    start_steady_job(cluster, tmp_path)
    os.kill(cluster.part("supervisor")["pid"], signal.SIGKILL)
    os.kill(cluster.part("decider")["pid"], signal.SIGTERM)
    command, log = [sys.executable, "-c", WITH_A_BUG], tmp_path / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=other.env, stderr=output) as decider,
    ):
        try:
            eventually(lambda: "deciding for" in log.read_text())
            refused = cluster.call("run", "--name=bad", "--", "true", status=1)
            assert "it made the core raise ZeroDivisionError" in refused.stderr
            (letter,) = read_all(cluster.kafka(), "dead-letters")
            assert decode("dead-letter", letter.value())["topic"] == "gangline.jobs"
            finish_steady_job(cluster, tmp_path)
        finally:
            decider.terminate()


@pytest.mark.system
def test_a_frozen_broker_restarts_nothing_and_a_node_that_died_meanwhile_is_found(
    own_cluster, tmp_path
):
    cluster = own_cluster
    (policy := tmp_path / "policy.yaml").write_text("node_timeout: 8s")
    cluster.call("policy", "apply", policy)
    start_steady_job(cluster, tmp_path)
    with cluster.background("agent", "--name=doomed", "--devices=0", "--heartbeat=2s") as doomed:
        eventually(lambda: cluster.node("doomed")["state"] == "ready")
        os.kill(broker := cluster.part("broker")["pid"], signal.SIGSTOP)
        doomed.kill()
        time.sleep(24)
        os.kill(broker, signal.SIGCONT)
    eventually(lambda: cluster.node("doomed")["state"] == "lost")
    assert any(
        gap["part"] == "monitor" and gap["end"] - gap["start"] > 20
        for gap in cluster.json("status")["gaps"]
    )
    finish_steady_job(cluster, tmp_path)


def test_down_stops_replicas_and_up_starts_their_jobs_again_for_free(own_cluster):
    cluster = own_cluster
    cluster.start("long", "sleep 600", "--devices=1")
    cluster.reach("long", "running")
    os.kill(cluster.part("supervisor")["pid"], signal.SIGKILL)
    cluster.call("down")
    assert cluster.processes() == []
    assert "no cluster is up" in cluster.call("jobs", status=1).stderr
    cluster.call("up", "--detach", "--nodes=2", "--devices=2")
    job = cluster.reach("long", "running", attempts=2)
    assert (job["attempts"][0]["cause"], job["retries_used"]) == ("node-lost", 0)


def test_what_cannot_be_skipped_safely_halts_its_reader(own_cluster):
    cluster, config = own_cluster, own_cluster.kafka()

    def log(part):
        return (cluster.home / "logs" / f"{part}.log").read_text()

    assert send(config, "commands", b"garbage", "node-0") is None
    eventually(lambda: "cannot go on past offset" in log("agent-node-0"))

    os.kill(decider := cluster.part("decider")["pid"], signal.SIGSTOP)
    send(config, "admin", encode("confirm-outage", {"request": "r", "user": "u"}), partition=0)
    admin = AdminClient(config)
    for deleted in admin.delete_records([TopicPartition("gangline.admin", 0, OFFSET_END)]).values():
        deleted.result()
    os.kill(decider, signal.SIGKILL)
    eventually(lambda: "expired before any decider read them" in log("decider"))

    send(config, "journal", b"garbage", partition=0)
    eventually(lambda: "cannot go on past offset" in log("api"))
    assert "not Avro" in cluster.call("audit", "verify", status=1).stderr


@pytest.mark.system
def test_a_cluster_starts_from_a_backup_of_kafka_alone(own_cluster, tmp_path):
    cluster, flags = own_cluster, ["--detach", "--nodes=2", "--devices=2"]
    cluster.call("run", "--name=kept", "--", "true")
    cluster.call("down")
    shutil.copytree(cluster.home / "kafka", tmp_path / "backup")
    cluster.call("up", *flags)
    cluster.call("run", "--name=lost", "--", "true")
    cluster.call("down")
    shutil.rmtree(cluster.home / "kafka")
    shutil.copytree(tmp_path / "backup", cluster.home / "kafka")
    cluster.call("up", *flags)
    assert cluster.call("run", "--name=new", "--", "echo", "fresh").stdout == "fresh\n"
    assert [row["name"] for row in cluster.json("jobs")] == ["kept", "new"]


@pytest.mark.system
def test_down_ends_a_frozen_keeper_and_the_replicas_of_an_earlier_up(own_cluster):
    cluster = own_cluster
    (job := cluster.home / "job.yaml").write_text(
        "{name: a, nodes: node-1, grace: 1s, command: sleep 600}"
    )
    cluster.call("submit", job)
    cluster.reach("a", "running")
    (keeper,) = [each for each in cluster.processes() if "keeper.py" in " ".join(each.cmdline())]
    keeper.suspend()
    os.kill(cluster.part("supervisor")["pid"], signal.SIGKILL)
    cluster.call("up", "--detach", "--nodes=1")
    cluster.call("down")
    assert cluster.processes() == []
