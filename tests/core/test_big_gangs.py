import pytest

from tests.core.test_sharing import many
from tests.support.story import Story


def stream(nodes, devices, limit=""):
    """Ten-minute jobs, staggered, that arrive faster than the nodes can run them."""
    count = nodes * 8 // devices
    return "".join(
        f"\n          - {{name: s{n}, at: {n * 500 // count}s, devices: {devices}, runs_for: 10m{limit}}}"
        for n in range(8 * count)
    )


@pytest.mark.parametrize("limit", ["", ", time_limit: 11m"])
@pytest.mark.parametrize(("nodes", "big", "devices"), [(4, 4, 8), (4, 4, 2), (8, 3, 4), (16, 4, 8)])
def test_a_large_job_among_small_ones_starts_within_a_bound(nodes, big, devices, limit):
    story = Story(f"""
        nodes: [{{name: n, count: {nodes}}}]
        jobs:{stream(nodes, devices, limit)}
          - {{name: big, at: 15m, replicas: {big}, devices: 8, runs_for: 10m}}
    """).run()
    assert story.starts()["big"] <= 15 * 60 + 20 * 60
    assert {job.state for job in story.jobs()} == {"succeeded"}
    assert {len(job.attempts) for job in story.jobs()} == {1}


HELD = """
        nodes: [{name: n, count: 2, cpu: 96}]
        jobs:
          - {name: blocker, devices: 8, runs_for: 1h, time_limit: 61m}
          - {name: big, at: 1m, replicas: 2, devices: 8, cpu: 64, runs_for: 1h}
"""


def test_only_jobs_that_cannot_delay_the_gang_use_what_is_held():
    story = Story(f"""{HELD}
          - {{name: unlimited, at: 2m, devices: 1, runs_for: 1m}}
          - {{name: long, at: 2m, devices: 1, runs_for: 1m, time_limit: 1h}}
          - {{name: short, at: 3m, devices: 1, runs_for: 50m, time_limit: 58m}}
          - {{name: beside, at: 3m, cpu: 32}}
    """)
    assert "held for a job that is ahead" in story.run("10m").job("long").reason
    assert story.run().starts() == {
        "blocker": 0,
        "short": 180,
        "beside": 180,
        "big": 3600,
        "unlimited": 7200,
        "long": 7200,
    }


def test_a_hold_lapses_behind_a_job_that_seems_never_to_end():
    story = Story("""
        nodes: [{name: n, count: 2}]
        jobs:
          - {name: notebook, devices: 1}
          - {name: big, at: 1m, replicas: 2, devices: 8}
          - {name: small, at: 2m, devices: 8, runs_for: 1m}
    """).run()
    assert story.starts()["small"] == pytest.approx(86_400, abs=1)


def test_a_gang_that_cannot_run_on_the_nodes_in_service_holds_nothing():
    story = Story("""
        nodes: [{name: n, count: 2}]
        jobs: [{name: big, replicas: 2, devices: 8}, {name: small, devices: 8}]
        events: [{at: 0s, cordon: {node: n-0}}]
    """).run()
    assert story.starts() == {"small": 0}
    assert "until nodes or devices return to service" in story.job("big").reason


def test_a_job_behind_hundreds_of_shapes_that_can_never_fit_still_starts():
    hopeless = "".join(
        f"\n          - {{name: h{n}, devices: 1, cpu: {n + 1}, model: none}}" for n in range(300)
    )
    story = Story(f"""
        nodes: [{{name: n}}]
        jobs:
          - {{name: first, devices: 8, runs_for: 10m}}{hopeless}
          - {{name: last, devices: 8}}
    """).run()
    assert 600 <= story.starts()["last"] <= 660


def test_why_counts_the_nodes_ruled_out_by_each_cause():
    story = Story("""
        nodes:
          - {name: busy, count: 3, model: h100}
          - {name: lean, model: h100, cpu: 2}
          - {name: old, count: 2, model: v100}
          - {name: shut, model: h100}
        jobs:
          - {name: a, replicas: 3, devices: 8, cpu: 4, model: h100, time_limit: 1h}
          - {name: b, devices: 8, cpu: 4, model: h100}
          - {name: never, devices: 8, model: b200}
        events: [{at: 0s, cordon: {node: shut}}]
    """).run("1m")
    answer = story.why("b")
    assert answer.nodes == {
        "short of devices": 3,
        "of another device model": 2,
        "short of CPU": 1,
        "cordoned or drained": 1,
    }
    assert (answer.estimated_start, answer.estimate_basis, answer.never) == (
        3600,
        "time limits",
        False,
    )
    assert (story.why("never").never, story.why("never").estimated_start) == (True, None)


def test_the_estimate_counts_the_jobs_ahead():
    story = Story(f"""
        nodes: [{{name: n, count: 2}}]
        jobs:{many(7, "q", "devices: 8, time_limit: 1h")}
    """).run("1m")
    estimate = story.why("q6")
    assert (estimate.jobs_ahead, estimate.estimated_start) == (4, story.run().starts()["q6"])


def test_without_limits_the_estimate_goes_by_recent_run_times():
    story = Story(f"""
        nodes: [{{name: n}}]
        jobs:{many(4, "q", "devices: 8, runs_for: 10m")}
    """)
    assert story.run("1m").why("q3").estimated_start is None
    estimate = story.run("11m").why("q3")
    assert (estimate.estimated_start, estimate.estimate_basis) == (1800, "recent run times")


def test_among_very_many_kinds_of_waiting_job_a_new_one_starts_at_once_but_passes_no_hold():
    others = "".join(
        f"\n          - {{name: w{n}, at: 2s, replicas: 2, devices: 8, cpu: {n + 1}}}"
        for n in range(80)
    )
    story = Story(f"""
        nodes: [{{name: n, count: 2, cpu: 96}}]
        jobs:
          - {{name: first, devices: 8, runs_for: 10m}}
          - {{name: big, at: 1s, replicas: 2, devices: 8}}{others}
          - {{name: passes, at: 5s, cpu: 1}}
          - {{name: waits, at: 6s, devices: 1}}
    """).run()
    assert story.starts() == {"first": 0, "passes": 5, "big": 600}
