"""Write a simulation's steps as the decider would have written them."""

import contextlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from gangline.model.commands import Command
from gangline.model.events import Event
from gangline.model.journal import Input, JournalInput
from gangline.sim.world import World
from gangline.wire.codec import encode
from gangline.wire.export import write_journal
from gangline.wire.journal import Cursor, encode_step


@contextlib.contextmanager
def record_journal(world: World, path: Path) -> Iterator[None]:
    cursor, offsets = Cursor(), count()

    def record(inputs: list[Input], events: list[Event], commands: list[Command]) -> None:
        given = [JournalInput("", next(offsets), message) for message in inputs]
        for entry, data in encode_step(world.state, cursor, given, events, map(encode, commands)):
            journal.add(entry, data)

    with write_journal(path) as journal:
        world.observers.append(record)
        yield
