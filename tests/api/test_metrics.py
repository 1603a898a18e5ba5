import asyncio
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from gangline.api.metrics.census import Census
from gangline.api.metrics.flow import Flow, FlowMetrics
from gangline.core.step import step
from gangline.model.requests import UpdateJob
from tests.support.story import Story

NODES = "nodes: [{name: n, count: 2, devices: 8}]\n"


class Watched(Story):
    """Kafka has each step's record 7 ms after the step began."""

    def __init__(self, scenario):
        super().__init__(NODES + scenario)
        self.registry = CollectorRegistry()
        self.flow = Flow(FlowMetrics(self.registry), 0)
        self.world.observers.append(lambda _, events, __: self.tell(events))

    def tell(self, events):
        pool = self.state.pool
        record = SimpleNamespace(time=pool.time, last=True, events=events)
        self.flow.observe(self.state, record, pool.time + 7)

    def count(self):
        asyncio.run(Census(self.registry).take([self.state], [self.flow], self.world.now))
        return self

    def value(self, name, **labels):
        return self.registry.get_sample_value(f"gangline_{name}", {"pool": "0"} | labels)


def test_a_restart_is_timed_from_the_fault_to_its_placing_and_to_its_running():
    story = Watched("""
jobs: [{name: a, devices: 8, runs_for: 10m, stops_in: 20s}]
events: [{at: 2m, fault: {node: n-0, device: 3, code: xid-79}}]
""").run()
    second = story.job("a").attempts[1]
    for until, time in {"placed": second.start, "running": second.running_at}.items():
        labels = {"cause": "fault", "until": until}
        assert story.value("fault_to_restart_seconds_count", **labels) == 1
        assert story.value("fault_to_restart_seconds_sum", **labels) == pytest.approx(time - 120)
    assert second.start >= 140
    assert story.value("attempts_ended_total", cause="fault") == 1
    assert story.value("jobs_ended_total", outcome="succeeded") == 1
    steps = story.value("step_seconds_count")
    assert story.value("step_seconds_sum") == pytest.approx(0.007 * steps) and steps > 3


def test_a_jobs_own_crash_is_no_fault_and_does_not_lengthen_a_later_one():
    story = Watched("""
jobs: [{name: a, replicas: 2, devices: 4, runs_for: 1h, retries: 1}]
events:
  - {at: 1m, crash: {job: a, replica: 0, exit_code: 1}}
  - {at: 30m, outage: {node: n-0}}
""").run()
    assert story.causes("a") == ["error", "node-lost", "finished"]
    assert story.value("fault_to_restart_seconds_count", cause="fault", until="placed") == 0
    assert story.value("fault_to_restart_seconds_count", cause="node-lost", until="placed") == 1
    assert story.value("fault_to_restart_seconds_sum", cause="node-lost", until="placed") < 60


def test_waiting_for_room_is_a_queue_wait_and_waiting_for_another_job_is_not():
    story = Watched("""
jobs:
  - {name: a, replicas: 2, devices: 8, runs_for: 10m}
  - {name: b, at: 1m, devices: 8, runs_for: 1m}
  - {name: c, at: 1m, devices: 8, runs_for: 1m, after: a}
""").run()
    assert story.value("queue_wait_seconds_count", queue="default") == 3
    waited = story.starts()["a"] + story.starts()["b"] - 60
    assert story.value("queue_wait_seconds_sum", queue="default") == pytest.approx(waited)


def test_nor_is_being_held():
    story = Watched("jobs: [{name: a, devices: 8, runs_for: 1m, held: true}]").run("1m")
    release = UpdateJob("key", "ann", story.job("a").id, held=False)
    story.tell(step(story.state, 600_000, [release]))
    assert story.value("queue_wait_seconds_count", queue="default") == 1
    assert story.value("queue_wait_seconds_sum", queue="default") == 0


def test_the_census_counts_nodes_devices_and_jobs():
    story = Watched("""
jobs: [{name: a, devices: 3, runs_for: 1h}, {name: b, at: 2m, replicas: 2, devices: 8}]
events: [{at: 1m, cordon: {node: n-1, reason: cabling}}]
""")
    story.run("5m").count()
    assert [story.value("nodes", state=each) for each in ("ready", "cordoned", "lost")] == [1, 1, 0]
    assert [story.value("devices", state=each) for each in ("busy", "free", "closed")] == [3, 5, 8]
    assert [story.value("jobs", state=each) for each in ("running", "pending")] == [1, 1]
    assert story.value("queue_devices", queue="default", kind="used") == 3
    assert story.value("queue_oldest_wait_seconds", queue="default") == story.world.now / 1000 - 120


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_the_alert_rules_pass_their_own_tests():
    folder = Path(__file__).parents[2] / "deploy" / "prometheus"
    subprocess.run(["promtool", "check", "rules", folder / "alerts.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", folder / "alerts_test.yml"], check=True)
