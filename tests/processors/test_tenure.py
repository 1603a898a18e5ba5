"""Monitors that follow or overlap each other, down to what the core makes of their reports."""

import pytest

from gangline.model.faults import FaultEvent
from gangline.model.nodes import MonitorGap, NodeReport, Tick
from gangline.model.policy import Policy
from gangline.model.requests import ApplyPolicy
from gangline.processors.tenure import Tenure
from gangline.wire.topics import Topic
from tests.support.rig import Rig, beat, exited, running, spec

BEATS, FAULTS = Topic.HEARTBEATS, Topic.FAULTS


class Partition:
    """One partition's offsets, clock and table, with the core at the far end."""

    def __init__(self):
        self.offsets, self.now, self.table, self.rig = {BEATS: 100, FAULTS: 0}, 10**7, {}, Rig()
        self.node = lambda: self.rig.state.nodes["n"]

    def take_over(self, name):
        self.tenure = Tenure(name, self.table.items())
        return self.tick()

    def tick(self):
        return [news for each in self.tenure.ticks() for news in self.write(*each)]

    def write(self, topic, message):
        self.offsets[topic] += 1
        self.tenure.absorb(topic, self.offsets[topic], self.now, message)
        return self.pass_on(self.tenure)

    def pass_on(self, tenure):
        news, writes = tenure.take_output()
        self.table = {key: row for key, row in (self.table | dict(writes)).items() if row}
        self.rig.step(*(each for _, each in news))
        return [each for _, each in news]

    def hear(self, *replicas, **more):
        return self.write(BEATS, beat("n", *replicas, **more))

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1000
            self.tick()


@pytest.fixture
def partition():
    partition = Partition()
    partition.take_over("first")
    partition.hear()
    partition.rig.step(partition.rig.submit(spec()))
    return partition


def test_a_monitor_is_heard_after_a_power_cut_has_set_the_heartbeats_offsets_back(partition):
    partition.offsets[BEATS] = 50
    partition.take_over("second")
    partition.hear(running("1.0.0"), counter=2, last_command=1)
    assert partition.rig.job("1").state == "running"


def test_a_heartbeat_from_a_table_that_is_behind_its_reports_restarts_nothing(partition):
    behind = partition.table
    partition.hear(running("1.0.0"), counter=2, last_command=1)
    partition.table = behind
    (report,) = partition.take_over("second")
    assert (report.recalled, report.heartbeat.replicas) == (True, [])
    (report,) = partition.hear(running("1.0.0"), counter=2, last_command=1)
    assert not report.recalled
    assert [each.cause for each in partition.rig.job("1").attempts] == [None]


def test_an_exit_that_was_stored_and_never_reported_counts_at_the_takeover(partition):
    partition.tenure.absorb(BEATS, 200, partition.now, beat("n", exited("1.0.0", 0), counter=2))
    partition.tenure.watch.outbox.clear()
    partition.pass_on(partition.tenure)
    partition.take_over("second")
    assert partition.rig.job("1").state == "succeeded"


def test_so_does_a_farewell_once_silence_has_borne_it_out(partition):
    partition.tenure.absorb(BEATS, 200, partition.now, beat("n", counter=2, leaving=True))
    partition.tenure.watch.outbox.clear()
    partition.pass_on(partition.tenure)
    partition.take_over("second")
    assert partition.node().presence == "alive"
    partition.wait(11)
    assert partition.node().presence == "left"


def test_a_zombie_cannot_wipe_a_fault_from_the_table(partition):
    zombie = partition.tenure
    partition.take_over("second")
    partition.write(FAULTS, FaultEvent("f", "n", 3, "xid-54"))
    zombie.absorb(BEATS, 999, partition.now, beat("n", counter=2, unhealthy="disk"))
    partition.pass_on(zombie)
    (report,) = partition.take_over("third")
    assert [each.code for each in report.faults] == ["xid-54"]
    partition.hear(counter=3, unhealthy="fan")
    assert list(partition.table) == [b"n/third"]


@pytest.mark.parametrize("topic", [BEATS, FAULTS])
def test_a_rivals_claim_on_either_topic_is_outbid_before_another_word_is_said(partition, topic):
    partition.write(topic, Tick("rival.1", True))
    assert partition.hear(running("1.0.0"), counter=2, last_command=1) == []
    (report,) = partition.tick()
    assert report.epoch == partition.offsets[FAULTS]


def test_a_dead_node_is_lost_on_time_after_the_brokers_clock_was_set_back(partition):
    partition.now -= 3_600_000
    partition.wait(35)
    assert partition.node().presence == "lost"


def test_a_clock_that_is_set_back_only_between_two_ticks_loses_no_node(partition):
    for _ in range(12):
        partition.wait(5)
        partition.hear()
    partition.now -= 60_000
    partition.hear()
    partition.now += 60_000
    partition.wait(1)
    assert partition.node().presence == "alive"


def test_even_if_an_outage_had_ended_before_that():
    rig = Rig(nodes=2)
    rig.step(ApplyPolicy("r", "ada", Policy(outage_nodes=2)))
    rig.step(*(rig.report(beat(name), as_of=10**7, silent_since=0) for name in ("n0", "n1")))
    rig.step(*(rig.report(beat(name), as_of=10**7) for name in ("n0", "n1")))
    rig.step(MonitorGap(10**7, 1000))
    rig.step(NodeReport(1, 99, 31_000, beat("n0"), silent_since=1000))
    assert rig.state.nodes["n0"].presence == "lost"


def test_a_fault_that_is_read_first_after_a_gap_does_not_make_the_gap_a_silence(partition):
    partition.wait(12)
    partition.now += 60_000
    partition.write(FAULTS, FaultEvent("f", "n", 3, "xid-54"))
    assert partition.node().presence == "silent"


def test_a_late_heartbeat_from_two_sessions_ago_is_no_new_agent(partition):
    for session in ("s2", "s3"):
        partition.hear(running("1.0.0"), session=session, last_command=1)
    assert partition.hear(session="s1") == []
