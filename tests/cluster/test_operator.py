"""Lists of nodes, a roll, a snapshot, usage and webhooks, through the real command."""

import subprocess

import pytest

from tests.support.cluster import eventually
from tests.support.receiver import receiving

pytestmark = pytest.mark.kafka


def states(cluster):
    return [row["state"] for row in cluster.json("nodes", "node-[0-2]")]


def test_a_list_of_nodes_is_taken_whole_or_not_at_all_and_can_be_rolled(cluster, tmp_path):
    assert "no node is named node-[3-4]" in cluster.call("cordon", "node-[1-4]", status=1).stderr
    assert cluster.call("cordon", "node-[1]", "--reason=fan").stdout == "node-1: cordoned (fan)\n"
    roll = ("node-[0-2]", "--max-unavailable=2", "--settle=0s", f"--run=touch {tmp_path}/{{node}}")
    assert len(cluster.json("drain", *roll)["done"]) == len(list(tmp_path.glob("node-?"))) == 3
    assert states(cluster) == ["ready", "cordoned", "ready"]
    cluster.call("uncordon", "node-[0-2]")


def test_a_snapshot_runs_is_accounted_for_and_is_told_of_across_a_restart(cluster, tmp_path):
    (checkout := tmp_path / "code").mkdir()
    subprocess.run(["git", "init", "-q", checkout], check=True)
    (checkout / "train.sh").write_text("until test -e ../go; do sleep 0.1; done; cat version")
    (checkout / "version").write_text("frozen")
    log, file = cluster.home / "logs" / "notifier.log", cluster.home / "webhooks.yaml"
    with receiving() as receiver:
        receiver.configure(file, team={"owners": ["*"], "events": ["job.succeeded"]})
        receiver.statuses["/team"] = 503
        eventually(lambda: "notifying for pools" in log.read_text())
        flags = ("--snapshot", "--devices=2", f"--workdir={checkout}")
        job = cluster.start("frozen", "sh train.sh", *flags)["id"]
        (checkout / "version").write_text("edited")
        cluster.call("report", "usage")  # so that the next report reads on from a saved ledger
        (tmp_path / "go").touch()
        eventually(lambda: receiver.calls)
        cluster.kill("notifier")
        receiver.statuses.clear()
        (told,) = eventually(lambda: receiver.taken("/team"))
        file.unlink()
    assert told["data"]["job"] == job
    assert {call.headers["webhook-id"] for call in receiver.calls} == {told["id"]}
    assert cluster.call("logs", job).stdout == "frozen"
    cluster.call("audit", "export", "--to", journal := tmp_path / "journal.avro")
    (attempt,) = cluster.json("show", job)["attempts"]
    period = (f"--from={attempt['start']}", f"--to={attempt['end']}")
    live = cluster.json("report usage", *period)
    assert live == cluster.json("report usage", "--journal", journal, *period)
    hours = sum(row["device_hours"] for row in live)
    assert hours >= 2 * (attempt["end"] - attempt["start"]) / 3600 - 1e-6 > 0
