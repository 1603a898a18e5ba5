"""One monitor's hold on one partition, from its claim until the next rebalance. No I/O.

Nothing fences a monitor that has lost its partition and does not know it yet. So of two that speak
at once, the one with the higher epoch must know all that the other says, and neither may
overwrite the other's rows in the table.
"""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from gangline.model.faults import FaultEvent
from gangline.model.nodes import Heartbeat, MonitorGap, NodeReport, Tick
from gangline.processors.pacing import Pacer
from gangline.processors.watch import Row, Watch
from gangline.stored import MONITOR, refuse_newer_row
from gangline.wire.topics import Topic

_ROW = msgspec.msgpack.Decoder(Row)

News = list[tuple[int, NodeReport | MonitorGap]]  # each with its pool
Writes = list[tuple[bytes, bytes | None]]  # None deletes the key


def node_of(key: bytes) -> str:
    """A key of the table is the node's name and the tenure that wrote the row."""
    return key.partition(b"/")[0].decode()


class Tenure:
    def __init__(self, name: str, stored: Iterable[tuple[bytes, bytes]]) -> None:
        self.name = name
        self._inherited: dict[str, list[bytes]] = defaultdict(list)
        rows = []
        for key, row in stored:
            self._inherited[node_of(key)].append(key)
            refuse_newer_row(MONITOR, row, node_of(key))
            rows.append(_ROW.decode(row))
        # Of a node's rows the last counts. Heartbeats come again, and faults do not.
        self.watch = Watch(sorted(rows, key=lambda row: (row.fault_offset, row.heartbeat_offset)))
        self._pacer = Pacer()
        self._bids, self._claimed = 0, False
        self._bid()

    @property
    def caught_up(self) -> bool:
        return self.watch.epoch is not None

    def ticks(self) -> list[tuple[Topic, Tick]]:
        """Each must be in Kafka before the next is sent."""
        claim, self._claimed = not self._claimed, True
        topics = [Topic.FAULTS, Topic.HEARTBEATS] if claim else [Topic.HEARTBEATS]
        return [(topic, Tick(self._owner, claim)) for topic in topics]

    def absorb(
        self, topic: Topic, offset: int, time: int, message: Heartbeat | FaultEvent | Tick
    ) -> None:
        if isinstance(message, Heartbeat):
            self.watch.heartbeat(message, offset, time)
        elif isinstance(message, FaultEvent):
            self.watch.fault(message, offset, time)
        elif topic is Topic.FAULTS:
            self._tick_on_faults(message, offset)
        else:
            self._tick_on_heartbeats(message, offset, time)
        if isinstance(message, Tick):
            self._pacer.release(self.watch, time)
        else:
            self._pacer.pace(self.watch, message.node, time)

    def take_output(self) -> tuple[News, Writes]:
        watch = self.watch
        writes: Writes = []
        for node, row in watch.unsaved.items():
            writes.append((f"{node}/{self.name}".encode(), msgspec.msgpack.encode(row)))
            writes += [(key, None) for key in self._inherited.pop(node, ())]
        news, watch.outbox, watch.unsaved = watch.outbox, [], {}
        return news, writes

    def _bid(self) -> None:
        self._bids += 1
        self._owner = f"{self.name}.{self._bids}"
        self._claimed = self._reached = False
        self._epoch: int | None = None
        self.watch.epoch = None

    def _tick_on_faults(self, tick: Tick, offset: int) -> None:
        if tick.owner == self._owner:
            # Not the offset on `heartbeats`, which a power cut can set back.
            self._epoch = offset
            self._take_over_if_caught_up()
        elif self._epoch is not None and self._is_rival(tick):
            self._bid()

    def _tick_on_heartbeats(self, tick: Tick, offset: int, time: int) -> None:
        if tick.claim and self._claimed and self._is_rival(tick):
            self._bid()  # its claim on `faults`, which may be later than ours, can be read later
        if tick.owner == self._owner and not self._reached:
            self._reached = True
            self.watch.reach_present(offset)
        self.watch.tick(offset, time)
        self._take_over_if_caught_up()

    def _take_over_if_caught_up(self) -> None:
        if self._reached and self._epoch is not None and not self.caught_up:
            self.watch.take_over(self._epoch, self.watch.last_tick or 0)

    def _is_rival(self, tick: Tick) -> bool:
        return tick.owner.rpartition(".")[0] != self.name
