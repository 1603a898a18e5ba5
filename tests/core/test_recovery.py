"""A struck job takes the cheapest way back, and the pool learns which nodes to trust."""

import pytest

from tests.support.story import Story

DOWN = "code: down"


@pytest.mark.parametrize("restart", ["gang", "replica"])
def test_only_the_faulty_node_is_replaced_and_ranks_stay_where_they_were(restart):
    story = Story(f"""
        nodes: [{{name: n, count: 8}}]
        jobs:
          - {{name: early, replicas: 4, devices: 8, runs_for: 10s}}
          - {{name: j, replicas: 4, devices: 8, restart: {restart}}}
        events: [{{at: 1m, fault: {{node: n-5, {DOWN}}}}}]
    """)
    assert story.run("30s").nodes_of("j") == ["n-4", "n-5", "n-6", "n-7"]
    assert story.run("2m").nodes_of("j") == ["n-4", "n-0", "n-6", "n-7"]


def test_an_elastic_job_shrinks_and_grows_back():
    story = Story(f"""
        nodes: [{{name: n, count: 4}}]
        jobs: [{{name: j, replicas: 4, min_replicas: 2, devices: 8}}]
        events:
          - {{at: 1m, fault: {{node: n-1, {DOWN}}}}}
          - {{at: 2m, clear: {{node: n-1, {DOWN}}}}}
    """)
    assert len(story.run("10m").nodes_of("j")) == 3
    assert len(story.run("1h").nodes_of("j")) == 4
    assert (story.history("j")[2][0], story.job("j").retries_used) == (660, 0)


@pytest.mark.parametrize(("restart", "size"), [("gang", 2), ("replica", 1)])
def test_a_job_that_began_small_grows_unless_its_replicas_must_be_left_running(restart, size):
    story = Story(f"""
        nodes: [{{name: n, count: 2}}]
        jobs:
          - {{name: other, devices: 8, runs_for: 1m}}
          - {{name: j, replicas: 2, min_replicas: 1, devices: 8, at: 1s, restart: {restart}}}
    """)
    assert len(story.run("1h").nodes_of("j")) == size


def test_a_recovering_job_keeps_its_place_ahead_of_the_queue():
    story = Story(f"""
        nodes: [{{name: n, count: 3}}]
        jobs:
          - {{name: other, devices: 8, runs_for: 5m}}
          - {{name: j, replicas: 2, devices: 8, runs_for: 1h}}
          - {{name: eager, devices: 8, at: 1s, runs_for: 1d}}
        events: [{{at: 1m, fault: {{node: n-2, {DOWN}}}}}]
    """).run()
    assert story.history("j")[1][0] == 300
    assert story.starts()["eager"] == story.job("j").ended


def warned(strategy, nodes):
    return Story(f"""
        nodes: [{{name: n, count: {nodes}}}]
        policy: {{faults: {{devices: {{warm: SubHealthFault}}}}}}
        jobs:
          - {{name: j, replicas: 2, devices: 8, runs_for: 1h, checkpoint_interval: 30m,
             subHealthyStrategy: {strategy}}}
        events: [{{at: 20m, fault: {{node: n-0, device: 0, code: warm}}}}]
    """).run("1d")


@pytest.mark.parametrize(
    ("strategy", "nodes", "ended"),
    [
        ("ignore", ["n-0", "n-1"], 3600),
        ("graceExit", ["n-2", "n-1"], 3600),
        ("hotSwitch", ["n-2", "n-1"], 3600),
        ("forceExit", ["n-2", "n-1"], 4800),
    ],
)
def test_a_warned_job_moves_and_loses_nothing_if_it_may_checkpoint(strategy, nodes, ended):
    story = warned(strategy, 3)
    assert (story.nodes_of("j"), story.job("j").ended) == (nodes, ended)


def test_a_hot_switch_stops_nothing_until_there_is_a_replacement():
    assert warned("hotSwitch", 2).causes("j") == ["finished"]


def test_a_spare_is_lent_to_small_preemptible_work_and_taken_back_at_once():
    story = Story(f"""
        nodes: [{{name: n, count: 3}}]
        jobs:
          - {{name: j, replicas: 2, devices: 8, spares: 1}}
          - {{name: firm, devices: 8, at: 10s, preemptible: false}}
          - {{name: guest, devices: 8, at: 20s, stops_in: 5s}}
        events: [{{at: 1m, fault: {{node: n-0, {DOWN}}}}}]
    """)
    why = story.run("15s").why("firm")
    assert ("kept as a spare" in why.reason, why.estimated_start) == (True, None)
    assert story.run("1h").starts() == {"j": 0, "guest": 20}
    assert (story.history("j")[1][0], story.causes("guest")) == (65, ["preempted"])


def test_a_spare_lies_in_the_domain_that_the_job_needs():
    story = Story("""
        nodes: [{name: a, count: 2, labels: {rack: a}}, {name: b, count: 4, labels: {rack: b}}]
        jobs: [{name: j, replicas: 3, devices: 8, spares: 1, topology: {required: rack}}]
    """).run("1m")
    assert story.record("j").spares == ["b-3"]


@pytest.mark.parametrize(
    ("at", "job", "nodes"),
    [
        ("1d", "replicas: 2", ["n-1", "n-2"]),
        ("1d", "replicas: 1", ["n-0"]),
        ("1d", "replicas: 2, time_limit: 30m", ["n-0", "n-1"]),
    ],
)
def test_a_node_that_failed_lately_gets_small_or_short_jobs(at, job, nodes):
    story = Story(f"""
        nodes: [{{name: n, count: 3}}]
        jobs: [{{name: j, devices: 8, at: {at}, runs_for: 1m, {job}}}]
        events:
          - {{at: 1m, fault: {{node: n-0, {DOWN}}}}}
          - {{at: 1h, clear: {{node: n-0, {DOWN}}}}}
    """).run()
    assert sorted(story.nodes_of("j")) == nodes


def test_risk_fades_within_about_a_month():
    story = Story(f"""
        nodes: [{{name: n}}]
        jobs: [{{name: a, at: 1d, runs_for: 1s}}, {{name: b, at: 40d, runs_for: 1s}}]
        events: [{{at: 0, fault: {{node: n, {DOWN}}}}}, {{at: 1s, clear: {{node: n, {DOWN}}}}}]
    """)
    assert story.run("2d").node("n").risk > 0.2
    assert story.run().node("n").risk < 0.03


def test_a_node_on_which_everything_fails_is_isolated():
    jobs = ", ".join(
        f"{{name: j{n}, devices: 8, at: {n}h, runs_for: 10m, retries: 3}}" for n in range(1, 6)
    )
    story = Story(f"""
        nodes: [{{name: n, count: 2}}]
        jobs: [{jobs}]
        events: [{{at: 1s, fault: {{node: n-0, {DOWN}, silent: true}}}}]
    """).run()
    assert {job.state for job in story.jobs()} == {"succeeded"}
    assert story.causes("j5") == ["finished"]
    assert story.node("n-1").state == "ready"
    assert all(job.retries_used == 0 for job in story.jobs()[1:])


def test_a_job_that_fails_everywhere_takes_no_node_with_it():
    jobs = ", ".join(
        f"{{name: j{n}, devices: 8, at: {n}h, fails_to_start: true, retries: 3}}" for n in range(6)
    )
    story = Story(f"nodes: [{{name: n, count: 2}}]\njobs: [{jobs}]").run()
    assert {(job.state, job.retries_used) for job in story.jobs()} == {("failed", 3)}
    assert [story.node(name).state for name in ("n-0", "n-1")] == ["ready", "ready"]
