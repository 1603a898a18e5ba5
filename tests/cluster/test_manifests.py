import pytest
import yaml

from tests.support.manifests import ascend_job, role

pytestmark = pytest.mark.kafka


def test_a_manifest_goes_through_the_command_line_with_its_notes(cluster, tmp_path):
    roles = {"Worker": role(1, 2, hostIPC=True), "Master": role(1, 2)}
    (path := tmp_path / "acjob.yaml").write_text(yaml.safe_dump(ascend_job(roles)))
    assert "Worker.template.spec.hostIPC: is not honoured" in cluster.call("validate", path).stderr
    (trial,) = cluster.json("submit --dry-run", path)
    assert [each["role"] for each in trial["placement"]] == ["Master", "Worker"]

    policy = {"schedulingPolicy": {"queue": "pool-9"}}
    path.write_text(yaml.safe_dump(ascend_job(roles, runPolicy=policy)))
    assert "no queue is named pool-9" in cluster.call("submit", path, status=1).stderr
