import json

import pytest

from tests.support.hippo import application, request, resources

pytestmark = pytest.mark.kafka


def test_hippo_requests_run_in_both_pools_and_come_back_in_the_reports(cluster, tmp_path):
    document = application(
        request("worker", resources((4, "hippo-lock"), cpu=10), count=3, groupId="g"),
        request("ps", resources(mem=16), queue="pool-1"),
    )
    (path := tmp_path / "app.json").write_text(json.dumps(document))
    assert cluster.call("validate", path).stdout == "app.worker: valid\napp.ps: valid\n"
    assert "command: is needed to submit it" in cluster.call("submit", path, status=1).stderr

    path.write_text(json.dumps(document | {"command": ["sleep", "300"]}))
    assert "app.worker: groupId: is only reported" in cluster.call("submit", path).stderr
    cluster.reach("app.worker", "running")
    cluster.reach("app.ps", "running")

    def ours(name, key, *columns):
        rows = cluster.json(f"report {name}")
        return [tuple(row[each] for each in columns) for row in rows if row[key] == "app"]

    assert sorted(ours("requests", "req_applicationid", "req_tag", "req_groupid", "req_gap")) == [
        ("ps", "", 0),
        ("worker", "g", 1),
    ]
    slots = ours("summary", "slot_applicationid", "slot_resourcetag", "slot_cpu", "slot_mem")
    assert slots == [("worker", 10, 0), ("ps", 0, 16), ("worker", 10, 0)]
    pools = {
        row["slave_slaveid"]: row["slave_resourcegroup"] for row in cluster.json("report nodes")
    }
    assert (pools["node-0"], pools["node-1"]) == ("pool-0", "pool-1")
