from msgspec.structs import replace

from gangline.audit.recorded import Recorded
from gangline.audit.source import read_steps
from gangline.audit.what_if import on_cluster, under_policy
from gangline.formats.scenario import shorthand_cluster
from gangline.model import workload as w
from gangline.model.policy import Order, Policy
from gangline.sim.failures import draw_faults
from gangline.sim.stage import Costs
from gangline.sim.torture.workloads import random_workload
from tests.support.journals import simulate
from tests.support.story import workload_of


def record(workload, tmp_path):
    original = simulate(workload, tmp_path / "journal")
    return original, Recorded(read_steps(tmp_path / "journal"), 0, Costs())


def fates(outcome):
    return [
        (
            job.name,
            job.state,
            job.retries_used,
            [(a.start, a.end, a.cause, a.nodes) for a in job.attempts],
        )
        for job in outcome.jobs
    ]


def with_nothing_hidden(workload):
    """Without what a journal cannot show: see docs/audit.md."""
    seen, kept = set(), []
    for each in workload.happenings:
        if isinstance(each, w.Outage):
            if each.node in seen or 0 < each.lasts_ms < 10_000:
                continue
            seen.add(each.node)
        kept.append(each)
    jobs = [replace(job, spec=replace(job.spec, cut_off_ms=None)) for job in workload.jobs]
    return replace(workload, jobs=jobs, happenings=kept)


def test_the_unchanged_policy_reproduces_nearly_every_tangled_history(tmp_path):
    """The rest turn on the order of events within one instant, or on a crash that an outage hid."""
    exact = 0
    for seed in range(100):
        original, recorded = record(with_nothing_hidden(random_workload(seed)), tmp_path)
        assert fates(recorded.outcome) == fates(original)
        exact += fates(simulate(recorded.workload)) == fates(original)
    assert exact >= 97


def test_it_reproduces_each_kind_of_event_exactly(tmp_path):
    story = """
        nodes: [{name: n, count: 6}]
        jobs:
          - {name: a, replicas: 2, devices: 8, runs_for: 3h, stops_in: 20s, restart_cost: 1m}
          - {name: b, at: 1m, replicas: 2, devices: 8, runs_for: 2h, retries: 1}
          - {name: c, at: 2m, replicas: 4, devices: 8, runs_for: 1h, time_limit: 30m}
          - {name: d, at: 3m, devices: 8, stops_in: 5s}
          - {name: e, at: 4m, devices: 1, fails_to_start: true, retries: 2}
        events:
          - {at: 10m, fault: {node: n-0, device: 3, code: xid-79}}
          - {at: 20m, crash: {job: b, replica: 1, exit_code: 9}}
          - {at: 25m, cancel: {job: d}}
          - {at: 45m, outage: {node: n-1, lasts: 5m, reboot: true}}
          - {at: 60m, outage: {node: n-2, lasts: 2m}}
          - {at: 70m, drain: {node: n-3}}
          - {at: 80m, uncordon: {node: n-3}}
          - {at: 90m, resize: {node: n-4, devices: 6}}
          - {at: 100m, clear: {node: n-0, device: 3, code: xid-79}}
    """
    original, recorded = record(workload_of(story), tmp_path)
    assert len(original.summary["restarts"]) >= 4
    assert fates(simulate(recorded.workload)) == fates(original)


def test_work_done_while_cut_off_counts_and_late_stops_of_survivors_do_not(tmp_path):
    story = """
        nodes: [{name: n, count: 3}]
        jobs:
          - {name: alone, devices: 8, runs_for: 10m, checkpoint_interval: 0s}
          - {name: pair, replicas: 2, devices: 8, restart: replica, stops_in: 3s, time_limit: 9m}
        events:
          - {at: 1m, outage: {node: n-0, lasts: 2m}}
          - {at: 5m, fault: {node: n-1, device: 0, code: xid-79}}
    """
    original, recorded = record(workload_of(story), tmp_path)
    alone, pair = recorded.workload.jobs
    assert (alone.runs_for_ms, pair.stops_in_ms) == (600_000, 3000)
    assert fates(simulate(recorded.workload)) == fates(original)


def test_and_every_figure_of_one_with_drawn_faults(tmp_path):
    jobs = [
        w.SimJob(w.gang_spec(f"j{n}", 1 + n % 4, 8), 600_000 * n, 7_000_000 + n) for n in range(200)
    ]
    workload = w.Workload(shorthand_cluster("16x8"), jobs)
    workload.happenings = draw_faults(workload, w.FailureModel(1.0, 3_600_000, 0.2), 1)
    original, recorded = record(workload, tmp_path)
    assert original.summary["restarts"]["fault"] > 10
    again = simulate(recorded.workload)
    assert again.summary == original.summary
    assert recorded.outcome.summary | {"steps": again.summary["steps"]} == original.summary


STORY = """
    nodes: [{name: n, count: 2}]
    policy: {order: greedy}
    jobs:
      - {name: a, devices: 8, runs_for: 10m}
      - {name: b, at: 1s, replicas: 2, devices: 8, runs_for: 10m, retries: 1}
      - {name: c, at: 2s, devices: 8, runs_for: 5m}
    events: [{at: 11m, crash: {job: b}}]
"""


def starts(outcome):
    return [[attempt.start for attempt in job.attempts] for job in outcome.jobs]


def test_another_policy_changes_the_order(tmp_path):
    original, recorded = record(workload_of(STORY), tmp_path)
    assert starts(original) == [[0], [600, 665], [2]]
    assert starts(simulate(under_policy(recorded.workload, Policy(order=Order.STRICT)))) == [
        [0],
        [600, 665],
        [1265],
    ]


def test_on_a_larger_cluster_a_job_still_crashes_after_as_much_running(tmp_path):
    _, recorded = record(workload_of(STORY), tmp_path)
    assert starts(simulate(on_cluster(recorded.workload, shorthand_cluster("4x8")))) == [
        [0],
        [1, 66],
        [2],
    ]
