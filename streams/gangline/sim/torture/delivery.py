"""When messages arrive, and in what order. It models Kafka's promises, and is no broker."""

from collections import deque
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from gangline.sim.agenda import REPORTS, Agenda

LONGEST_DELAY_MS = 8000
_SHORT_MS = (0, 0, 0, 0, 5, 5, 40, 300)
_LONG_MS = (1000, 1000, 3000, LONGEST_DELAY_MS)


class Record(NamedTuple):
    time: int  # by the broker's clock
    message: Any


class Network:
    def __init__(self, agenda: Agenda, rng: Random) -> None:
        self.agenda, self.rng = agenda, rng
        self.roughness = rng.choice([0, 0.01, 0.05, 0.2])
        self.clock_offset = 0
        self._outages = 0
        self._held_up: list[Callable[[], None]] = []

    @property
    def up(self) -> bool:
        return not self._outages

    @property
    def broker_time(self) -> int:
        return self.agenda.now + self.clock_offset

    def chance(self, odds: float) -> bool:
        return self.rng.random() < odds

    def delay(self) -> int:
        draw = self.rng.random()
        if draw < self.roughness:
            return self.rng.choice(_LONG_MS)
        return _SHORT_MS[int(draw * 4096) % len(_SHORT_MS)]

    def after(self, ms: int, action: Callable[..., object], *args: object) -> None:
        self.agenda.add(self.agenda.now + ms, REPORTS, action, *args)

    def when_up(self, action: Callable[[], None]) -> None:
        if self._outages:
            self._held_up.append(action)
        else:
            action()

    def go_down(self) -> None:
        self._outages += 1

    def come_back(self) -> None:
        self._outages -= 1
        held_up, self._held_up = self._held_up, []
        for action in held_up:
            self.after(self.delay(), self.when_up, action)


class Link:
    """One sender's way to one partition: late, but in order."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._queue: deque[tuple[Callable[..., object], tuple[object, ...]]] = deque()

    def send(self, arrive: Callable[..., object], *args: object) -> None:
        self._queue.append((arrive, args))
        self._network.after(self._network.delay(), self._network.when_up, self._deliver)

    def cut(self) -> None:
        """Its sender died. What had left it by then still arrives."""
        for _ in range(self._network.rng.randint(0, len(self._queue))):
            self._queue.pop()

    def _deliver(self) -> None:
        if self._queue:
            arrive, args = self._queue.popleft()
            arrive(*args)


class Reader:
    """Calls `fetch` some time after there is something to read."""

    def __init__(self, network: Network, fetch: Callable[[], None]) -> None:
        self._network, self._fetch, self._due = network, fetch, False

    def notify(self) -> None:
        if not self._due:
            self._due = True
            self._network.after(self._network.delay(), self._network.when_up, self._run)

    def _run(self) -> None:
        self._due = False
        self._fetch()


class Partition:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.records: list[Record] = []
        self.first = 0  # what lies before has expired
        self.readers: list[Reader] = []

    @property
    def end(self) -> int:
        return len(self.records)

    def append(self, message: object) -> None:
        self.records.append(Record(self._network.broker_time, message))
        for reader in self.readers:
            reader.notify()

    def fetch(self, offset: int) -> list[Record]:
        """From `offset` on, though not always as far as there is."""
        records, network = self.records[offset:], self._network
        if records and network.chance(0.1):
            return records[: network.rng.randrange(len(records))]
        return records
