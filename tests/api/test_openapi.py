import json
from pathlib import Path

import jsonschema_rs
import pytest
import schemathesis
import yaml

from gangline.api.openapi.document import openapi_text
from gangline.api.routing import endpoints
from gangline.formats.jobs import job_document, parse_jobs
from gangline.formats.policy import policy_document
from gangline.model.policy import Policy
from tests.support.over_http import operations

ROOT = Path(__file__).parents[2]
TEXT = openapi_text()
DOCUMENT = json.loads(TEXT)
JOB = """
name: llama
framework: pytorch
time_limit: 12h
after: [{job: prepare, when: success}]
topology: {required: rack}
roles:
  master: {devices: 0.25, memory: 4Gi, command: [run], env: {A: b}, alternatives: [{cpu: 2}]}
  worker: {replicas: 4, image: torch, mounts: ["/data:/data:ro"], retry_on: 1-3}
"""


def fits(name, value):
    return jsonschema_rs.is_valid(DOCUMENT | {"$ref": f"#/components/schemas/{name}"}, value)


def test_the_committed_copy_is_current():
    """If this fails, run `make schemas`."""
    assert (ROOT / "schemas" / "openapi.json").read_text() == TEXT


def test_it_is_valid_openapi_with_one_id_for_each_operation():
    schemathesis.openapi.from_dict(json.loads(TEXT)).validate()
    ids = [operation["operationId"] for *_, operation in operations(DOCUMENT)]
    assert len(set(ids)) == len(ids)


def test_every_route_is_in_it_but_the_consoles_files():
    left_out = {each.path for each in endpoints() if not each.contract}
    assert left_out == {"/", "/console/{file:path}"}


def test_only_these_need_no_token():
    assert {path for _, path, each in operations(DOCUMENT) if not each["security"]} == {
        *("/healthz", "/readyz", "/openapi.json"),
        *("/v1/authority", "/v1/sessions"),
    }


def test_a_job_fits_as_it_is_written_and_as_it_is_shown():
    job = yaml.safe_load(JOB)
    assert fits("Job", job)
    assert fits("Job", job_document(parse_jobs([job], "job", "/work")[0]))
    assert fits("Policy", json.loads(json.dumps(policy_document(Policy()))))


@pytest.mark.parametrize(
    "wrong", [{"name": None}, {"replicsa": 2}, {"restart": "x"}, {"roles": {"a": {"held": True}}}]
)
def test_a_wrong_job_does_not(wrong):
    assert not fits("Job", yaml.safe_load(JOB) | wrong)


def test_every_key_of_a_document_has_a_type():
    """If this fails, name the key in api/openapi/documents.py."""
    for name in ("Job", "Policy", "Reservation"):
        assert ": {}" not in json.dumps(DOCUMENT["components"]["schemas"][name])
