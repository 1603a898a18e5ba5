"""What the metrics, probes and logs say while parts of a real cluster are frozen."""

import contextlib
import json
import os
import shutil
import signal
import subprocess

import httpx
import pytest

from tests.support.cluster import Cluster, eventually
from tests.support.over_http import http_to, total

pytestmark = [pytest.mark.system, pytest.mark.kafka]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with Cluster(home, GANGLINE_LOG_FORMAT="json").up("--nodes=2", "--devices=1") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def http(cluster):
    with http_to(cluster) as client:
        yield client


@contextlib.contextmanager
def frozen(cluster, part):
    os.kill(pid := cluster.part(part)["pid"], signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_real_restart_is_timed(cluster, http):
    cluster.start("hit", "sleep 600", "--devices=1")
    (node,) = cluster.reach("hit", "running")["attempts"][0]["nodes"]
    cluster.call("fault", node, "--device=0", "--code=xid-79")
    cluster.reach("hit", "running", attempts=2)
    labels = {"cause": "fault", "until": "running"}
    assert total(http, "gangline_fault_to_restart_seconds_count", **labels) == 1
    assert total(http, "gangline_fault_to_restart_seconds_sum", **labels) > 0
    cluster.cancel("hit")


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_prometheus_finds_nothing_wrong_with_the_metrics(http):
    subprocess.run(["promtool", "check", "metrics"], input=http.get("/metrics").content, check=True)


def test_a_frozen_decider_lags_and_then_counts_as_gone(cluster, http):
    with frozen(cluster, "decider"):
        with pytest.raises(httpx.ReadTimeout):
            http.post("/v1/jobs", json={"name": "late", "command": ["true"]}, timeout=2)
        eventually(lambda: total(http, "gangline_lag_offsets", part="decider", topic="jobs") == 1)
        eventually(lambda: total(http, "gangline_processes", part="decider") == 0)
    eventually(lambda: total(http, "gangline_lag_offsets", part="decider") == 0)
    assert total(http, "gangline_processes", part="decider") == 1


def test_without_kafka_it_is_alive_and_gives_metrics_but_is_not_ready(cluster, http):
    with frozen(cluster, "broker"):
        assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert total(http, "gangline_kafka_up") == 0
        assert total(http, "gangline_nodes") == 2
    eventually(lambda: http.get("/readyz").is_success and total(http, "gangline_kafka_up") == 1)


def test_every_line_of_every_parts_log_is_json_with_no_secret(cluster, http):
    http.get("/v1/console/series").raise_for_status()  # starts the historian
    files = [each for each in (cluster.home / "logs").glob("*.log") if each.stem != "broker"]
    text = "".join(each.read_text() for each in files)
    entries = [json.loads(line) for line in text.splitlines()]
    assert {each["part"] for each in entries} >= {"api", "decider", "agent"}
    assert any(each.get("pool") == 0 for each in entries)
    for secret in [cluster.home / "token", *cluster.home.glob("*.secret")]:
        assert secret.read_text().strip() not in text
