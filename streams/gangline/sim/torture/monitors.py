"""The monitors that hold one partition, one after another and now and then two at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gangline.model.nodes import MonitorGap, Tick
from gangline.processors.tenure import Tenure
from gangline.sim.torture.delivery import Link, Network, Partition, Reader, Record
from gangline.sim.torture.truth import Truth
from gangline.wire.topics import Topic

# In place of the ticks and the repeated heartbeats of a quiet time, which ends with this record.
LULL = "lull"

Table = dict[bytes, bytes]


class Post:
    """What Kafka keeps for one partition's monitors."""

    def __init__(self, name: str, network: Network, truth: Truth, reports: Partition) -> None:
        self.name, self.network, self.truth, self.reports = name, network, truth, reports
        self.topics = {topic: Partition(network) for topic in (Topic.HEARTBEATS, Topic.FAULTS)}
        self.changelog: list[tuple[bytes, bytes | None]] = []
        self.committed = dict.fromkeys(self.topics, 0)
        self.running: list[Monitor] = []
        self.owner: Monitor | None = None
        # Runs in the middle of the next fetch that has something to say.
        self.ambush: Callable[[], None] | None = None
        self._disk: Disk | None = None
        self._tenures = 0

    def fresh_name(self) -> str:
        self._tenures += 1
        return f"tenure-{self._tenures}"

    def assign(self, *, same_host: bool) -> None:
        """The group gives the partition to a monitor, unless one has it."""
        if self.owner is None:
            disk = self._disk if same_host and self._disk else Disk({}, 0)
            self.owner = Monitor(self, disk)
            self.running.append(self.owner)

    def crash(self) -> None:
        if owner := self.owner:
            self.truth.note(self.name, "dies")
            self._disk, self.owner = owner.stop(), None

    def freeze(self, lasts_ms: int, lingers_ms: int) -> None:
        """It loses the partition, wakes, and works on for a while before it learns of that."""
        if zombie := self.owner:
            self.truth.note(self.name, f"freezes for {lasts_ms} ms")
            zombie.frozen, self.owner = True, None
            self.network.after(lasts_ms, zombie.wake)
            self.network.after(lasts_ms + lingers_ms, zombie.stop)


class Disk(NamedTuple):
    table: Table
    read_to: int  # of the changelog


class Monitor:
    def __init__(self, post: Post, disk: Disk) -> None:
        self._post, self._network = post, post.network
        self.frozen = False
        self._strength = math.inf  # how many more records it gets to read
        self._table, self._read_to = dict(disk.table), len(post.changelog)
        for key, row in post.changelog[disk.read_to :]:
            self._store(key, row)
        # A committed offset past the end is out of range, and reading starts over.
        self._positions = {
            topic: offset if offset <= post.topics[topic].end else 0
            for topic, offset in post.committed.items()
        }
        self._unwritten: dict[bytes, bytes | None] = {}
        self._written = dict(self._positions)
        self._reports, self._changelog, self._ticks = (Link(post.network) for _ in range(3))
        self._reader = Reader(post.network, self._fetch)
        for partition in post.topics.values():
            partition.readers.append(self._reader)
        self.tenure = Tenure(post.fresh_name(), self._table.items())
        offsets = " and ".join(f"{topic} {offset}" for topic, offset in self._positions.items())
        post.truth.note(post.name, f"{self.tenure.name} begins at {offsets}")
        self.tick()

    def tick(self) -> None:
        if self.frozen or not self._network.up:
            return
        for topic, tick in self.tenure.ticks():
            self._ticks.send(self._post.topics[topic].append, tick)
        # Faust flushes the changelog before it commits.
        if self._network.chance(0.5):
            self._changelog.send(self._commit, self._written)

    def wake(self) -> None:
        if self not in self._post.running:
            return
        self._post.truth.note(self._post.name, f"{self.tenure.name} wakes as a zombie")
        self.frozen = False
        self._strength = self._network.rng.choice([2, 5, 20, math.inf])
        self._fetch()
        self.tick()

    def stop(self) -> Disk:
        self.frozen = True
        if self in self._post.running:
            self._post.running.remove(self)
            for partition in self._post.topics.values():
                partition.readers.remove(self._reader)
        for link in (self._reports, self._changelog, self._ticks):
            link.cut()
        return Disk(self._table, self._read_to)

    def _commit(self, positions: dict[Topic, int]) -> None:
        if self._post.owner is self:
            self._post.committed = positions

    def _store(self, key: bytes, row: bytes | None) -> None:
        if row is None:
            self._table.pop(key, None)
        else:
            self._table[key] = row

    def _fetch(self) -> None:
        topics, positions = list(self._post.topics.items()), self._positions
        if self._network.chance(0.5):
            topics.reverse()
        for topic, partition in topics:
            for record in partition.fetch(positions[topic]):
                if self.frozen or self._strength <= 0:
                    return
                self._strength -= 1
                self._absorb(topic, record)
            if positions[topic] < partition.end and not self.frozen:
                self._reader.notify()

    def _absorb(self, topic: Topic, record: Record) -> None:
        post, tenure, offset = self._post, self.tenure, self._positions[topic]
        if record.message is LULL:
            tenure.watch.last_tick = record.time
        else:
            tenure.absorb(topic, offset, record.time, record.message)
        if (tenure.watch.unsaved or self._unwritten) and post.ambush and post.owner is self:
            ambush, post.ambush = post.ambush, None
            self._network.after(self._network.rng.choice([0, 0, 2500]), ambush)
        self._positions[topic] += 1
        if tenure.watch.outbox or tenure.watch.unsaved:
            news, writes = tenure.take_output()
            for _, each in news:
                if isinstance(each, MonitorGap):
                    post.truth.distracted()
                self._reports.send(post.reports.append, each)
            self._unwritten.update(writes)
        if record.message is LULL or isinstance(record.message, Tick):
            self._write()

    def _write(self) -> None:
        for write in self._unwritten.items():
            self._store(*write)
            self._changelog.send(self._post.changelog.append, write)
        self._unwritten, self._written = {}, dict(self._positions)
