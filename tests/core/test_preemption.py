from collections import Counter

import pytest

from tests.core.test_sharing import many, used
from tests.support.story import Story


def preempted(story):
    return [job.name for job in story.jobs() for each in job.attempts if each.cause == "preempted"]


def test_a_victim_gets_its_grace_is_told_why_and_is_requeued_for_free():
    story = Story("""
        nodes: [{name: n}]
        jobs:
          - {name: low, devices: 8, runs_for: 1h, stops_in: 20s, grace: 45s, checkpoint_interval: 0}
          - {name: urgent, at: 10m, devices: 8, priority: 1, runs_for: 5m}
          - {name: opportunist, at: 610s, devices: 1, runs_for: 1m}
    """)
    assert story.run("615s").job("urgent").reason == "waiting for 1 preempted job to stop"
    story.run()
    assert story.history("low") == [(0, 620, "preempted"), (920, 3920, "finished")]
    assert (story.starts()["urgent"], story.job("low").retries_used) == (620, 0)
    (stop,) = [stop for _, command in story.commands for stop in command.stop]
    assert (stop.grace_ms, stop.reason) == (
        45_000,
        "preempted by job 2 (urgent), which is of priority 1",
    )


@pytest.mark.parametrize("scale", [1, 5])
def test_nothing_is_evicted_when_that_would_not_be_enough(scale):
    story = Story(f"""
        nodes: [{{name: n, count: {4 * scale}}}]
        jobs:
          - {{name: fixed, replicas: {2 * scale}, devices: 8, preemptible: false}}
          - {{name: low, replicas: {2 * scale}, devices: 8}}
          - {{name: urgent, at: 10m, replicas: {3 * scale}, devices: 8, priority: 9}}
    """).run()
    assert (preempted(story), story.job("urgent").state) == ([], "pending")
    assert f"all that it may, there is room for {2 * scale}" in story.job("urgent").reason
    assert story.job("urgent").reason.endswith(f"({8 * scale} devices) short")


def test_nothing_is_evicted_when_the_devices_would_be_enough_but_not_on_one_node():
    story = Story(f"""
        nodes: [{{name: n, count: 2}}]
        jobs:
          - {{name: fixed, replicas: 2, devices: 1, max_per: {{host: 1}}, preemptible: false}}{many(2, "low", "at: 1s, devices: 7")}
          - {{name: urgent, at: 10m, devices: 8, priority: 9}}
    """).run()
    assert preempted(story) == []


def test_the_minimum_run_time_is_waited_out_with_no_other_input():
    story = Story("""
        nodes: [{name: n}]
        policy: {min_run_time: 10m}
        jobs: [{name: low, devices: 8}, {name: urgent, at: 1m, devices: 8, priority: 1}]
    """)
    assert "minimum run time" in story.run("5m").job("urgent").reason
    assert story.run().starts()["urgent"] == 600


@pytest.mark.parametrize(
    ("jobs", "victims"),
    [
        ("{name: old, devices: 8}, {name: new, at: 20m, devices: 8}", ["new"]),
        (
            "{name: saved, devices: 8, checkpoint_interval: 24m}, {name: new, at: 20m, devices: 8}",
            ["saved"],
        ),
        ("{name: old, devices: 8, priority: -1}, {name: new, at: 20m, devices: 8}", ["old"]),
        ("{name: big, at: 10m, devices: 8}, {name: small, devices: 1}", ["small"]),
        (
            "{name: old, devices: 4}, {name: x, at: 20m, devices: 4}, {name: y, at: 15m, devices: 8}",
            ["y"],
        ),
    ],
)
def test_the_least_work_is_destroyed(jobs, victims):
    story = Story(f"""
        nodes: [{{name: n, count: 2}}]
        jobs: [{jobs}, {{name: urgent, at: 25m, devices: 8, priority: 1}}]
    """).run("26m")
    assert preempted(story) == victims


def test_one_wide_victim_is_chosen_over_many_when_it_frees_all_that_is_needed():
    story = Story(f"""
        nodes: [{{name: n, count: 8}}]
        jobs:{many(4, "old", "devices: 8")}
          - {{name: wide, at: 10m, replicas: 4, devices: 8}}
          - {{name: urgent, at: 25m, replicas: 4, devices: 8, priority: 1}}
    """).run()
    assert preempted(story) == ["wide"]


def test_two_urgent_jobs_evict_two_victims_and_no_more():
    story = Story(f"""
        nodes: [{{name: n, count: 4}}]
        jobs:{many(4, "low", "devices: 8, stops_in: 20s")}{many(2, "urgent", "at: 5m, devices: 8, priority: 1")}
          - {{name: noise, at: 310s, devices: 1}}
    """).run()
    assert len(preempted(story)) == 2
    assert story.starts()["urgent0"] == story.starts()["urgent1"] == 320


def test_a_guarantee_is_reclaimed_from_a_borrower_of_any_priority_and_no_further():
    story = Story(f"""
        nodes: [{{name: n, count: 4}}]
        policy: {{queues: {{a: {{guarantee: 50%}}, b: {{guarantee: 50%}}}}}}
        jobs:{many(4, "a", "devices: 8, priority: 9")}{many(4, "b", "at: 10m, devices: 8")}
    """)
    assert used(story.run("5m")) == {"a": 32}
    assert (used(story.run()), len(preempted(story))) == ({"a": 16, "b": 16}, 2)
    assert "within the guarantee of queue b" in story.job(preempted(story)[0]).attempts[0].detail


def test_an_urgent_job_makes_room_under_its_own_queues_limit():
    story = Story(f"""
        nodes: [{{name: n, count: 4}}]
        policy: {{queues: {{q: {{limit: 16}}}}}}
        jobs:{many(2, "q", "devices: 8, stops_in: 5s")}{many(1, "default", "devices: 8")}
          - {{name: urgent, queue: q, at: 5m, replicas: 2, devices: 8, priority: 1}}
    """).run()
    assert (sorted(preempted(story)), story.starts()["urgent"]) == (["q0", "q1"], 305)


@pytest.mark.parametrize(
    "weights", [(1, 1), (0.000001, 0.000001), (1000000, 1000000), (0.000001, 1000000)]
)
@pytest.mark.parametrize("guarantee", ["0", "50%", "8"])
@pytest.mark.parametrize("priority", [0, 1])
def test_two_queues_that_want_the_same_node_settle(weights, guarantee, priority):
    queues = ", ".join(
        f"{name}: {{weight: {weight:f}, guarantee: {guarantee}}}"
        for name, weight in zip("ab", weights, strict=True)
    )
    story = Story(
        f"""
        nodes: [{{name: n}}]
        policy: {{queues: {{{queues}}}}}
        jobs: [{{name: a, queue: a, devices: 8}}, {{name: b, queue: b, at: 1s, devices: 8, priority: {priority}}}]
        until: 30d
    """.replace("}, {name: b", "},\n               {name: b")
    ).run()
    assert Counter(job.state for job in story.jobs())["running"] == 1
    assert len(preempted(story)) <= priority


def test_preemptions_and_faults_cost_no_retries_and_the_third_crash_fails_the_job():
    story = Story(f"""
        nodes: [{{name: n, count: 2}}]
        jobs:
          - {{name: a, replicas: 2, devices: 5, retries: 2}}
          - {{name: u1, at: 10m, devices: 8, priority: 1, runs_for: 1m}}
          - {{name: u2, at: 20m, devices: 8, priority: 1, runs_for: 1m}}
        events:{
        "".join(
            f'''
          - {{at: {30 + n}m, fault: {{node: n-0, device: {n}, code: xid-79}}}}
          - {{at: {40 + n}m, crash: {{job: a}}}}'''
            for n in range(3)
        )
    }
    """).run()
    assert story.causes("a") == ["preempted"] * 2 + ["fault"] * 3 + ["error"] * 3
    assert (story.job("a").state, story.job("a").retries_used) == ("failed", 2)
