import csv
import json
import statistics
from pathlib import Path

import pytest

from gangline.formats.scenario import shorthand_cluster
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.units import DAY, HOUR
from gangline.sim.failures import draw_faults
from gangline.sim.fill import fill
from gangline.sim.inputs import Sources, assemble
from gangline.sim.report import report_page
from tests.support.cluster import Cluster
from tests.support.journals import simulate
from tests.support.story import workload_of

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"


def test_a_fault_loses_the_work_since_the_checkpoint_and_the_restart():
    outcome = simulate(
        workload_of("""
            nodes: [{name: n, count: 2}]
            jobs:
              - {name: a, devices: 8, runs_for: 100s, checkpoint_interval: 30s, restart_cost: 5s}
            events: [{at: 50s, fault: {node: n-0, device: 0, code: xid-79}}]
        """)
    )
    (job,), summary = outcome.jobs, outcome.summary
    assert job.ended == 50 + 5 + 70
    assert (summary["allocation"], summary["goodput"], job.goodput) == (0.5, 0.8, 0.8)
    assert summary["restarts"] == {"fault": 1}


def test_waits_and_allocation_are_counted_to_the_end_that_was_asked_for():
    summary = simulate(
        workload_of("""
            nodes: [{name: n}]
            jobs:
              - {name: a, devices: 8, runs_for: 1m}
              - {name: b, devices: 4, queue: other}
              - {name: c, devices: 9}
            until: 2m
        """)
    ).summary
    assert (summary["allocation"], summary["goodput"]) == (0.75, 1.0)
    assert (summary["mean_wait_s"], summary["never_started"]) == (30, 1)
    assert (
        summary["by_queue"]["other"]["mean_wait_s"] == summary["by_size"]["2-7"]["p99_wait_s"] == 60
    )


def test_a_quiet_year_on_many_nodes_takes_no_steps():
    job = w.SimJob(w.gang_spec("a", 1000, 8), runs_for_ms=365 * DAY)
    assert simulate(w.Workload(shorthand_cluster("1000x8"), [job])).summary["steps"] <= 4


def tasks(count, seconds):
    return [w.Task(1000 * seconds, 1000, 1024)] * count


def application_on(cores, *applications, happenings=()):
    nodes = [w.SimNode("n", 0, "", 1000 * cores, 1 << 20)]
    return simulate(w.Workload(nodes, [], list(applications), list(happenings)))


def test_tasks_are_not_a_gang_and_reduces_wait_for_every_map():
    outcome = application_on(3, w.Application("mr", 0, [tasks(5, 10), tasks(1, 7)]))
    assert [job.attempts[0].start for job in outcome.jobs] == [0, 0, 0, 10, 10, 20, 30]
    assert (outcome.applications[0].end, outcome.summary["states"]) == (37, {"succeeded": 7})


def test_a_stream_replaces_its_tasks_until_its_time_is_over():
    outcome = application_on(3, w.Application("s", 0, [tasks(2, 10)], stream_for_ms=25_000))
    assert (outcome.applications[0].end, outcome.summary["states"]) == (
        25,
        {"cancelled": 2, "succeeded": 5},
    )


def test_losing_its_master_restarts_an_application():
    reboot = w.Outage(15_000, "n", 5000, reboot=True)
    outcome = application_on(
        3, w.Application("mr", 0, [tasks(2, 10), tasks(2, 10)]), happenings=[reboot]
    )
    assert (outcome.applications[0].restarts, outcome.applications[0].end, outcome.violations) == (
        1,
        40,
        [],
    )


def test_masters_cannot_crowd_out_their_own_tasks():
    outcome = application_on(2, *(w.Application(f"a{n}", 0, [tasks(2, 10)]) for n in range(5)))
    assert [each.end for each in outcome.applications] == [20, 40, 60, 80, 100]


def test_filling_offers_each_job_once_and_reports_how_full_the_cluster_ends_up():
    jobs = [w.SimJob(w.gang_spec(f"j{n}", 1, 3), runs_for_ms=1) for n in range(2)]
    summary = simulate(fill(w.Workload(shorthand_cluster("10x8"), jobs), 1.3, seed=1)).summary
    assert (summary["allocation"], summary["states"]) == (0.75, {"cancelled": 15, "running": 20})


def test_the_failure_model_has_its_rate_repair_time_and_repeats():
    workload = w.Workload(shorthand_cluster("400x8"), until_ms=1000 * DAY)

    def draw(seed, repeat):
        return draw_faults(workload, w.FailureModel(0.004, 2 * HOUR, repeat), seed)

    faults = draw(1, 0)
    assert len(faults) / 2 == pytest.approx(1600, rel=0.1)
    repairs = [
        end.at_ms - start.at_ms for start, end in zip(faults[::2], faults[1::2], strict=True)
    ]
    assert statistics.median(repairs) == pytest.approx(2 * HOUR, rel=0.15)
    assert len(draw(1, 0.5)) / 2 == pytest.approx(3200, rel=0.1)
    assert draw(1, 0) == faults != draw(2, 0)


def test_the_same_input_gives_the_same_bytes_under_any_hash_seed(tmp_path):
    def outputs(seed):
        out = tmp_path / seed
        flags = [
            "--failure-rate=6",
            "--repair=10m",
            "--seed=3",
            "--out",
            out,
            "--journal",
            out / "journal",
        ]
        said = Cluster(tmp_path, PYTHONHASHSEED=seed).call(
            "simulate", ROOT / "examples/fault.yaml", "--json", *flags
        )
        return {file.name: file.read_bytes() for file in out.iterdir()} | {"stdout": said.stdout}

    first = outputs("1")
    assert len(first) == 5
    assert first == outputs("2") == outputs("3")


def test_the_files_of_yarns_simulator_are_written(tmp_path):
    (story := tmp_path / "s.yaml").write_text("""
        nodes: [{name: n, cpu: 4, memory: 4Gi}]
        jobs:
          - {name: a, cpu: 4, memory: 1Gi, runs_for: 2s}
          - {name: b, at: 1s, cpu: 1, runs_for: 2s}
    """)
    Cluster(tmp_path).call("simulate", story, "--out", tmp_path)
    assert list(csv.reader((tmp_path / "jobruntime.csv").read_text().splitlines())) == [
        ["JobID", "real_start_time", "real_end_time", "simulate_start_time", "simulate_end_time"],
        ["a", "0", "2000", "0", "2000"],
        ["b", "1000", "3000", "2000", "4000"],
    ]
    track = json.loads((tmp_path / "realtimetrack.json").read_text())
    assert [each["cluster.allocated.vcores"] for each in track] == [4, 4, 1, 1, 0]
    assert track[0]["cluster.available.memory"] == 3072


def test_the_report_fetches_nothing_and_shows_users_text_as_text():
    outcome = simulate(
        workload_of("{nodes: [{name: n}], jobs: [{name: a, devices: 1, runs_for: 1m}]}")
    )
    outcome.label, outcome.notes = "<script>", ["<img src=x>"]
    page = report_page("<b>", [outcome, outcome])
    assert not any(markup in page for markup in ("<script", "<img", "<b>", "http"))
    assert page.count("<polyline") == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("events: [{at: 1m, cordon: {node: m}}]", "events[0].cordon.node: no node is named m"),
        ("events: [{at: 1m, fault: {node: n, device: 8, code: c}}]", "n has 8 devices"),
        ("events: [{at: 1m, falt: {}}]", "did you mean fault?"),
        ("events: [{at: 1m}]", "nothing happens then"),
        ("events: [{at: 1m, cancel: {job: x}}]", "no job is named x"),
        ("jobs: [{name: a, devices: -1}]", "jobs[0].devices: must be from 0"),
        ("jobs: [{name: a, runs_for: 10}]", "jobs[0].runs_for: 10 has no unit"),
        ("failures: {rate: often}", "failures.rate: 'often' is not a number"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_field(text, cause):
    with pytest.raises(Refused) as caught:
        workload_of("nodes: [{name: n}]\n" + text)
    assert len(caught.value.problems) == 1
    assert cause in caught.value.problems[0]


@pytest.mark.skipif(not DATA.is_dir(), reason="the public traces are not here")
@pytest.mark.parametrize(
    ("jobs", "cluster", "faults"),
    [
        ("helios-venus/venus_gpu_jobs.csv", "80x8", None),
        ("acme-kalos/kalos_completed_jobs.csv", "400x8", "infinitehbd-faults/fault_trace.json"),
        *(
            (f"openb/openb_pod_list_{mix}.csv", DATA / "openb/openb_node_list_gpu_node.csv", None)
            for mix in ("default", "gpuspec33", "multigpu50")
        ),
        ("sacct/gcm-states-and-steps.txt", "16x8", None),
        ("sacct/gcm-all-fields-bad-byte.txt", "16x8", None),
        ("yarn-sls/inputsls.json", DATA / "yarn-sls/nodes.json", None),
        *(
            (f"yarn-sls/{name}.json", None, None)
            for name in ("2jobs2min-rumen-jh", "syn", "syn_generic", "syn_stream")
        ),
    ],
    ids=lambda value: Path(str(value)).stem,
)
def test_a_public_trace_runs_with_no_violation(jobs, cluster, faults):
    outcome = simulate(
        assemble(Sources(None, cluster and str(cluster), DATA / jobs, faults and DATA / faults))
    )
    assert outcome.violations == []
    assert outcome.summary["allocation"] > 0
    assert all(each.end is not None for each in outcome.applications)
    if "multigpu50" not in jobs:  # its pods have no times, and ask for more than there is
        assert all("can never fit" in job.reason for job in outcome.jobs if job.state == "pending")
