"""Schemathesis against a cluster with no agent: its nodes are simulated, so no job ever runs.

For a long run: FUZZ_EXAMPLES=300 FUZZ_SEED=2 pytest -m system tests/system/test_fuzzing.py
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, eventually
from tests.support.over_http import http_to, operations, strict

pytestmark = [pytest.mark.system, pytest.mark.kafka, pytest.mark.timeout(3600)]

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
SCENARIO = """
nodes: [{name: n, count: 6, devices: 8, cpu: 64, memory: 512Gi, labels: {rack: r1}}]
jobs:
  - {name: long, replicas: 2, devices: 4, runs_for: 10h}
  - {name: short, devices: 1, runs_for: 1s}
  - {name: huge, replicas: 50, devices: 8, runs_for: 1h}
"""
NODES = ["sim-n-0", "sim-n-1", "sim-n-5"]
JOBS = ["long", "short", "huge", "many", "1", "2", "5", "9", "30"]
POLICY = {"queues": {"lab": {"guarantee": 16, "reservations": True}}}
# For a second pass, whose requests get past the first checks.
LIKELY = {
    "job": JOBS,
    "jobs": [JOBS[:2], JOBS[2:]],
    "node": NODES,
    "nodes": [NODES, "sim-n-[2-3]"],
    "report": ["nodes", "requests", "slots", "summary"],
    "reservation": ["booked", "long", "short"],
    "name": JOBS[:4],
    "queue": ["default", "lab"],
    "command": [["true"]],
    "code": ["xid-79", "xid-13", "odd"],
    "device": [0, 7],
    "devices": [1, 8, 0.5],
    "replicas": [1, 3],
    "at": [0, 2e9],
}


def steered(name, schema):
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = steered(None, schema[key])
    for key, each in schema.get("properties", {}).items():
        schema["properties"][key] = steered(key, each)
    likely = LIKELY.get(name) or schema.get("examples")
    return {"enum": likely} if likely else schema


def steer(document):
    """Requests only: answers are judged by the schemas as they were."""
    schemas = document["components"]["schemas"]
    needed = {"Job": ["command"], "Reservation": ["devices", "for", "queue"]}
    for name in ("Job", "Policy", "Reservation", "ReservationChange"):
        copy = steered(None, json.loads(json.dumps(schemas[name])))
        required = [*copy.get("required", []), *needed.get(name, [])]
        schemas[f"Likely{name}"] = copy | {"required": required, "maxProperties": len(required) + 3}
    for *_, operation in operations(document):
        for each in operation["parameters"]:
            each["schema"] = steered(each["name"], each["schema"])
        for each in operation.get("requestBody", {}).get("content", {}).values():
            # Any object at all may be a foreign job or a fault table, and hardly one is.
            text = json.dumps(each["schema"].get("anyOf", [each["schema"]])[0])
            for name in ("Job", "Policy", "Reservation"):
                text = text.replace(f"schemas/{name}", f"schemas/Likely{name}")
            each["schema"] = steered(None, json.loads(text))
    return document


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("fuzzing")
    (scenario := tmp_path / "scenario.yaml").write_text(SCENARIO)
    with (
        Cluster(tmp_path / "home").up("--nodes=0") as cluster,
        cluster.background("simulate", "--live", scenario, **QUIET),
        http_to(cluster) as http,
    ):
        assert not [each for each in cluster.json("status")["parts"] if "node" in each["name"]]
        eventually(lambda: http.get("/v1/jobs/long").json().get("state") == "running")
        assert {each["name"][:6] for each in cluster.json("nodes")} == {"sim-n-"}
        http.put("/v1/policy", json=POLICY).raise_for_status()
        many = {"name": "many", "command": ["true"], "array": "0-3", "devices": 8}
        booked = {"name": "booked", "queue": "lab", "devices": 8, "for": "1h"}
        http.post("/v1/jobs", json=many).raise_for_status()
        http.post("/v1/reservations", json=booked).raise_for_status()
        yield cluster


@pytest.mark.parametrize(
    ("role", "likely"), [(None, False), ("user", True), ("admin", False), ("admin", True)]
)
def test_no_server_error_and_no_answer_off_the_document(cluster, tmp_path, role, likely):
    with http_to(cluster) as http:
        document = strict(http.get("/openapi.json").json())
        # The owner's name, so that a user may change the scenario's jobs.
        token = role and http.post("/v1/tokens", json={"role": role}).json()["token"]
    (tmp_path / "openapi.json").write_text(json.dumps(steer(document) if likely else document))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"),
        *("--url", cluster.json("status")["api"], "--checks", CHECKS),
        *("--seed", os.environ.get("FUZZ_SEED", "1"), "--suppress-health-check", "all"),
        *("--phases", os.environ.get("FUZZ_PHASES", "fuzzing"), "--no-shrink"),
        *("--max-examples", os.environ.get("FUZZ_EXAMPLES", "5") if role else "2"),
        *("--mode", "positive" if likely else "all", "--warnings", "off"),
        *(["--header", f"Authorization: Bearer {token}"] if token else []),
    ]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
    with http_to(cluster) as http:
        metrics = http.get("/metrics").text
    print(*(line for line in metrics.splitlines() if "http_requests_total{" in line), sep="\n")
    assert "gangline_http_crashes_total 0.0" in metrics
