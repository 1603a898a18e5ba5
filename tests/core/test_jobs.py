import pytest

from gangline.model.events import InputIgnored
from gangline.model.requests import SubmitJob
from tests.support.rig import Rig, exited, running, spec, tally
from tests.support.story import Story


def test_a_fault_moves_the_gang_for_free_and_takes_only_that_device_out():
    story = Story("""
        nodes: [{name: n, count: 3}]
        jobs: [{name: a, replicas: 2, devices: 8, runs_for: 10m}]
        events: [{at: 2m, fault: {node: n-0, device: 3, code: XID-79}}]
    """).run()
    assert story.history("a") == [(0, 120, "fault"), (120, 720, "finished")]
    assert story.job("a").attempts[1].nodes == ["n-2", "n-1"]
    node = story.node("n-0")
    assert (node.state, node.free_devices) == ("degraded", 7)
    assert node.reason.startswith("xid-79 on device 3")


def test_harmless_codes_and_other_jobs_devices_disturb_nothing():
    story = Story("""
        nodes: [{name: n}]
        jobs: [{name: a, devices: 4, runs_for: 10m}]
        events:
          - {at: 1m, fault: {node: n, device: 0, code: xid-63}}
          - {at: 2m, fault: {node: n, device: 7, code: xid-79}}
    """).run()
    assert story.causes("a") == ["finished"]
    assert story.node("n").free_devices == 7


def test_a_device_stays_out_until_each_of_its_own_faults_is_cleared():
    story = Story("""
        nodes: [{name: n, can_reset: false}]
        events:
          - {at: 1m, fault: {node: n, device: 0, code: xid-79}}
          - {at: 1m, fault: {node: n, device: 1, code: xid-48}}
          - {at: 1m, fault: {node: n, device: 1, code: xid-79, heals: true}}
          - {at: 2m, clear: {node: n, device: 0, code: xid-79}}
          - {at: 3m, reset: {node: n, device: 1}}
          - {at: 4m, clear: {node: n, device: 1, code: xid-48}}
    """)
    free = [story.run(f"{minute}m").node("n").free_devices for minute in (1, 2, 3, 4)]
    assert free == [6, 7, 7, 8]


@pytest.mark.parametrize(
    ("delay", "state"), [(0, "restarting"), (4.9, "restarting"), (5.1, "failed")]
)
def test_blame_waits_for_a_fault_that_its_exits_outran(delay, state):
    rig = Rig(2)
    rig.step(rig.submit(spec(replicas=2)))
    rig.step(rig.says("n0", exited("1.0.0", 1)), rig.says("n1", exited("1.0.1", 1)), at=100)
    rig.step(at=100 + delay)
    rig.step(rig.says("n1", faults=[tally(2)]))
    assert (rig.job("1").state, rig.job("1").retries_used) == (state, 0)


def test_a_fault_that_came_and_went_between_reports_still_excuses_the_job():
    rig = Rig(1)
    rig.step(rig.submit(spec()))
    rig.step(rig.says("n0", exited("1.0.0", 1), faults=[tally(2, cleared=1)]))
    assert [each.cause for each in rig.job("1").attempts] == ["fault", None]


def test_peers_of_a_dead_node_exit_long_before_it_is_lost_and_are_not_blamed():
    story = Story("""
        nodes: [{name: n, count: 3}]
        jobs: [{name: a, replicas: 2, devices: 8, runs_for: 10m}]
        events: [{at: 1m, outage: {node: n-1, reboot: true}}]
    """).run()
    first, second = story.job("a").attempts
    assert (first.cause, second.cause) == ("node-lost", "finished")
    assert 90 <= second.start <= 93


def test_a_new_attempt_waits_for_the_slowest_member_to_stop():
    story = Story("""
        nodes: [{name: n, count: 9}]
        jobs: [{name: a, replicas: 2, devices: 8, stops_in: 25s, grace: 40s}]
        events: [{at: 1m, drain: {node: n-0}}]
    """).run()
    assert story.history("a") == [(0, 85, "drained"), (85, None, None)]
    assert story.stops("n-1") == [(60, "1.0.1", 40_000)]


def test_retries_back_off_by_doubling_up_to_a_cap():
    story = Story("""
        nodes: [{name: n}]
        policy: {backoff: 10s, max_backoff: 50s}
        jobs: [{name: a, devices: 1, retries: 4, fails_to_start: true}]
    """).run()
    assert [start for start, _, _ in story.history("a")] == [0, 10, 30, 70, 120]
    assert (story.job("a").state, story.job("a").retries_used) == ("failed", 4)


def test_a_time_limit_ends_the_job_whatever_retries_it_has():
    story = Story("""
        nodes: [{name: n}]
        jobs: [{name: a, runs_for: 2h, time_limit: 1h, retries: 3}]
    """).run()
    assert (story.job("a").state, story.history("a")) == ("failed", [(0, 3600, "time-limit")])


def test_a_pending_or_backing_off_job_is_cancelled_at_once():
    story = Story("""
        nodes: [{name: n}]
        policy: {backoff: 1m}
        jobs: [{name: a, devices: 9}, {name: b, retries: 1, fails_to_start: true}]
        events: [{at: 30s, cancel: {job: a}}, {at: 30s, cancel: {job: b}}]
    """).run()
    assert [(job.state, job.ended) for job in story.jobs()] == [("cancelled", 30)] * 2


def test_survivors_are_carried_into_the_next_attempt():
    story = Story("""
        nodes: [{name: n, count: 4}]
        jobs: [{name: a, replicas: 3, devices: 8, restart: replica, runs_for: 10m}]
        events: [{at: 1m, fault: {node: n-1, device: 0, code: xid-79}}]
    """).run()
    assert [each.nodes for each in story.job("a").attempts] == [
        ["n-0", "n-1", "n-2"],
        ["n-0", "n-3", "n-2"],
    ]
    launches = [
        each.id for _, sent in story.commands for start in sent.start for each in start.launches
    ]
    assert launches == ["1.0.0", "1.0.1", "1.0.2", "1.1.1"]
    assert story.stops("n-0") == []
    assert story.job("a").state == "succeeded"


def test_a_gang_starts_at_its_minimum_size_and_never_below():
    story = Story("""
        nodes: [{name: n, count: 3}]
        jobs:
          - {name: a, replicas: 8, min_replicas: 4, devices: 8}
          - {name: b, replicas: 6, min_replicas: 2, devices: 8, runs_for: 10m}
    """).run()
    assert story.job("a").attempts == []
    assert story.history("b") == [(0, 1200, "finished")]


def test_a_job_that_asked_to_stops_itself_when_cut_off():
    story = Story("""
        nodes: [{name: n}]
        jobs: [{name: a, devices: 8, stop_if_cut_off: 5s}]
        events: [{at: 1m, outage: {node: n, lasts: 8s}}]
    """).run()
    assert story.history("a") == [(0, 68, "node-lost"), (68, None, None)]


def test_a_job_succeeds_only_when_its_last_replica_has():
    rig = Rig(2)
    rig.step(rig.submit(spec(replicas=2)))
    rig.step(rig.says("n0", exited("1.0.0", 0)), rig.says("n1", running("1.0.1")))
    rig.step(rig.says("n0", faults=[tally(0)]))
    assert rig.job("1").state == "running"
    rig.step(rig.says("n1", exited("1.0.1", 0)))
    assert rig.job("1").state == "succeeded"


def test_a_clean_exit_after_a_stop_is_not_success():
    rig = Rig(2)
    rig.step(rig.submit(spec()))
    rig.step(rig.says("n0", running("1.0.0"), faults=[tally(0)]))
    assert "n1" in rig.step(rig.says("n0", exited("1.0.0", 0), faults=[tally(0)]))


def test_a_repeated_request_acts_once_until_it_is_forgotten():
    rig, request = Rig(), SubmitJob("same", "ada", spec())
    rig.step(request, request)
    rig.step(request, at=3599)
    assert [type(event) for event in rig.events] == [InputIgnored]
    assert list(rig.state.jobs) == ["1"]
    rig.step(rig.submit(spec()), at=3600)
    assert "same" not in rig.state.answers


def test_a_node_that_drops_every_launch_cannot_make_the_pool_spin():
    rig = Rig(1)
    rig.step(rig.submit(spec()))
    assert rig.step(rig.says("n0"))["n0"].start
    assert not rig.step(rig.says("n0"))["n0"].start
    assert rig.step(at=5)["n0"].start
    assert rig.job("1").retries_used == 0


def test_survivors_stay_under_the_retries_and_the_time_limit_between_attempts():
    story = Story("""
        nodes: [{name: n, count: 4}]
        policy: {replace_timeout: 1h}
        jobs:
          - {name: crashes, replicas: 2, devices: 8, restart: replica}
          - {name: lingers, replicas: 2, devices: 8, restart: replica, time_limit: 10m}
        events:
          - {at: 1m, fault: {node: n-0, device: 0, code: xid-79}}
          - {at: 1m, fault: {node: n-2, device: 0, code: xid-79}}
          - {at: 2m, crash: {job: crashes, replica: 1}}
          - {at: 2m, cordon: {node: n-1}}
    """).run()
    assert [(job.state, job.ended) for job in story.jobs()] == [("failed", 125), ("failed", 600)]


def test_a_change_of_policy_judges_present_faults_again():
    story = Story("""
        nodes: [{name: n, can_reset: false}]
        events:
          - {at: 1m, fault: {node: n, device: 0, code: xid-48}}
          - {at: 1m, fault: {node: n, device: 1, code: xid-63}}
          - {at: 2m, policy: {faults: {devices: {xid-48: NotHandleFault, xid-63: SeparateNPU}}}}
    """)
    assert [story.run(at).node("n").reason for at in ("1m", "2m")] == [
        "xid-48 on device 0",
        "xid-63 on device 1",
    ]
