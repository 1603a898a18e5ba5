import pytest

from gangline.core.records import MEMBERS_AHEAD
from gangline.model.jobs import After, Array, Indexes
from gangline.model.requests import UpdateJob
from gangline.wire.codec import encode
from tests.support.rig import Rig, exited, spec
from tests.support.story import Story


def story(jobs, events="", devices=8, policy="{}"):
    return Story(
        f"nodes: [{{name: n, devices: {devices}}}]\njobs: [{jobs}]\nevents: [{events}]\npolicy: {policy}"
    )


def test_an_array_runs_so_many_members_at_a_time_each_with_its_index():
    told = story("{name: a, array: 0-8:2, max_running: 2, devices: 1, runs_for: 1m}").run()
    assert told.starts() == {"a_0": 0, "a_2": 0, "a_4": 60, "a_6": 60, "a_8": 120}
    assert [
        (start.array, start.index) for _, command in told.commands for start in command.start
    ] == [("1", n) for n in (0, 2, 4, 6, 8)]
    assert (told.job("a").state, told.job("a").array.succeeded, told.job("a").ended) == (
        "succeeded",
        5,
        180,
    )


def test_a_huge_array_is_one_small_message_and_fills_the_pool_in_one_step():
    rig = Rig(50)
    request = rig.submit(spec(devices=1, array=Array([Indexes(0, 9999)])))
    assert len(encode(request)) < 200
    rig.step(request)
    assert (rig.job("1").array.running, rig.job("1").array.pending) == (400, 9600)
    assert len(rig.state.jobs) == 1 + 400 + MEMBERS_AHEAD


def test_cancelling_an_array_ends_its_members():
    told = story(
        "{name: a, array: 0-999, devices: 4, runs_for: 1m, stops_in: 5s}",
        "{at: 90s, cancel: {job: a}}",
    ).run()
    row = told.job("a")
    assert (row.state, row.ended, row.array.succeeded, row.array.cancelled, row.array.pending) == (
        "cancelled",
        95,
        2,
        998,
        0,
    )


@pytest.mark.parametrize(
    ("rerun", "state", "runs"),
    [("", "failed", 1), ("{at: 50s, requeue: {job: a}}", "succeeded", 2)],
)
def test_an_array_fails_with_any_member_unless_its_failures_are_rerun(rerun, state, runs):
    told = story(
        "{name: a, array: 0-3, devices: 4, runs_for: 1m}", "{at: 10s, crash: {job: a_1}}, " + rerun
    ).run()
    assert (told.job("a").state, len(told.jobs("a_1")), len(told.jobs("a_0"))) == (state, runs, 1)


@pytest.mark.parametrize("late", ["1s", "1h"])
@pytest.mark.parametrize(
    ("when", "event", "state"),
    [
        ("success", "", "succeeded"),
        ("success", "crash", "cancelled"),
        ("success", "cancel", "cancelled"),
        ("failure", "", "cancelled"),
        ("failure", "crash", "succeeded"),
        ("any", "cancel", "succeeded"),
    ],
)
def test_a_job_follows_another_only_if_that_ends_as_it_should(when, event, state, late):
    jobs = f"{{name: a, runs_for: 5m}}, {{name: b, at: {late}, runs_for: 1m, after: {{job: a, when: {when}}}}}"
    told = story(jobs, event and f"{{at: 1m, {event}: {{job: a}}}}").run()
    assert told.job("b").state == state
    if state == "succeeded":
        assert told.starts()["b"] >= told.job("a").ended
    else:
        assert told.job("b").reason.startswith("it waited for job 1 to ")


def test_a_dependent_holds_no_capacity_and_says_what_it_waits_for():
    told = story(
        "{name: a, devices: 4, runs_for: 9h}, {name: b, devices: 8, priority: 5, after: a}, {name: c, at: 2h, devices: 4, runs_for: 1m}"
    ).run("3h")
    assert (told.starts(), told.why("b").reason) == (
        {"a": 0, "c": 7200},
        "waiting for job 1 (a) to succeed",
    )


def test_a_long_chain_is_cancelled_at_once():
    rig = Rig()
    rig.step(rig.submit(spec()), *(rig.submit(spec(after=[After("a")])) for _ in range(3000)))
    rig.step(rig.cancel("1"))
    assert rig.state.jobs == {}


def test_a_job_that_ends_as_its_dependent_comes_in_is_still_known():
    rig = Rig(1)
    rig.step(rig.submit(spec()))
    rig.step(rig.says("n0", exited("1.0.0", 0)))
    rig.step(
        rig.submit(spec("b", after=[After("1")])),
        rig.submit(spec("c", after=[After("nobody")])),
        at=1,
    )
    assert (rig.job("2").state, rig.job("3").state) == ("starting", "rejected")


def test_a_held_job_waits_and_a_running_one_only_does_not_restart():
    events = "{at: 1m, hold: {job: a}}, {at: 2m, requeue: {job: a}}, {at: 5m, unhold: {job: a}}, {at: 6m, unhold: {job: b}}"
    told = story("{name: a, runs_for: 10m}, {name: b, held: true, runs_for: 1m}", events)
    assert told.run("3m").why("a").reason == "held; run `gangline unhold 1`"
    assert ([start for start, _, _ in told.run().history("a")], told.starts()["b"]) == (
        [0, 300],
        360,
    )


def test_an_update_takes_effect_in_place():
    jobs = "{name: a, devices: 8, runs_for: 20m, time_limit: 10m, preemptible: false}, {name: b, devices: 8, runs_for: 1m}, {name: c, devices: 8, runs_for: 1m}"
    told = story(
        jobs,
        "{at: 1m, update: {job: a, time_limit: 1h}}, {at: 2m, update: {job: c, priority: 3, queue: other}}",
    ).run()
    assert (told.causes("a"), told.starts(), told.job("c").queue) == (
        ["finished"],
        {"a": 0, "c": 1200, "b": 1260},
        "other",
    )


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"time_limit_ms": 1000}, "time_limit: the job has already run for 60.0s"),
        ({"queue": "other"}, "queue: the job is running; hold and requeue it first"),
        ({"queue": "pool-1"}, "queue: pool-1 is in another pool"),
        ({"priority": 10**9}, "priority: must be from"),
    ],
)
def test_an_update_that_cannot_be_is_refused_whole(change, refusal):
    rig = Rig(1)
    rig.step(rig.submit(spec()))
    rig.step(UpdateJob("u", "ada", "1", held=True, **change), at=60)
    assert rig.state.answers["u"].refusal.startswith(refusal)
    assert rig.state.jobs["1"].spec == spec()


def test_a_priority_class_is_looked_up_in_the_policy():
    rig = Rig(1)
    rig.state.pool.policy.priority_classes["high"] = 7
    rig.step(rig.submit(spec(priority_class="high")), rig.submit(spec(priority_class="low")))
    assert (rig.job("1").priority, rig.job("2").state) == (7, "rejected")


def test_groups_that_scale_together_start_stage_by_stage():
    rule = "family: f, stages: [{p: 1, d: 1}, {p: 3, d: 1}]"
    jobs = [
        f"{{name: p{n}, devices: 1, runs_for: 1h, scaling: {{group: p, {rule}}}}}" for n in range(4)
    ]
    told = story(
        ", ".join(
            [*jobs, f"{{name: d, at: 5m, devices: 1, runs_for: 1h, scaling: {{group: d, {rule}}}}}"]
        )
    )
    assert told.run("1m").why("p1").reason.endswith("there are 0 of 1 in d")
    assert told.run("10m").starts() == {"p0": 0, "d": 300, "p1": 300, "p2": 300}
    assert told.why("p3").reason == "its scaling rule has all the jobs that it allows"
