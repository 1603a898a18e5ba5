import json

import pytest

from tests.support.outsider import commands_for, encode, read_all, send

pytestmark = pytest.mark.kafka


def test_simulated_nodes_run_a_scenario_on_real_kafka_and_leave_nothing(own_cluster, tmp_path):
    (story := tmp_path / "story.yaml").write_text("""
        nodes: [{name: node, count: 1000}]
        jobs:
          - {name: wide, at: 8s, replicas: 200, devices: 8, runs_for: 8s}
          - {name: anywhere, replicas: 6, devices: 1, runs_for: 1s}
          - {name: endless, devices: 8}
        events: [{at: 12s, fault: {node: node-100, device: 0, code: xid-79}}]
        until: 30s
    """)
    result = own_cluster.json("simulate", story, "--live", "--speed=2")
    jobs = {job["name"]: job for job in result["jobs"]}
    assert [attempt["cause"] for attempt in jobs["wide"]["attempts"]] == ["fault", "finished"]
    assert (jobs["anywhere"]["state"], jobs["endless"]["state"]) == ("succeeded", "running")
    assert result["summary"]["violations"] == 0
    assert result["summary"]["heartbeats"] > 3000
    assert own_cluster.json("jobs", "--finished=0") == []
    assert own_cluster.node("node-0")["state"] == "ready"
    assert own_cluster.json("audit verify")["ok"]


def test_a_live_history_is_exported_and_audited_without_a_write(own_cluster, tmp_path):
    cluster, file = own_cluster, tmp_path / "journal.avro"
    # The second attempt outlasts the first, or in the replay the job would end before its fault.
    first = f"date +%s > {tmp_path}/began; sleep 600"
    second = f"sleep $(($(date +%s) - $(cat {tmp_path}/began) + 2))"
    script = f"if [ $GANGLINE_ATTEMPT = 0 ]; then {first}; else {second}; fi"
    cluster.start("a", script, "--devices=2")
    cluster.reach("a", "running")
    cluster.call("fault", "node-0", "--device=0", "--code=xid-79")
    job = cluster.reach("a", "succeeded")
    topics = ("journal", "jobs", "admin", "schemas")
    before = [len(read_all(cluster.kafka(), topic)) for topic in topics]

    cluster.call("audit", "export", "--to", file)
    assert cluster.json("audit verify", "--from", file) == cluster.json("audit verify")
    then = cluster.json("audit state", f"--at={job['attempts'][0]['running_at']}")
    assert [row["state"] for row in then["jobs"] + then["nodes"]] == ["running", "ready", "ready"]
    assert cluster.json("audit state")["jobs"] == cluster.json("jobs")
    assert "xid-79 on node-0 device 0" in cluster.call("audit", "history", "--job=a").stdout
    sides = cluster.json("audit what-if")
    assert [side["summary"]["restarts"] for side in sides.values()] == [{"fault": 1}] * 2
    assert [len(read_all(cluster.kafka(), topic)) for topic in topics] == before

    send(
        cluster.kafka(),
        "commands",
        encode("command", commands_for(cluster.kafka(), "node-1")[-1]),
        "node-1",
    )
    assert (
        "is doubled"
        in json.loads(cluster.call("audit", "verify", "--json", status=1).stdout)["problems"][0]
    )
