import pytest

from gangline.model.jobs import JobSpec, Role
from gangline.model.nodes import ReplicaState, ReplicaStatus
from gangline.model.programs import Program
from tests.support.rig import Rig, exited, running, spec
from tests.support.story import Story

NODES = "nodes: [{name: n, count: 2, devices: 8}]\n"


def story(job, events="", more=""):
    return Story(f"{NODES}jobs: [{{name: a, devices: 8, {job}}}, {more}]\nevents: [{events}]").run()


def warnings(story):
    return [(time, stop.warn_ms) for time, command in story.commands for stop in command.stop]


def test_a_job_that_leaves_cleanly_when_warned_of_its_time_limit_goes_on_at_no_cost():
    told = story("runs_for: 25m, time_limit: 12m, warning: 2m, stops_in: 1m")
    assert told.history("a") == [
        (0, 660, "time-limit"),
        (660, 1320, "time-limit"),
        (1320, 1620, "finished"),
    ]
    assert warnings(told) == [(600, 120_000), (1260, 120_000)]
    assert (told.job("a").state, told.job("a").retries_used) == ("succeeded", 0)


@pytest.mark.parametrize(
    ("mode", "state"), [("auto", "failed"), ("fail", "failed"), ("requeue", "succeeded")]
)
def test_without_a_warning_only_requeue_outlives_the_limit(mode, state):
    told = story(f"runs_for: 15m, time_limit: 10m, checkpoint_interval: 0s, on_time_limit: {mode}")
    assert (told.job("a").state, told.job("a").retries_used, told.history("a")[0]) == (
        state,
        0,
        (0, 600, "time-limit"),
    )


def test_a_job_that_asks_to_fail_is_warned_and_fails():
    told = story("runs_for: 25m, time_limit: 12m, warning: 2m, on_time_limit: fail")
    assert (told.job("a").state, warnings(told)) == ("failed", [(600, 120_000)])


def test_a_job_that_dies_of_its_warning_fails():
    rig = Rig(1)
    rig.step(rig.submit(spec(time_limit_ms=60_000, warning_ms=10_000)))
    rig.step(rig.says("n0", running("1.0.0")))
    rig.step(at=50)
    rig.step(rig.says("n0", exited("1.0.0", 138)))
    assert (rig.job("1").state, rig.job("1").reason) == (
        "failed",
        "reached its time limit of 1m, and did not exit cleanly when it was warned",
    )


@pytest.mark.parametrize(
    ("events", "more", "cause"),
    [
        ("{at: 5m, drain: {node: n-0}}", "", "drained"),
        ("{at: 5m, requeue: {job: a}}", "", "requeued"),
        ("", "{name: b, at: 5m, priority: 1, replicas: 2, devices: 8, runs_for: 1m}", "preempted"),
    ],
)
def test_a_clean_exit_after_any_warning_is_no_success(events, more, cause):
    told = story("runs_for: 10m, warning: 90s, stops_in: 60s", events, more)
    assert (told.causes("a"), warnings(told)) == ([cause, "finished"], [(300, 90_000)])


def test_cancelling_cuts_a_warning_short():
    told = story(
        "runs_for: 10m, warning: 5m, stops_in: 4m",
        "{at: 1m, requeue: {job: a}}, {at: 2m, cancel: {job: a}}",
    )
    assert warnings(told) == [(60, 300_000), (120, 0)]


@pytest.mark.parametrize(("code", "state"), [(137, "succeeded"), (1, "failed")])
def test_only_listed_exit_codes_are_retried(code, state):
    told = story(
        "runs_for: 10m, retries: 3, retry_on: [128-255]",
        f"{{at: 1m, crash: {{job: a, exit_code: {code}}}}}",
    )
    assert told.job("a").state == state


def test_a_cap_on_restarts_counts_those_for_hardware():
    outages = "{at: 1m, outage: {node: n-0, lasts: 1s, reboot: true}}, {at: 3m, outage: {node: n-0, lasts: 1s, reboot: true}}"
    told = story("runs_for: 10m, replicas: 2, max_restarts: 1", outages)
    assert (told.job("a").state, told.causes("a")) == ("failed", ["node-lost"] * 2)
    assert told.job("a").reason.endswith("it may restart only 1 time")


def test_a_deadline_counts_from_the_first_start_and_ends_a_job_that_waits():
    told = story("at: 1m, runs_for: 1h, replicas: 2, deadline: 10m", "{at: 2m, drain: {node: n-0}}")
    assert (told.job("a").ended, told.job("a").reason) == (660, "reached its deadline of 10m")


@pytest.mark.parametrize("restart", ["gang", "replica"])
def test_a_service_that_exits_with_0_starts_again(restart):
    told = story(
        f"runs_for: 1h, replicas: 2, keep_running: true, retries: 1, restart: {restart}",
        "{at: 1m, crash: {job: a, exit_code: 0}}, {at: 9m, cancel: {job: a}}",
    )
    assert told.causes("a") == ["error", "cancelled"]


def two_roles(**more):
    roles = [
        Role("master", Program(["m"]), devices=8),
        Role("worker", Program(["w"]), 3, devices=8),
    ]
    return JobSpec("a", roles, **more)


def test_a_job_succeeds_with_its_named_role_whatever_the_rest_then_do():
    rig = Rig(4)
    rig.step(rig.submit(two_roles(succeeds_with="master")))
    commands = rig.step(rig.says("n0", exited("1.0.0", 0)), rig.says("n1", exited("1.0.1", 1)))
    assert [name for name, command in commands.items() if command.stop] == ["n2", "n3"]
    rig.step(rig.says("n2", exited("1.0.2", 143)), rig.says("n3", exited("1.0.3", 143)))
    assert (rig.job("1").state, rig.job("1").attempts[0].cause) == ("succeeded", "finished")


def test_only_the_last_role_shrinks_to_the_minimum():
    rig = Rig(3)
    (start,) = rig.step(rig.submit(two_roles(min_replicas=2)))["n0"].start
    assert [(role.name, role.replicas) for role in start.rendezvous.roles] == [
        ("master", 1),
        ("worker", 2),
    ]


def test_the_first_to_fail_is_named_though_its_report_comes_last():
    rig = Rig(3)
    rig.step(rig.submit(spec(replicas=3)))
    for node, rank, code, at in [("n0", 0, 1, 1200), ("n2", 2, 139, 1100), ("n1", 1, 143, 0)]:
        rig.step(
            rig.says(node, ReplicaStatus(f"1.0.{rank}", ReplicaState.EXITED, [], code, ended_at=at))
        )
    rig.step(at=10)
    assert rig.job("1").reason == "replica 2 on n2 exited with code 139"


@pytest.mark.parametrize("framework", [None, "tensorflow"])
def test_no_two_jobs_on_one_host_share_a_port(framework):
    rig = Rig(40)  # all at one address
    commands = rig.step(*(rig.submit(spec(f"j{n}", 2, 0, framework=framework)) for n in range(800)))
    firsts = {start.job: start.port for command in commands.values() for start in command.start}
    ports = [first + n for first in firsts.values() for n in range(4 if framework else 2)]
    assert len(firsts) == 800 and len(set(ports)) == len(ports)


def test_survivors_are_told_who_replaces_their_peer():
    told = Story(
        "nodes: [{name: n, count: 3, devices: 8}]\n"
        "jobs: [{name: a, replicas: 2, devices: 8, runs_for: 10m, restart: replica}]\n"
        "events: [{at: 1m, drain: {node: n-1}}]"
    ).run()
    first, again = [
        start for _, command in told.commands if command.node == "n-0" for start in command.start
    ]
    assert (again.launches, again.port, [each.node for each in again.members]) == (
        [],
        first.port,
        ["n-0", "n-2"],
    )
