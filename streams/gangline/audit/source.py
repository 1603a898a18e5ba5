"""A journal's steps, from Kafka or from a file."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gangline.core.evolve import begin_step, evolve
from gangline.core.state import State
from gangline.model.base import Refused
from gangline.model.events import Event
from gangline.model.journal import JournalInput, JournalRecord
from gangline.wire.bus import connect
from gangline.wire.codec import Unreadable
from gangline.wire.export import read_journal, write_journal
from gangline.wire.settings import Settings
from gangline.wire.topics import Topic


class Step(NamedTuple):
    pool: int
    number: int
    time: int
    inputs: list[JournalInput]
    events: list[Event]

    def apply(self, state: State) -> None:
        begin_step(state, self.number, self.time)
        for event in self.events:
            evolve(state, event)


async def export(settings: Settings, path: Path) -> int:
    """Pool after pool. Returns the number of records."""
    async with connect(settings) as bus:
        with write_journal(path) as journal:
            for pool in range(bus.layout.pools):
                async for record in bus.read(bus.partition(Topic.JOURNAL, pool)):
                    journal.add(await bus.decode_own(record, JournalRecord), record.value)
    return journal.records


@contextlib.contextmanager
def scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gangline-audit-") as folder:
        yield Path(folder) / "journal.avro"


def read_steps(path: Path) -> Iterator[Step]:
    """Refuses a journal whose chain is broken, since anything worked out from it would mislead."""
    digests: dict[int, bytes] = {}
    step = None
    try:
        for record, digest in read_journal(path, check_digests=True):
            if record.previous != digests.get(record.pool, b""):
                raise Unreadable(f"the hash chain breaks at step {record.step}")
            digests[record.pool] = digest
            step = step or Step(record.pool, record.step, record.time, [], [])
            step.inputs.extend(record.inputs)
            step.events.extend(record.events)
            if record.last:
                yield step
                step = None
    except Unreadable as error:
        raise Refused(f"the journal is damaged: {error}; run `gangline audit verify`") from error
