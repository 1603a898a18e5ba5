"""Situations that have broken other schedulers."""

import itertools

import pytest

from gangline.core.node_rows import notices
from gangline.model.jobs import JobSpec, Role
from gangline.model.journal import Takeover
from gangline.model.programs import Program
from tests.support.rig import Rig, beat, exited, running, spec, tally
from tests.support.story import Story


@pytest.mark.parametrize("nodes", [1, 4, 20])
def test_two_gangs_with_room_for_one(nodes):
    story = Story(f"""
        nodes: [{{name: n, count: {nodes}}}]
        jobs:
          - {{name: a, replicas: {nodes}, devices: 8, runs_for: 10m}}
          - {{name: b, replicas: {nodes}, devices: 8, runs_for: 10m}}
    """).run("1m")
    assert story.job("a").state == "running"
    assert (story.job("b").state, story.job("b").attempts) == ("pending", [])
    assert "waiting for room" in story.job("b").reason
    assert story.run().history("b") == [(600, 1200, "finished")]


def test_a_job_cancelled_in_the_middle_of_a_restart_leaves_nothing_held():
    story = Story("""
        nodes: [{name: n, count: 2}]
        jobs:
          - {name: a, replicas: 2, devices: 8, stops_in: 20s}
          - {name: b, replicas: 1, devices: 8, runs_for: 1m}
        events:
          - {at: 60s, fault: {node: n-0, device: 0, code: xid-79}}
          - {at: 70s, cancel: {job: a}}
    """)
    assert story.run("65s").job("a").state == "restarting"
    assert story.run("75s").job("a").state == "stopping"
    story.run()
    assert (story.job("a").state, story.causes("a")) == ("cancelled", ["fault"])
    assert story.history("b") == [(80, 140, "finished")]
    assert [story.node(name).free_devices for name in ("n-0", "n-1")] == [7, 8]


def test_a_restart_whose_start_times_out_leaves_nothing_held():
    from gangline.model.nodes import ReplicaState, ReplicaStatus

    rig = Rig(2)
    rig.step(rig.submit(spec("a")), rig.submit(spec("b", replicas=2, devices=7)))
    rig.step(rig.says("n0", exited("1.0.0", 1), faults=[tally(0)]))
    rig.step(rig.says("n1", ReplicaStatus("1.1.0", ReplicaState.STARTING)))
    assert rig.step(at=599) == {}
    assert rig.step(at=600)["n1"].stop[0].launch == "1.1.0"
    rig.step(rig.says("n1", exited("1.1.0", 143)))
    assert set(rig.step(at=605)) == {"n0", "n1"}
    assert rig.job("1").state == "failed"
    assert "did not start within 10m" in rig.job("1").reason
    assert [rig.node(name).jobs for name in ("n0", "n1")] == [["2"], ["2"]]


def test_a_new_decider_on_a_full_cluster_gives_no_device_twice():
    from gangline.processors import snapshots
    from gangline.wire.journal import Cursor

    rig = Rig(2)
    rig.step(rig.submit(spec("done")))
    rig.step(rig.says("n0", exited("1.0.0", 0)))
    rig.step(rig.submit(spec("full", replicas=2)), rig.submit(spec("waits")))
    rig.state, _ = snapshots.unpack(snapshots.pack(rig.state, Cursor()))
    # The nodes are heard before they have applied their starts, as if they were empty.
    early = [rig.report(beat(name), epoch=2) for name in ("n0", "n1")]
    assert rig.step(Takeover("other"), *early) == {}
    assert list(rig.state.jobs) == ["2", "3"]
    assert rig.state.jobs["3"].queued


def test_a_cut_off_node_comes_back_still_running_the_old_replica():
    story = Story("""
        nodes: [{name: n, count: 3}]
        jobs:
          - {name: a, replicas: 2, devices: 8, runs_for: 1h, stops_in: 10s}
          - {name: b, at: 2m, devices: 8, runs_for: 1m}
        events: [{at: 1m, outage: {node: n-1, lasts: 4m}}]
    """).run("305s")
    assert [each.nodes for each in story.job("a").attempts] == [["n-0", "n-1"], ["n-0", "n-2"]]
    assert [stop[1:] for stop in story.stops("n-1")] == [("1.0.1", 0)]
    assert (story.node("n-1").state, story.node("n-1").free_devices) == ("ready", 0)
    story.run()
    assert story.history("b") == [(310, 370, "finished")]
    assert (story.causes("a"), story.job("a").retries_used) == (["node-lost", "finished"], 0)


def quiet_cluster(dead):
    events = [
        f"{{at: 1m, outage: {{node: n-{n}{'' if n in dead else ', lasts: 90s'}}}}}"
        for n in range(100)
    ]
    jobs = [f"{{name: j{n}, devices: 8}}" for n in range(100)]
    return (
        f"{{nodes: [{{name: n, count: 100}}], jobs: [{','.join(jobs)}], events: [{','.join(events)}"
    )


def test_when_everything_goes_quiet_nothing_restarts_but_a_dead_node_is_still_found():
    story = Story(quiet_cluster(dead={7}) + "]}").run("149s")
    assert "100 nodes in pool 0 went silent together" in notices(story.state)[0]
    assert story.run("175s").node("n-7").state == "silent"
    assert notices(story.state) == []
    assert story.run("195s").node("n-7").state == "lost"
    assert [job.attempts[0].nodes for job in story.jobs() if job.state != "running"] == [["n-7"]]


def test_an_operator_can_confirm_that_the_silent_nodes_are_gone():
    story = Story(quiet_cluster(dead=set(range(50))) + ", {at: 1h, confirm_outage: {}}]}")
    assert {job.state for job in story.run("59m").jobs()} == {"running"}
    assert sum(job.state == "restarting" for job in story.run().jobs()) == 50
    assert notices(story.state) == []


def test_failures_that_are_not_the_jobs_fault_cost_no_retries():
    story = Story("""
        nodes: [{name: n, count: 7}]
        jobs: [{name: a, replicas: 2, devices: 8, retries: 2}]
        events:
          - {at: 10m, drain: {node: n-0}}
          - {at: 20m, outage: {node: n-1, reboot: true}}
          - {at: 30m, fault: {node: n-2, device: 0, code: xid-79}}
          - {at: 40m, fault: {node: n-3, device: 7, code: xid-48}}
          - {at: 50m, fault: {node: n-4, code: power}}
          - {at: 60m, crash: {job: a, replica: 1}}
          - {at: 70m, crash: {job: a}}
          - {at: 80m, crash: {job: a, exit_code: 3}}
    """)
    assert story.run("59m").job("a").retries_used == 0
    job = story.run().job("a")
    assert story.causes("a") == ["drained", "node-lost", *["fault"] * 3, *["error"] * 3]
    assert (job.state, job.retries_used) == ("failed", 2)
    assert job.reason == f"replica 0 on {story.nodes_of('a')[0]} exited with code 3"


def test_late_exits_touch_only_the_old_job_of_a_reused_name():
    story = Story("""
        nodes: [{name: n, count: 4}]
        jobs:
          - {name: a, replicas: 2, devices: 8, stops_in: 25s}
          - {name: a, at: 61s, replicas: 2, devices: 8, runs_for: 5m}
        events: [{at: 60s, cancel: {job: a}}]
    """).run()
    old, new = story.jobs("a")
    assert (old.id, old.state, old.ended) == ("1", "cancelled", 85)
    assert (new.id, new.state, len(new.attempts), new.ended) == ("2", "succeeded", 1, 361)


@pytest.mark.parametrize("field", ["replicas", "devices", "cpu", "memory"])
@pytest.mark.parametrize("amount", [-1, 2**63 - 1, -(2**63)])
def test_absurd_quantities_on_the_bus_are_rejected_and_the_next_job_runs(field, amount):
    key = {"cpu": "cpu_milli", "memory": "memory_mib"}.get(field, field)
    rig = Rig(1)
    absurd = JobSpec("bad", [Role("main", Program(["x"]), **{key: amount})])
    commands = rig.step(rig.submit(absurd), rig.submit(spec("good")))
    assert rig.job("1").state == "rejected"
    assert rig.job("1").reason.startswith(f"{field}: ")
    assert commands["n0"].start[0].launches[0].devices == list(range(8))


def test_a_delayed_restart_happens_once_although_time_is_said_to_go_back():
    rig = Rig(1)
    rig.step(rig.submit(spec(retries=2)), at=10_000)
    for attempt, at in [(0, 10_001), (1, 10_010)]:
        rig.step(rig.says("n0", exited(f"1.{attempt}.0", 1)), at=at)
        rig.step(at=at + 5)
    assert rig.step(Takeover("slow"), at=10_016 - 3600) == {}
    assert rig.state.pool.time == 10_015_000
    starts = [rig.step(at=at) for at in (10_019, 10_020, 10_021, 10_500)]
    assert [len(commands) for commands in starts] == [0, 1, 0, 0]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_stragglers_make_one_incident_and_one_restart(order):
    rig = Rig(4)
    rig.step(rig.submit(spec(replicas=3, retries=5)))
    rig.step(*(rig.says(f"n{n}", running(f"1.0.{n}")) for n in range(3)))
    for place, rank in enumerate(order):
        assert len(rig.job("1").attempts) == 1
        rig.step(rig.says(f"n{rank}", exited(f"1.0.{rank}", 1)), at=60 * (place + 1))
        if place == 0:
            assert "n3" in rig.step(rig.submit(spec("other")))
    assert set(rig.step(at=185)) == {"n0", "n1", "n2"}
    # The old failures are said once more, after the new attempt has begun.
    late = [rig.says(f"n{n}", exited(f"1.0.{n}", 1), running(f"1.1.{n}")) for n in order]
    rig.step(*late)
    job = rig.job("1")
    assert (job.state, job.retries_used, len(job.attempts)) == ("running", 1, 2)
    assert job.attempts[0].detail == f"replica {order[0]} on n{order[0]} exited with code 1"
