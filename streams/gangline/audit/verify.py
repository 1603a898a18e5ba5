"""Check a journal's hash chain and invariants, and decide each of its steps again."""

from itertools import zip_longest
from pathlib import Path

from msgspec import Struct

from gangline import __version__
from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.evolve import begin_step, evolve
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.core.step import step
from gangline.model.base import Refused
from gangline.model.events import CommandsIssued, Event, GangPublished
from gangline.model.journal import JournalRecord
from gangline.sim.checker import Checker
from gangline.wire.codec import Unreadable
from gangline.wire.commands import encode_commands
from gangline.wire.export import read_journal
from gangline.wire.journal import digest

CommandKey = tuple[int, str, int]


class Discrepancy(Refused):
    """The first thing found wrong in a pool's journal."""

    def __init__(self, pool: int, step: int, cause: str) -> None:
        super().__init__(f"pool {pool}, step {step}: {cause}")
        self.pool, self.step, self.cause = pool, step, cause


class Tally(Struct):
    pool: int
    records: int = 0
    steps: int = 0
    other_release_steps: int = 0
    events: int = 0
    commands: int = 0


class Verifier:
    """Give it one pool's records in order."""

    def __init__(self, pool: int, *, keep_commands: bool) -> None:
        self._keep_commands = keep_commands
        self.state = State(Pool(pool))
        self.tally = Tally(pool)
        # What each command must hash to; None where another release decided it.
        self.commands: dict[CommandKey, bytes | None] = {}
        self._checker = Checker()
        self._digest = b""
        self._parts: list[JournalRecord] = []

    def failure(self, cause: str) -> Discrepancy:
        return Discrepancy(self.tally.pool, self.tally.steps + 1, cause)

    def take(self, record: JournalRecord, record_digest: bytes) -> None:
        pool = self.state.pool
        if (record.pool, record.step) != (pool.number, pool.step + 1):
            found = f"step {record.step} of pool {record.pool}"
            raise self.failure(f"a record is missing or out of place: {found} stands here")
        if record.previous != self._digest:
            step_before = self.tally.steps + bool(self._parts)
            cause = "its record does not have the hash that the next one names"
            raise Discrepancy(pool.number, max(step_before, 1), cause)
        if record.time < pool.time:
            raise self.failure("its time goes back")
        self._digest = record_digest
        self._parts.append(record)
        self.tally.records += 1
        if record.last:
            self._replay(record)
            self._parts = []
            self.tally.steps += 1

    def finish(self) -> None:
        if self._parts:
            raise self.failure("its last record is missing")

    def _replay(self, last: JournalRecord) -> None:
        recorded = [event for part in self._parts for event in part.events]
        try:
            if last.release == __version__:
                self._decide_again(last, recorded)
            else:
                self._fold(last, recorded)
        except (LookupError, ValueError) as error:
            raise self.failure(f"it names something that does not exist: {error!r}") from error
        self._checker.observe(last.time, recorded)
        if self._checker.violations:
            raise self.failure(self._checker.violations[0].what)
        self.tally.events += len(recorded)

    def _decide_again(self, last: JournalRecord, recorded: list[Event]) -> None:
        inputs = [each.message for part in self._parts for each in part.inputs]
        events = step(self.state, last.time, inputs)
        # Where Kafka put a gang is a fact, not a decision.
        offsets = {each.job: each.offset for each in recorded if isinstance(each, GangPublished)}
        gangs = {job: offsets.get(job, -1) for job in gangs_to_publish(self.state, events)}
        commands = issue_commands(self.state, events, gangs)
        if not events:
            raise self.failure("the core decides nothing from these inputs")
        for number, (theirs, ours) in enumerate(zip_longest(recorded, events)):
            if theirs != ours:
                both = f"the journal has {theirs!r:.400} where the core decides {ours!r:.400}"
                raise self.failure(f"event {number} differs: {both}")
        encoded = encode_commands(commands)
        if digest(*encoded) != last.commands:
            raise self.failure("its commands differ from those that its events call for")
        for command, data in zip(commands, encoded, strict=True) if self._keep_commands else ():
            self.commands[command.pool, command.node, command.sequence] = digest(data)
        self.tally.commands += len(commands)

    def _fold(self, last: JournalRecord, recorded: list[Event]) -> None:
        begin_step(self.state, last.step, last.time)
        for event in recorded:
            evolve(self.state, event)
            if self._keep_commands and isinstance(event, CommandsIssued):
                for node in event.nodes:
                    self.commands[last.pool, node, self.state.nodes[node].sequence] = None
        self.tally.other_release_steps += 1


def verify_file(path: Path) -> list[Tally]:
    verifiers: dict[int, Verifier] = {}
    verifier = Verifier(0, keep_commands=False)
    try:
        for record, record_digest in read_journal(path, check_digests=True):
            if record.pool not in verifiers:
                verifiers[record.pool] = Verifier(record.pool, keep_commands=False)
            verifier = verifiers[record.pool]
            verifier.take(record, record_digest)
    except Unreadable as error:
        raise verifier.failure(str(error)) from error
    for verifier in verifiers.values():
        verifier.finish()
    return [verifier.tally for verifier in verifiers.values()]
