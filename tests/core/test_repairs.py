"""From a fault to the smallest repair, and to isolation when nothing helps."""

import pytest

from gangline.model.faults import FaultEvent
from tests.support.story import Story

RINGS = "products: {ringed: {ring: 4, reset: 4}}"


def repairs(story):
    return [
        (time, command.node, "reboot" if command.repair.reboot else sorted(command.repair.devices))
        for time, command in story.commands
        if command.repair and not command.resync
    ]


def one_fault(level, more="heals: true"):
    return Story(f"""
        nodes: [{{name: a, devices: 2, can_reboot: true}}, {{name: b, devices: 2}}]
        policy: {{faults: {{devices: {{oops: {level}}}}}}}
        jobs: [{{name: j, devices: 1, runs_for: 10m, on_warning: ignore, checkpoint_interval: 0}}]
        events: [{{at: 1m, fault: {{node: a, device: 0, code: oops, {more}}}}}]
    """).run("1h")


@pytest.mark.parametrize(
    ("level", "causes", "repaired", "state"),
    [
        ("NotHandleFault", ["finished"], [], "ready"),
        ("SubHealthFault", ["finished"], [], "ready"),
        ("FreeRestartNPU", ["finished"], [(600, "a", [0])], "ready"),
        ("RestartNPU", ["fault", "finished"], [(60, "a", [0])], "ready"),
        ("PreSeparateNPU", ["finished"], [], "degraded"),
        ("SeparateNPU", ["fault", "finished"], [], "degraded"),
        ("RebootNode", ["fault", "finished"], [(60, "a", "reboot")], "ready"),
    ],
)
def test_each_level_gets_its_own_remedy(level, causes, repaired, state):
    story = one_fault(level)
    assert (story.causes("j"), repairs(story), story.node("a").state) == (causes, repaired, state)
    assert story.job("j").retries_used == 0


@pytest.mark.parametrize("level", ["RestartRequest", "RestartBusiness"])
def test_a_passing_fault_restarts_the_job_where_it_is(level):
    story = one_fault(level, "once: true")
    assert story.causes("j") == ["fault", "finished"]
    assert (story.placement("j"), repairs(story)) == ([("a", [0])], [])


def test_a_node_that_may_not_reboot_tries_a_reset():
    story = Story("""
        nodes: [{name: a}]
        events: [{at: 1m, fault: {node: a, device: 3, code: xid-79, heals: true}}]
    """).run()
    assert (repairs(story), story.node("a").state) == ([(60, "a", [3])], "ready")


def test_a_fault_that_does_not_pass_is_reset_after_a_minute():
    story = one_fault("RestartBusiness")
    assert repairs(story) == [(120.001, "a", [0])]
    assert story.history("j")[0] == (0, 75, "fault")


def ring(strategy, heals):
    return Story(f"""
        nodes: [{{name: a, model: ringed}}, {{name: b, model: ringed}}]
        policy: {{ring_strategy: {strategy}, {RINGS}}}
        jobs:
          - {{name: hit, devices: 2, runs_for: 1h, checkpoint_interval: 0}}
          - {{name: beside, devices: 2, runs_for: 30m, checkpoint_interval: 0}}
          - {{name: apart, devices: 4, runs_for: 1h}}
        events: [{{at: 1m, fault: {{node: a, device: 0, code: xid-48, heals: {heals}}}}}]
    """)


def test_ring_recovery_pauses_the_whole_ring_resets_once_and_resumes_in_place():
    story = ring("ringRecover", "true")
    places = {name: story.run("30s").placement(name) for name in ("hit", "beside", "apart")}
    story.run()
    assert repairs(story) == [(60, "a", [0, 1, 2, 3])]
    assert {name: story.placement(name) for name in places} == places
    assert [len(story.causes(name)) for name in places] == [2, 2, 1]
    assert story.history("beside")[1][0] == 70


@pytest.mark.parametrize("strategy", ["never", "singleRecover"])
def test_otherwise_a_reset_waits_for_the_neighbours_to_finish(strategy):
    story = ring(strategy, "true").run()
    assert repairs(story) == [(1800, "a", [0, 1, 2, 3])]
    assert (story.causes("beside"), story.job("hit").state) == (["finished"], "succeeded")


def test_a_reset_that_keeps_failing_ends_in_isolation_and_the_job_moves():
    story = ring("ringRecover", "false").run()
    assert [time for time, _, _ in repairs(story)] == [60, 80, 100]
    assert "3 resets did not cure xid-48" in story.node("a").reason
    assert story.placement("hit")[0] != ("a", [0, 1])
    assert {(job.state, job.retries_used) for job in story.jobs()} == {("succeeded", 0)}


def test_a_ring_that_never_goes_idle_is_cleared_at_the_time_out():
    story = Story(f"""
        nodes: [{{name: a, model: ringed}}]
        policy: {{idle_timeout: 1h, {RINGS}}}
        jobs: [{{name: j, devices: 2}}]
        events: [{{at: 1m, fault: {{node: a, device: 3, code: xid-48, heals: true}}}}]
    """).run("2h")
    assert repairs(story) == [(3660, "a", [0, 1, 2, 3])]
    assert (story.causes("j"), story.node("a").state) == (["drained", None], "ready")


def test_a_node_that_does_not_answer_a_reset_times_out_and_is_tried_again_on_its_return():
    story = Story("""
        nodes: [{name: a}]
        policy: {node_timeout: 1h}
        events:
          - {at: 59s, outage: {node: a, lasts: 4m}}
          - {at: 1m, fault: {node: a, device: 0, code: xid-48, heals: true}}
    """).run()
    assert [time for time, _, _ in repairs(story)] == [60, 299]
    assert story.node("a").state == "ready"


def test_s10_a_device_and_a_node_that_will_not_stay_healthy_wait_for_a_person():
    rounds = "".join(
        f"""
          - {{at: {n}h, fault: {{node: a, device: 0, code: xid-48, heals: true}}}}
          - {{at: {n}h, outage: {{node: b, lasts: 5m}}}}"""
        for n in range(1, 7)
    )
    story = Story(f"""
        nodes: [{{name: a, devices: 1}}, {{name: b, devices: 1}}]
        jobs: [{{name: j, devices: 1, at: 7h, runs_for: 1m}}]
        events:{rounds}
          - {{at: 3d, release: {{node: b}}}}
    """).run("2d")
    assert len(repairs(story)) == 3
    assert "xid-48 came 4 times" in story.node("a").reason
    assert (story.node("b").state, story.job("j").state) == ("isolated", "pending")
    assert all(len(story.node(name).history) >= 4 for name in "ab")
    assert story.run().nodes_of("j") == ["b"]


def test_s13_an_old_report_seen_again_repairs_nothing_and_disturbs_nothing():
    story = Story("""
        nodes: [{name: a, devices: 1}]
        jobs: [{name: j, devices: 1, at: 5m, runs_for: 1h}]
    """)
    report, world = FaultEvent("the-one", "a", 0, "xid-48"), story.world
    for at in (60_000, 60_000, 600_000):
        world.stage.agenda.add(at, 0, lambda: world.stage.site.faults.append(report))
    story.run()
    assert (repairs(story), story.causes("j")) == ([(60, "a", [0])], ["finished"])


def test_s16_two_faults_get_the_stronger_remedy_and_clear_separately():
    story = Story("""
        nodes: [{name: a, devices: 2, can_reboot: true}]
        jobs: [{name: first, devices: 1, at: 2m}, {name: second, devices: 1, at: 2m}]
        events:
          - {at: 1m, fault: {node: a, device: 0, code: xid-48, heals: true}}
          - {at: 1m, fault: {node: a, device: 1, code: xid-79}}
          - {at: 2h, clear: {node: a, device: 1, code: xid-79}}
    """)
    assert {fault.code for fault in story.run("1m").node("a").faults} == {"xid-48", "xid-79"}
    story.run("3h")
    assert {what for _, _, what in repairs(story)} == {"reboot"}
    assert (story.placement("first"), story.starts()["second"]) == ([("a", [0])], 7200)


@pytest.mark.parametrize(("percent", "times"), [(10, [60, 70, 80]), (100, [60, 60, 60]), (0, [])])
def test_only_so_much_of_a_cluster_is_under_repair_at_once(percent, times):
    faults = ", ".join(
        f"{{at: 1m, fault: {{node: n-{n}, device: 0, code: xid-48, heals: true}}}}"
        for n in range(3)
    )
    story = Story(f"""
        nodes: [{{name: n, count: 10}}]
        policy: {{repair_percent: {percent}}}
        events: [{faults}]
    """).run()
    assert [time for time, _, _ in repairs(story)] == times


def test_a_bad_link_keeps_gangs_off_a_device_but_not_a_job_of_one_node():
    story = Story("""
        nodes: [{name: n, count: 2, devices: 1}]
        policy: {faults: {devices: {81078603: PreSeparateNPU}}}
        jobs:
          - {name: gang, replicas: 2, devices: 1, at: 1m}
          - {name: alone, devices: 1, at: 1m, nodes: [n-0], runs_for: 1m}
        events: [{at: 1s, fault: {node: n-0, device: 0, code: 81078603}}]
    """).run("1h")
    assert story.starts() == {"alone": 60}
