import json
import signal
import subprocess

import httpx
import pytest

from tests.support.cluster import Cluster, eventually

pytestmark = pytest.mark.kafka


@pytest.fixture
def http(cluster):
    headers = {"Authorization": f"Bearer {(cluster.home / 'token').read_text()}"}
    url = cluster.json("status")["api"] + "/v1"
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
        yield client


def test_submitted_jobs_are_visible_at_once_and_run_in_their_pools(cluster, tmp_path):
    script = "echo $WHO $GANGLINE_RANK $GANGLINE_NODE $CUDA_VISIBLE_DEVICES $PWD"
    (file := tmp_path / "jobs.yaml").write_text(f"""
        - {{name: here, replicas: 2, devices: 2, workdir: {tmp_path}, env: {{WHO: ada}},
            command: [sh, -c, '{script}']}}
        - {{name: there, queue: pool-1, devices: 1, command: [printenv, GANGLINE_NODE]}}
    """)
    assert [each["nodes"] for each in cluster.json("submit", "--dry-run", file)][1] == ["node-1"]
    ids = [row["id"] for row in cluster.json("submit", file)]
    assert set(ids) <= {row["id"] for row in cluster.json("jobs")}
    for job in ids:
        cluster.reach(job, "succeeded")
    assert cluster.call("logs", "here", "--replica=1").stdout == f"ada 1 node-2 0,1 {tmp_path}\n"
    assert cluster.json("logs", "there")["output"] == "node-1\n"
    assert "finished" in cluster.call("show", "here").stdout


def test_run_carries_the_callers_path_and_environment_but_no_other_variable(cluster, tmp_path):
    (tool := tmp_path / "my-tool").write_text(
        '#!/bin/sh\necho "$VIRTUAL_ENV/$PRIVATE/$ASKED"; exit 3\n'
    )
    tool.chmod(0o755)
    path = f"{tmp_path}:{cluster.env['PATH']}"
    caller = Cluster(cluster.home, PATH=path, VIRTUAL_ENV="venv", PRIVATE="no", ASKED="yes")
    done = caller.call("run", "--devices=1", "-e", "ASKED", "--", "my-tool", status=1)
    assert done.stdout == "venv//yes\n"
    assert "failed: replica 0 on node-0 exited with code 3" in done.stderr


def test_interrupting_run_cancels_its_job(cluster):
    command = ["run", "--name=ctrl-c", "--devices=1", "--", "sh", "-c", "echo up; sleep 600"]
    with cluster.background(*command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGINT)
        process.wait(30)
    cluster.reach("ctrl-c", "cancelled")


def test_a_fault_moves_a_job_and_a_reset_returns_the_device(cluster):
    cluster.start("moved", "echo attempt $GANGLINE_ATTEMPT; sleep 600", "--devices=2")
    cluster.reach("moved", "running")
    assert cluster.json("fault", "node-0", "--device=1", "--code=xid-79")["state"] == "degraded"
    job = cluster.reach("moved", "running", attempts=2)
    assert [(each["cause"], each["nodes"]) for each in job["attempts"]] == [
        ("fault", ["node-0"]),
        (None, ["node-2"]),
    ]
    assert cluster.call("logs", "moved", "--attempt=0").stdout.splitlines() == [
        "attempt 0",
        "gangline: stopping: xid-79 on node-0 device 1",
    ]
    assert (
        "no such fault"
        in cluster.call("fault", "node-0", "--code=xid-79", "--clear", status=1).stderr
    )
    cluster.call("reset", "node-0", "--device=1")
    eventually(lambda: cluster.node("node-0")["free_devices"] == 2)


def test_a_release_dismisses_a_fault_and_stays_in_the_history(own_cluster):
    flags = ["node-0", "--device=0", "--once"]
    assert own_cluster.json("fault", *flags, "--code=mild", "--severity=1")["state"] == "ready"
    row = own_cluster.json("fault", *flags, "--code=grave", "--severity=3")
    assert [(each["level"], each["blocks"]) for each in row["faults"]] == [("SeparateNPU", True)]
    assert own_cluster.json("release", "node-0", "--device=0")["state"] == "ready"
    assert "device 0 was released by" in own_cluster.call("nodes", "node-0").stdout


def test_cordon_holds_work_back_and_its_reason_stays_text(cluster):
    cluster.call("cordon", "node-1", "--reason=\x1b[2Jcabling")
    assert "\\x1b[2Jcabling" in cluster.call("nodes").stdout
    assert cluster.start("held", "true", "--queue=pool-1", "--devices=1")["state"] == "pending"
    cluster.call("uncordon", "node-1")
    cluster.reach("held", "succeeded")


def test_a_large_gang_reads_its_members_from_the_gangs_topic(cluster, tmp_path):
    from tests.support.outsider import decode, heartbeat, read_all, send

    names = [f"wide-{n}" for n in range(17)]
    offer = {"devices": [{"index": 0}, {"index": 1}], "heartbeat_ms": 600_000, "pool": 1}
    for name in names:
        send(cluster.kafka(), "heartbeats", heartbeat(name, 1, offer), name)
    job = cluster.start(
        "wide", "cat $GANGLINE_GANG_FILE", "--queue=pool-1", "--replicas=18", "--devices=2"
    )
    placement = eventually(lambda: cluster.json("show", "wide")["placement"])
    rank = next(each["rank"] for each in placement if each["node"] == "node-1")
    members = json.loads(
        eventually(lambda: cluster.call("logs", "wide", f"--replica={rank}").stdout)
    )
    assert sorted(each["node"] for each in members) == sorted(["node-1", *names])
    chunks = [decode("gang-chunk", each.value()) for each in read_all(cluster.kafka(), "gangs")]
    assert job["id"] in [chunk["job"] for chunk in chunks]
    cluster.call("cancel", "wide")
    for name in names:
        send(cluster.kafka(), "heartbeats", heartbeat(name, 2, offer, leaving=True), name)
    cluster.reach("wide", "cancelled")


def test_a_request_sent_twice_makes_one_job(http):
    job = {"name": "once", "devices": 99, "command": ["true"]}
    answers = [http.post("/jobs", json=job, headers={"Idempotency-Key": "k1"}) for _ in range(2)]
    assert answers[0].json()[0]["id"] == answers[1].json()[0]["id"]
    assert [row["name"] for row in http.get("/jobs").json()].count("once") == 1


def test_a_name_that_several_active_jobs_share_is_not_cancelled_by_guess(http):
    http.post("/jobs", json=[{"name": "twin", "devices": 99, "command": ["true"]}] * 2)
    assert "give an id" in http.post("/jobs/twin/cancel").json()["problems"][0]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/jobs", b"{", 400, "not valid JSON"),
        ("POST", "/jobs", b"[" * 100_000, 400, "not valid JSON"),
        ("POST", "/jobs", b" " * (17 << 20), 413, "16 MiB"),
        ("POST", "/jobs", b'{"name": "a", "command": ["x"], "cpu": 1e300}', 422, "cpu: "),
        ("POST", "/jobs", b'{"name": "a", "command": ["x"], "queue": "pool-7"}', 422, "no queue"),
        ("GET", "/jobs/" + "9" * 5000, None, 404, "no job"),
        ("GET", "/jobs?limit=-1", None, 422, "limit: "),
        ("POST", "/nodes/absent/service", b'{"service": "open"}', 404, "no node"),
        ("POST", "/nodes/node-0/faults", b'{"device": 7, "code": "c"}', 404, "no device 7"),
        ("POST", "/nodes/node-0/faults", b'{"code": "c", "severity": 4}', 422, "severity: "),
        ("POST", "/nodes/node-0/release", b'{"device": 7}', 404, "no device 7"),
        ("GET", "/nodes/absent", None, 404, "no node"),
        ("POST", "/outage/confirm", None, 409, "no outage"),
        ("PUT", "/policy", b'{"queues": {"q": {"pool": 5}}}', 422, "no pool 5"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_with_its_cause(http, method, path, body, status, cause):
    answer = http.request(method, path, content=body)
    assert answer.status_code == status
    assert cause in answer.json()["problems"][0]


def test_a_second_up_is_refused_and_disturbs_nothing(cluster):
    before = cluster.json("status")["parts"]
    for flags in ([], ["--detach"]):
        assert "already up" in cluster.call("up", *flags, status=1).stderr
    assert cluster.json("status")["parts"] == before


def test_a_decommissioned_agent_exits_by_itself(cluster):
    with cluster.background("agent", "--name=extra", "--devices=0", "--pool=1") as agent:
        eventually(lambda: cluster.node("extra")["state"] == "ready")
        cluster.call("decommission", "extra")
        assert agent.wait(30) == 0


def test_queues_reasons_and_preemption(cluster, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(
        "min_run_time: 0\nqueues: {team: {guarantee: 2, max_priority: 5, queues: {a: }}}"
    )
    cluster.call("policy", "apply", policy)
    script = "trap 'cat $GANGLINE_STOP_FILE; exit' TERM; sleep 600 & wait"
    cluster.start("low", script, "--replicas=2", "--devices=2", "--time-limit=1h")
    started = cluster.reach("low", "running")["attempts"][0]["start"]
    cluster.start("next", "true", "--devices=0.5")
    answer = cluster.json("why", "next")
    assert (answer["nodes"]["short of devices"], answer["estimated_start"]) == (2, started + 3600)
    assert "by time limits" in cluster.call("why", "next").stdout

    (job := tmp_path / "job.yaml").write_text(
        "{name: ours, queue: a, devices: 2, command: sleep 600}"
    )
    assert [each["name"] for each in cluster.json("submit", "--dry-run", job)[0]["preempts"]] == [
        "low"
    ]
    assert cluster.json("show", "low")["state"] == "running"
    cluster.call("submit", job)
    cluster.reach("ours", "running")
    assert cluster.call("logs", "low").stdout.endswith("within the guarantee of queue team.a\n")
    team = next(row for row in cluster.json("queues") if row["name"] == "team")
    assert (team["used"]["devices"], team["guarantee"]) == (2, {"devices": 2})
    assert "2 devices" in cluster.call("queues").stdout
    assert (
        "at most 5"
        in cluster.call("run", "--queue=a", "--priority=6", "--", "true", status=1).stderr
    )
    policy.write_text("{}")
    cluster.call("policy", "apply", policy)


def test_a_retried_fault_gets_the_same_answer_and_a_key_is_bound_to_its_route(http):
    def send(key, kind):
        body = {"device": 0, "code": "retried", "kind": kind}
        return http.post(
            "/nodes/node-1/faults", json=body, headers={"Idempotency-Key": key}
        ).status_code

    assert [send("a", "occur"), send("b", "recover"), send("b", "recover"), send("a", "occur")] == [
        200
    ] * 4
    headers = {"Idempotency-Key": "shared"}
    http.post("/jobs", json={"name": "keyed", "devices": 99, "command": ["x"]}, headers=headers)
    http.post("/nodes/node-1/service", json={"service": "open"}, headers=headers)
    assert http.post("/jobs/keyed/cancel", headers=headers).json()["state"] == "cancelled"
