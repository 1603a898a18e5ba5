import pytest
from msgspec.structs import replace

from gangline.model.commands import Stop
from gangline.model.nodes import MonitorGap, NodeReport
from gangline.model.policy import Policy
from gangline.model.queues import Queue
from gangline.model.requests import AddReservation, ApplyPolicy, ResetDevice, Service, SetService
from gangline.model.reservations import ReservationSpec, Stage
from gangline.model.units import DAY, HOUR
from tests.support.plans import UNLIMITED
from tests.support.rig import OFFER, Rig, beat, exited, running, spec, tally
from tests.support.story import Story

GONE_ON = "its job has gone on without it"


def busy():
    rig = Rig(2)
    rig.step(rig.submit(spec()))
    rig.step(rig.says("n0", running("1.0.0")))
    return rig


def causes(rig):
    return [attempt.cause for attempt in rig.job("1").attempts]


def test_a_first_heartbeat_registers_and_commands_count_from_one():
    rig = Rig()
    rig.step(rig.submit(spec(devices=4)))
    first = rig.step(rig.report(beat("n", boot="b7")))["n"]
    second = rig.step(rig.submit(spec(devices=4)))["n"]
    assert [(each.sequence, each.boot_id) for each in (first, second)] == [(1, "b7"), (2, "b7")]


def test_a_report_with_no_news_is_not_a_step():
    rig = busy()
    before = rig.state.pool.step
    rig.step(rig.says("n0", running("1.0.0")), at=500)
    assert (rig.events, rig.state.pool.step) == ([], before)


def test_a_replaced_monitor_cannot_undo_its_successor():
    rig = busy()
    rig.step(NodeReport(2, 1, 0, beat("n0", running("1.0.0"), last_command=1)))
    rig.step(NodeReport(1, 999, 0, beat("n0", last_command=1)))
    assert (rig.events, causes(rig)) == ([], [None])


def test_a_launch_is_missed_only_once_its_start_was_applied():
    rig = Rig(1)
    rig.step(rig.submit(spec()))
    rig.step(rig.says("n0", last_command=0))
    assert causes(rig) == [None]
    rig.step(rig.says("n0", last_command=1))
    assert (causes(rig), rig.job("1").retries_used) == (["node-lost", None], 0)


def test_an_exit_counts_once_and_is_acknowledged_until_it_is_dropped():
    rig = busy()
    assert rig.step(rig.says("n0", exited("1.0.0", 0)))["n0"].forget == ["1.0.0"]
    assert rig.step(rig.says("n0", exited("1.0.0", 0), last_command=1)) == {}
    assert rig.step(rig.says("n0", exited("1.0.0", 0)))["n0"].forget == ["1.0.0"]
    # A node that never forgets must not draw commands for ever.
    assert rig.step(rig.says("n0", exited("1.0.0", 0))) == {}
    assert causes(rig) == ["finished"]


def test_an_unknown_replica_is_killed_and_its_devices_are_held_until_it_is_gone():
    rig = Rig(1)
    assert rig.step(rig.says("n0", running("9.0.0", [0, 1])))["n0"].stop == [
        Stop("9.0.0", 0, GONE_ON)
    ]
    assert rig.step(rig.submit(spec())) == {}
    assert rig.node("n0").free_devices == 6
    assert rig.step(rig.says("n0", exited("9.0.0", 137)))["n0"].start[0].job == "1"


def test_a_resync_states_everything_once_and_disturbs_nothing():
    rig = Rig(1)
    rig.step(*(rig.submit(spec(devices=1)) for _ in range(3)))
    rig.step(rig.says("n0", running("1.0.0"), running("2.0.0"), running("3.0.0")))
    rig.step(rig.cancel("2"), rig.submit(spec(devices=1)))
    held = [running("1.0.0"), running("2.0.0"), running("3.0.0")]
    adrift = {"session": "s2", "last_command": 0, "wants_resync": True}
    command = rig.step(rig.says("n0", *held, **adrift))["n0"]
    assert command.resync
    assert [start.job for start in command.start] == ["1", "3", "4"]
    assert command.stop == [Stop("2.0.0", 30_000, "cancelled by ada")]
    assert rig.step(rig.says("n0", *held, **adrift)) == {}


def test_an_out_of_sync_node_is_resynced():
    rig = busy()
    report = rig.report(beat("n0", running("1.0.0"), last_command=1), out_of_sync=True)
    assert rig.step(report)["n0"].resync


def test_a_node_that_is_ahead_of_the_journal_gets_a_sequence_it_will_accept():
    rig = Rig(1)
    rig.step(rig.submit(spec()))
    command = rig.step(rig.says("n0", last_command=500))["n0"]
    assert (command.resync, command.sequence, command.start[0].attempt) == (True, 501, 0)
    rig.step(rig.says("n0", last_command=500))
    assert causes(rig) == [None]


def test_a_reboot_ends_the_nodes_replicas_at_once_and_for_free():
    rig = busy()
    command = rig.step(rig.says("n0", boot="again", last_command=0))["n0"]
    assert (command.boot_id, command.resync, command.start[0].attempt) == ("again", True, 1)
    assert causes(rig) == ["node-lost", None]


def test_a_reconnect_keeps_replicas_and_changes_capacity_in_place():
    rig = busy()
    larger = replace(OFFER, cpu_milli=200_000)
    assert rig.step(rig.says("n0", running("1.0.0"), session="s2", offer=larger)) == {}
    assert (rig.node("n0").cpu, causes(rig)) == (200, [None])


def test_a_node_that_shrinks_loses_only_what_no_longer_fits():
    story = Story("""
        nodes: [{name: n, count: 2}]
        jobs: [{name: low, devices: 4}, {name: high, devices: 4}]
        events: [{at: 1m, resize: {node: n-0, devices: 6}}]
    """).run()
    assert (story.causes("low"), story.causes("high")) == ([None], ["resized", None])


def test_an_unhealthy_node_loses_its_work_and_returns_when_healthy():
    rig = busy()
    assert rig.step(rig.says("n0", running("1.0.0"), unhealthy="disk full"))["n0"].stop
    assert "n1" in rig.step(rig.says("n0", exited("1.0.0", 143), unhealthy="disk full"))
    assert (rig.node("n0").reason, causes(rig)) == ("disk full", ["fault", None])
    rig.step(rig.says("n0"))
    assert rig.node("n0").free_devices == 8


def test_a_node_that_says_goodbye_is_given_up_without_a_time_out():
    rig = busy()
    assert rig.step(rig.says("n0", running("1.0.0"), leaving=True))["n1"].start
    assert rig.node("n0").state == "left"


def test_a_node_that_is_too_old_or_offers_nothing_is_shut_down_once_a_session():
    for offer in (replace(OFFER, protocol=0), replace(OFFER, memory_mib=0)):
        rig = Rig()
        command = rig.step(rig.report(beat("n", offer=offer)), rig.submit(spec()))["n"]
        assert (bool(command.shut_down), command.start, rig.node("n").state) == (
            True,
            [],
            "refused",
        )
        assert rig.step(rig.says("n", offer=offer)) == {}
        assert rig.step(rig.says("n", offer=offer, session="s2"))["n"].shut_down


def test_a_decommissioned_node_is_shut_down_whenever_it_returns():
    rig = busy()
    command = rig.step(SetService("r", "op", "n0", Service.DECOMMISSIONED))["n0"]
    assert (command.shut_down, len(command.stop)) == ("it is decommissioned", 1)
    rig.step(rig.says("n0", exited("1.0.0", 143), leaving=True))
    assert causes(rig) == ["drained", None]
    assert rig.step(rig.says("n0", session="s2"))["n0"].shut_down


def test_silence_is_judged_by_the_reports_times_and_not_by_the_deciders():
    rig = busy()
    last = beat("n0", running("1.0.0"), last_command=1)
    rig.step(rig.report(last, as_of=1_029_999, silent_since=1_000_000), at=999_999)
    assert (rig.node("n0").state, rig.node("n0").free_devices) == ("silent", 0)
    commands = rig.step(rig.report(last, as_of=1_030_000, silent_since=1_000_000))
    assert (rig.node("n0").state, commands["n0"].stop) == ("lost", [Stop("1.0.0", 0, GONE_ON)])


def test_a_silence_that_ended_within_the_backlog_restarts_nothing():
    rig = busy()
    last = beat("n0", running("1.0.0"), last_command=1)
    assert rig.step(rig.report(last, as_of=99_000, silent_since=0), rig.report(last)) == {}


def test_a_gap_that_every_partition_reports_is_noted_once():
    rig = Rig()
    rig.step(MonitorGap(10, 90_000), MonitorGap(15, 90_020), MonitorGap(200_000, 300_000))
    assert [gap.end for gap in rig.state.pool.gaps] == [90_000, 300_000]


def test_only_a_faulty_device_that_nothing_holds_is_reset():
    rig = busy()
    rig.step(rig.says("n0", running("1.0.0"), faults=[tally(1)]))
    assert rig.step(ResetDevice("a", "op", "n0", 1), ResetDevice("b", "op", "n0", 2)) == {}
    assert "still in use" in rig.state.answers["a"].refusal
    assert "no fault" in rig.state.answers["b"].refusal
    rig.step(rig.says("n0", exited("1.0.0", 143), faults=[tally(1)]))
    assert rig.step(ResetDevice("c", "op", "n0", 1))["n0"].repair.devices == [1]


@pytest.mark.parametrize("booked", [False, True])
def test_a_waiting_job_starts_as_soon_as_a_stray_has_left_its_devices(booked):
    rig = Rig(1)
    if booked:
        booking = ReservationSpec("r", [Stage(HOUR, devices=8)], DAY, DAY + HOUR)
        rig.step(ApplyPolicy("p", "ada", Policy(queues={"default": Queue(reservations=UNLIMITED)})))
        rig.step(AddReservation("b", "ada", booking))
        assert rig.state.answers["b"].refusal is None
    rig.step(rig.says("n0", running("stray", range(8))))
    assert rig.step(rig.submit(spec())) == {}
    assert rig.step(rig.says("n0", exited("stray", 137)))["n0"].start
