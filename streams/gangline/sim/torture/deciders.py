"""The deciders of the pool, one after another and now and then two at once."""

import heapq
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple, get_args

import msgspec
from msgspec.msgpack import Decoder, decode, encode

from gangline.core.evolve import begin_step, evolve
from gangline.core.records import Pool
from gangline.core.state import Changes, State, Tables
from gangline.model.commands import Command
from gangline.model.events import Event
from gangline.model.journal import Input, Takeover
from gangline.processors.clock import Clock
from gangline.sim.agenda import AFTERMATH, Agenda, Entry
from gangline.sim.torture.delivery import Network, Partition, Reader
from gangline.sim.world import decide
from gangline.wire.topics import Topic

_ROWS = {each.name: Decoder(get_args(each.type)[1]) for each in msgspec.structs.fields(Tables)}


class Step(NamedTuple):
    number: int
    time: int
    positions: dict[Topic, int]
    inputs: list[Input]
    events: list[Event]
    commands: list[Command]

    def fold_into(self, state: State) -> None:
        begin_step(state, self.number, self.time)
        for event in self.events:
            evolve(state, event)


class Checkpoint:
    """Like the store on disk, it is given only the rows that the state says have changed."""

    def __init__(self) -> None:
        self._pool = encode(Pool(0))
        self._rows: dict[str, dict[str, bytes]] = {name: {} for name in _ROWS}

    def save(self, state: State) -> None:
        changes, state.changes = state.changes, Changes()
        self._pool = encode(state.pool)
        for name, rows in self._rows.items():
            table = getattr(state, name)
            for key in getattr(changes, name):
                if key in table:
                    rows[key] = encode(table[key])
                else:
                    rows.pop(key, None)

    def load(self) -> State:
        tables = {
            name: {key: _ROWS[name].decode(rows[key]) for key in sorted(rows)}
            for name, rows in self._rows.items()
        }
        state = State(decode(self._pool, type=Pool), Tables(**tables))
        state.changes = Changes()
        return state


class Seat:
    """What Kafka and the disk keep for the pool's deciders."""

    def __init__(
        self,
        network: Network,
        note: Callable[[str, object], None],
        restored: Callable[[State], None],
        committed: Callable[[Step, State], None],
    ) -> None:
        self.network, self.note, self.restored, self.committed = network, note, restored, committed
        inputs = (Topic.JOBS, Topic.ADMIN, Topic.NODE_CHANGES)
        self.topics = {topic: Partition(network) for topic in inputs}
        self.journal: list[Step] = []
        self.checkpoint = Checkpoint()
        self.clock_offset = 0
        self.holder: Decider | None = None
        # Runs between the next decision and its commit.
        self.ambush: Callable[[], None] | None = None

    def assign(self, *, same_host: bool = True) -> None:
        """Fences every earlier decider."""
        if self.holder is None:
            self.checkpoint = self.checkpoint if same_host else Checkpoint()
            self.holder = Decider(self)
            self.holder.take_over()

    def crash(self) -> None:
        if self.holder:
            self.note("decider", "dies")
            self.holder.stop()
            self.holder = None

    def freeze(self, lasts_ms: int) -> None:
        if zombie := self.holder:
            self.note("decider", f"freezes for {lasts_ms} ms")
            zombie.frozen, self.holder = True, None
            self.network.after(lasts_ms, zombie.wake)

    def admits(self, decider: "Decider") -> bool:
        return decider is self.holder


class Decider:
    def __init__(self, seat: Seat) -> None:
        self._seat, self._network = seat, seat.network
        self.frozen = False
        self.state = state = seat.checkpoint.load()
        for each in seat.journal[state.pool.step :]:
            each.fold_into(state)
        seat.restored(state)
        self._positions = dict.fromkeys(seat.topics, 0)
        self._positions |= seat.journal[-1].positions if seat.journal else {}
        agenda = seat.network.agenda
        self._clock = Clock(
            state.pool.time, lambda: agenda.now + seat.clock_offset, lambda: agenda.now
        )
        self.reader = Reader(seat.network, self._fetch)
        self._alarm: Entry | None = None
        self._open: Step | None = None

    def take_over(self) -> None:
        self._seat.note("decider", f"takes over after step {self.state.pool.step}")
        for partition in self._seat.topics.values():
            partition.readers.append(self.reader)
        self._decide([Takeover("host"), *self._read(whole=True)])

    def wake(self) -> None:
        self._seat.note("decider", "wakes as a zombie")
        self.frozen = False
        self._commit() if self._open else self._fetch()
        self.stop()

    def stop(self) -> None:
        self.frozen = True
        for partition in self._seat.topics.values():
            partition.readers[:] = [each for each in partition.readers if each is not self.reader]

    def _read(self, *, whole: bool) -> list[Input]:
        batches, positions = [], self._positions
        for topic, partition in self._seat.topics.items():
            if (start := positions[topic]) < partition.end:
                batches.append(partition.records[start:] if whole else partition.fetch(start))
                positions[topic] += len(batches[-1])
        return [each.message for each in heapq.merge(*batches, key=attrgetter("time"))]

    def _fetch(self) -> None:
        if not (self.frozen or self._open):
            self._decide(self._read(whole=False))

    def _decide(self, inputs: list[Input]) -> None:
        seat, state, now = self._seat, self.state, self._clock.now()
        events, commands = decide(state, now, inputs)
        if not events:
            if stuck := state.timers.due(now):
                raise RuntimeError(f"the core did nothing about a deadline: {stuck[0]}")
            self._wait()
            return
        pool = state.pool
        self._open = Step(pool.step, pool.time, dict(self._positions), inputs, events, commands)
        if seat.ambush and seat.holder is self:
            ambush, seat.ambush = seat.ambush, None
            ambush()
        if self._network.chance(0.9):
            self._commit()
        else:
            self._network.after(self._network.delay(), self._network.when_up, self._commit)

    def _commit(self) -> None:
        seat, taken = self._seat, self._open
        if self.frozen or taken is None:
            return
        if not seat.admits(self):
            seat.note("decider", f"is fenced, and its step {taken.number} is aborted")
            return
        self._open = None
        seat.journal.append(taken)
        seat.committed(taken, self.state)
        if self._network.chance(0.1):
            seat.checkpoint.save(self.state)
        self._wait()

    def _wait(self) -> None:
        agenda = self._network.agenda
        Agenda.drop(self._alarm)
        if (deadline := self.state.timers.next()) is not None:
            due = agenda.now + deadline - self._clock.now()
            self._alarm = agenda.add(due, AFTERMATH, self._network.when_up, self._fetch)
        if any(self._positions[topic] < each.end for topic, each in self._seat.topics.items()):
            self.reader.notify()
