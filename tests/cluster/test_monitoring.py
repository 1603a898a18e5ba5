import re
from pathlib import Path

import pytest
import yaml

from tests.support.cluster import eventually
from tests.support.outsider import send
from tests.support.over_http import families, http_to, samples, total

pytestmark = pytest.mark.kafka
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def http(shared_cluster):
    with http_to(shared_cluster) as client:
        yield client


def test_every_metric_and_label_that_an_alert_names_exists(http):
    found = samples(http)
    rules = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())
    for rule in [rule for group in rules["groups"] for rule in group["rules"]]:
        for name, matchers in re.findall(r"(gangline_\w+)(?:{(.*?)})?", rule["expr"]):
            series = [each.labels for each in found if each.name == name]
            assert series, name
            for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                # Only a queue with a guarantee has that series.
                wanted = set(values.split("|")) - {"guarantee"}
                assert wanted <= {each[label] for each in series}, (name, label)


def test_the_manual_lists_exactly_the_metrics(http):
    table = (
        (ROOT / "docs/monitoring.md").read_text().partition("## Metrics")[2].partition("## A")[0]
    )
    listed = {name.removesuffix("_total") for name in re.findall(r"^\| `(\w+)`", table, re.M)}
    http.get("/healthz")
    names = {each.name for each in families(http) if each.name.startswith("gangline_")}
    assert listed == {name.removeprefix("gangline_") for name in names}


def test_a_job_shows_in_the_counts_but_its_name_nowhere(cluster, http):
    names = ["gangline_queue_wait_seconds_count", "gangline_jobs_ended_total"]
    before = [total(http, name) for name in names]
    cluster.start("telltale", "true")
    cluster.reach("telltale", "succeeded")
    assert all(total(http, name) > was for name, was in zip(names, before, strict=True))
    assert total(http, "gangline_http_requests_total", method="POST", route="/v1/jobs") > 0
    assert total(http, "gangline_step_seconds_sum") > 0
    assert not re.search("telltale|node-0", http.get("/metrics").text)


def test_a_request_that_changes_nothing_leaves_no_lag(cluster, http):
    assert [total(http, "gangline_processes", part=p) for p in ("monitor", "decider")] == [1, 1]
    job, key = {"name": "twice", "command": ["true"], "held": True}, {"Idempotency-Key": "lag"}
    for _ in range(2):
        http.post("/v1/jobs", json=job, headers=key).raise_for_status()
    eventually(lambda: total(http, "gangline_lag_offsets", part="decider") == 0, 20)
    read = total(http, "gangline_read_offset", part="monitor")
    eventually(lambda: total(http, "gangline_read_offset", part="monitor") > read, 20)
    eventually(lambda: total(http, "gangline_lag_offsets", topic="faults") == 0, 20)


def test_a_dead_letter_shows(cluster, http):
    before = total(http, "gangline_dead_letters_end_offset")
    send(cluster.kafka(), "jobs", b"not Avro", "key", partition=0)
    eventually(lambda: total(http, "gangline_dead_letters_end_offset") > before, 20)


def test_probes_need_no_token_and_say_nothing_more(cluster):
    with http_to(cluster, "") as stranger:
        assert [stranger.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n"] * 2
        assert stranger.get("/metrics").status_code == 401
