import pytest
from msgspec.structs import replace

from gangline.model.faults import FaultEvent, FaultKind
from gangline.model.nodes import MonitorGap
from gangline.processors.watch import TooManyFaults, Watch
from tests.support.rig import OFFER, beat, running


class Partition:
    def __init__(self, rows=(), epoch=1, at=0, offset=0):
        self.watch, self.offset, self.now = Watch(rows), offset, 1000 * at
        if epoch:
            self.watch.take_over(epoch, self.now)

    def said(self):
        news, self.watch.outbox = [each for _, each in self.watch.outbox], []
        return news

    def hear(self, message):
        self.offset += 1
        absorb = self.watch.fault if isinstance(message, FaultEvent) else self.watch.heartbeat
        absorb(message, self.offset, self.now)
        return self.said()

    def wait(self, seconds):
        for _ in range(2 * seconds):
            self.offset, self.now = self.offset + 1, self.now + 500
            self.watch.tick(self.offset, self.now)
        return self.said()


def fault(identity, kind=FaultKind.OCCUR, code="xid-79"):
    return FaultEvent(str(identity), "n", 3, code, kind)


@pytest.fixture
def partition():
    partition = Partition()
    assert len(partition.hear(beat("n", counter=5))) == 1
    partition.watch.unsaved.clear()
    return partition


def test_repeats_keep_a_node_alive_and_are_neither_passed_on_nor_stored(partition):
    for counter in [5, 5, 6, 7, 7] * 4:
        assert partition.hear(beat("n", counter=counter)) + partition.wait(5) == []
    assert partition.watch.unsaved == {}


def test_a_counter_that_goes_back_is_not_believed_until_a_resync_is_applied(partition):
    (report,) = partition.hear(beat("n", running("1.0.0"), counter=2))
    assert (report.out_of_sync, report.heartbeat.replicas) == (True, [])
    assert partition.hear(beat("n", running("1.0.0"), counter=3)) == []
    (report,) = partition.hear(beat("n", running("1.0.0"), counter=4, last_command=1))
    assert (report.out_of_sync, len(report.heartbeat.replicas)) == (False, 1)


def test_a_new_session_starts_afresh_and_the_old_one_is_ignored_while_it_lives(partition):
    assert partition.hear(beat("n", session="s2", counter=1))[0].heartbeat.session == "s2"
    assert partition.hear(beat("n", counter=9)) == []
    partition.wait(11)
    assert partition.hear(beat("n", counter=9))[0].heartbeat.session == "s1"


def test_silence_is_reported_after_two_intervals_and_then_ever_more_rarely(partition):
    assert partition.wait(9) == []
    reports = partition.wait(3600)
    assert (reports[0].silent_since, reports[0].as_of) == (0, 10_000)
    assert 30_000 <= next(each.as_of for each in reports if each.as_of >= 30_000) <= 33_500
    assert len(reports) < 100
    assert partition.hear(beat("n", counter=5))[0].silent_since is None


def test_silence_counts_only_from_the_end_of_a_gap_in_ticks(partition):
    partition.wait(1)
    partition.now += 90_000
    assert partition.wait(9) == [MonitorGap(1000, 91_500)]
    assert partition.wait(2)[0].silent_since == 91_500


def test_a_new_owner_says_nothing_until_it_has_caught_up_and_then_restates_once(partition):
    heir = Partition(partition.watch.rows.values(), epoch=None, at=100, offset=partition.offset)
    assert (
        heir.hear(beat("n", running("1.0.0"), counter=6)) + heir.hear(fault(1)) + heir.wait(20)
        == []
    )
    heir.watch.take_over(9, heir.now)
    (report,) = heir.said()
    assert (report.epoch, report.heartbeat.counter, report.silent_since) == (9, 6, None)
    assert report.faults[0].count == 1
    assert heir.wait(9) == []


def test_a_new_owner_does_not_bring_a_silent_node_back_to_life(partition):
    partition.wait(60)
    heir = Partition(partition.watch.rows.values(), epoch=None, at=61)
    heir.hear(beat("n", counter=5))  # the old heartbeat, read again
    heir.watch.take_over(2, heir.now)
    assert heir.said()[0].silent_since == 61_000


def test_a_flood_is_few_reports_and_loses_no_occurrence(partition):
    reports = [each for n in range(5000) for each in partition.hear(fault(n, FaultKind.ONCE))]
    assert [each.faults[0].count for each in reports + partition.wait(1)] == [1, 5000]


def test_a_fault_counts_once_when_sent_twice_or_read_twice(partition):
    for n in range(300):
        partition.hear(fault(n))
    partition.hear(fault(299))
    partition.hear(fault("over", FaultKind.RECOVER))
    partition.offset = 1
    assert partition.hear(fault(0)) == []
    (tally,) = partition.watch.rows["n"].faults.values()
    assert (tally.count, tally.uncleared) == (300, False)


def test_a_fault_on_a_node_that_has_not_joined_is_kept_for_when_it_does():
    partition = Partition()
    assert partition.hear(fault(1)) == []
    assert partition.hear(beat("n"))[0].faults[0].code == "xid-79"


def test_the_kinds_of_fault_on_a_node_are_bounded_and_only_cleared_ones_make_room(partition):
    for n in range(512):
        partition.hear(fault(n, code=f"c{n}"))
    with pytest.raises(TooManyFaults):
        partition.hear(fault("more", code="more"))
    partition.hear(fault("clear", FaultKind.RECOVER, "c7"))
    codes = {each.code for each in partition.hear(fault("more", code="more"))[0].faults}
    assert ("more" in codes, "c7" in codes, len(codes)) == (True, False, 512)


def test_a_node_changes_pool_only_when_empty_and_says_goodbye_to_the_old_one(partition):
    other = replace(OFFER, pool=1)
    assert (
        partition.hear(beat("n", running("1.0.0"), counter=6, offer=other))[
            0
        ].heartbeat.registration.pool
        == 0
    )
    partition.watch.heartbeat(beat("n", counter=7, offer=other), 99, 0)
    assert [(pool, each.heartbeat.leaving) for pool, each in partition.watch.outbox] == [
        (0, True),
        (1, False),
    ]
