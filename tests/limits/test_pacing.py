from itertools import count

import msgspec

from gangline.model import limits
from gangline.model.faults import FaultEvent, FaultKind
from gangline.processors.tenure import Tenure
from gangline.processors.watch import Row
from gangline.wire.topics import Topic
from tests.support.rig import beat


class Partition:
    def __init__(self):
        self.tenure, self._offsets = Tenure("m", []), count()
        self.reports, self.rows, self.time = [], [], 0
        self.tick()

    def tick(self):
        self.time += 500
        for topic, tick in self.tenure.ticks():
            self.take(tick, topic)

    def take(self, message, topic=Topic.HEARTBEATS):
        self.tenure.absorb(topic, next(self._offsets), self.time, message)
        news, writes = self.tenure.take_output()
        self.reports += [report for _, report in news]
        self.rows += [row for _, row in writes]

    def flood(self, first, end, **more):
        for n in range(first, end):
            self.take(beat("noisy", counter=n, unhealthy=f"{n}", **more))

    def last_row(self):
        return msgspec.msgpack.decode(self.rows[-1], type=Row)


def test_a_flood_is_cut_to_the_rate_and_its_last_word_arrives():
    partition = Partition()
    for half_second in range(4):
        partition.flood(1000 * half_second, 1000 * half_second + 1000)
        partition.take(beat("quiet", counter=half_second, unhealthy=f"{half_second}"))
        assert partition.reports[-1].heartbeat.node == "quiet"
        partition.tick()
    noisy = [each for each in partition.reports if each.heartbeat.node == "noisy"]
    assert len(noisy) == limits.NODE_CHANGES_AT_ONCE + 1.5 * limits.NODE_CHANGES_PER_S + 4
    assert [each.counter for each in noisy] == sorted({each.counter for each in noisy})
    assert noisy[-1].heartbeat.unhealthy == "3999"


def test_a_reboot_in_a_flood_is_still_reported_as_one():
    partition = Partition()
    partition.flood(0, 600)
    partition.flood(600, 700, boot="second")
    partition.tick()
    assert partition.reports[-1].down_since == 500


def test_no_fault_of_a_flood_is_lost_even_by_a_crash():
    partition = Partition()
    partition.take(beat("noisy"))
    for n in range(2000):
        kind = FaultKind.RECOVER if n % 2 else FaultKind.OCCUR
        partition.take(FaultEvent(f"{n}", "noisy", 0, "xid-13", kind), Topic.FAULTS)
    assert [each.count for each in partition.last_row().faults.values()] == [1000]
    partition.tick()
    assert [(each.count, each.cleared) for each in partition.reports[-1].faults] == [(1000, 1000)]
    assert len(partition.reports) == limits.NODE_CHANGES_AT_ONCE + 1


def test_a_large_row_is_not_written_again_for_every_fault():
    partition = Partition()
    partition.take(beat("noisy"))
    for n in range(2000):
        partition.take(
            FaultEvent(f"{n}", "noisy", 0, f"code-{n % 500}", message="x" * 1000), Topic.FAULTS
        )
    partition.tick()
    assert sum(map(len, partition.rows)) < 10 * 2**20
    assert sum(each.count for each in partition.last_row().faults.values()) == 2000
    assert sum(each.count for each in partition.reports[-1].faults) == 2000
