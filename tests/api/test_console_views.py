"""What the console is told, from simulated journals."""

from itertools import groupby

import pytest

from gangline.api.console import chronicle as chronicles
from gangline.api.console.chronicle import Chronicle
from gangline.api.console.overview import overview
from gangline.api.console.series import series
from gangline.local.showcase import QUEUES, showcase
from gangline.wire.codec import encode
from gangline.wire.journal import fold
from tests.support.journals import records_of, simulate
from tests.support.story import Story, workload_of

# `a` loses the 30 s since its checkpoint at 60 s, and stands idle for 10 s while it stops.
ONE_FAULT = """
nodes: [{name: n, count: 2, devices: 8}]
jobs: [{name: a, at: 10s, devices: 8, runs_for: 200s, checkpoint_interval: 60s, stops_in: 10s}]
events: [{at: 100s, fault: {node: n-0, device: 3, code: xid-54}}]
"""


def index(chronicle, records):
    for _, step in groupby(enumerate(records), key=lambda each: each[1].step):
        unread = [(offset, record) for offset, record in step if offset > chronicle.cursor.offset]
        for offset, record in unread:
            fold(chronicle.state, chronicle.cursor, record, encode(record), offset)
        if unread:
            chronicle.note([record for _, record in unread])
    return chronicle


@pytest.fixture
def journal(tmp_path):
    outcome = simulate(workload_of(ONE_FAULT), tmp_path / "journal")
    return outcome, records_of(tmp_path / "journal")


def test_the_charts_agree_with_the_simulator(journal, tmp_path):
    outcome, records = journal
    chronicle = index(Chronicle(tmp_path / "index", 0), records)
    shown = series([chronicle], None, 250_000)
    assert shown["mean_goodput"] == pytest.approx(200 / 240, abs=1e-4)
    assert shown["mean_goodput"] == pytest.approx(outcome.summary["goodput"], abs=1e-4)
    assert shown["mean_allocation"] == pytest.approx(8 * 240 / (16 * 250), abs=1e-4)
    assert sum(shown["interruptions"]) == 1
    assert series([chronicle], 20_000, 95_000)["mean_goodput"] == 0


def test_an_error_exit_is_traced_to_the_fault_that_was_reported_after_it(journal, tmp_path):
    chronicle = index(Chronicle(tmp_path / "index", 0), journal[1])
    (found,) = chronicle.interruptions(2**50, "1", 10)
    assert (found["cause"], found["node"], found["attempt"]) == ("fault", "n-0", 0)
    assert (found["fault"]["code"], found["fault"]["device"]) == ("xid-54", 3)
    assert (found["time"], found["lost"]) == (100, 30)
    assert chronicle.interruptions(99_999, None, 10) == []


def test_an_index_that_is_cut_off_anywhere_goes_on_to_the_same_result(
    journal, tmp_path, monkeypatch
):
    monkeypatch.setattr(chronicles, "CHECKPOINT_EVERY_ITEMS", 12)
    records = journal[1]
    whole = series([index(Chronicle(tmp_path / "whole", 0), records)], None, 250_000)
    resumed_from = set()
    for cut in range(len(records)):
        index(Chronicle(tmp_path / str(cut), 0), records[:cut]).close()
        reopened = Chronicle(tmp_path / str(cut), 0)
        resumed_from.add(reopened.cursor.offset)
        assert series([index(reopened, records)], None, 250_000) == whole
    assert len(resumed_from) > 2


def test_the_map_has_a_letter_for_each_device_and_names_what_needs_a_person():
    story = Story("""
nodes: [{name: n, count: 5, devices: 2, labels: {rack: r1}}]
jobs:
  - {name: whole, devices: 1}
  - {name: part, devices: 0.5}
  - {name: huge, devices: 4}
events:
  - {at: 1m, cordon: {node: n-1}}
  - {at: 1m, fault: {node: n-2, device: 1, code: xid-54}}
  - {at: 1m, outage: {node: n-3}}
  - {at: 4m, fault: {node: n-4, device: 0, code: xid-48, heals: true}}
until: 245s
""").run()
    shown = overview([story.state])
    assert [letters for _, _, letters, _ in shown["racks"]["r1"]] == ["bs", "cc", "fx", "oo", "rf"]
    concerns = [(each["kind"], each.get("node") or each["name"]) for each in shown["concerns"]]
    assert concerns == [("lost", "n-3"), ("degraded", "n-2"), ("stuck", "huge")]


def test_the_demo_has_something_of_everything_in_its_first_minutes():
    workload = showcase()
    workload.policy = workload_of(f"policy: {{queues: {QUEUES}}}\nnodes: [{{name: n}}]").policy
    workload.until_ms = 180_000
    outcome = simulate(workload)
    assert outcome.summary["violations"] == 0
    assert outcome.summary["allocation"] > 0.6
    assert {"fault", "finished"} <= {one.cause for job in outcome.jobs for one in job.attempts}
    assert {"ready", "cordoned", "degraded", "lost"} <= {node.state for node in outcome.nodes}


def test_a_cluster_with_no_devices_has_a_past_too(tmp_path):
    story = "nodes: [{name: n, devices: 0}]\njobs: [{name: a, at: 5s, runs_for: 1m}]"
    simulate(workload_of(story), tmp_path / "journal")
    chronicle = index(Chronicle(tmp_path / "index", 0), records_of(tmp_path / "journal"))
    shown = series([chronicle], None, 100_000)
    assert shown["start"] <= 5 and shown["mean_allocation"] is None
