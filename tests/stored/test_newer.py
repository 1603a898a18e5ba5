"""What a later release stored is refused, and left byte for byte as it was."""

import contextlib
import io
import json

import fastavro
import msgspec
import pytest

from gangline import stored
from gangline.agent.launcher import LaunchOptions
from gangline.agent.ledger import Ledger
from gangline.agent.node import Node
from gangline.api.console.chronicle import Chronicle
from gangline.audit.source import read_steps
from gangline.model.journal import FORMAT, JournalRecord
from gangline.processors.tenure import Tenure
from gangline.reports.usage.ledger import Ledger as UsageLedger
from gangline.webhooks.outbox import Outbox
from gangline.wire import export
from gangline.wire.codec import MARKER, Decoder, Unreadable, fingerprint_of
from gangline.wire.export import write_journal
from gangline.wire.journal import decode_events
from gangline.wire.schemas import schema_of


def later(ours):
    return ours._replace(version=ours.version + 1)


@contextlib.contextmanager
def refused_untouched(folder):
    def contents():
        return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}

    before = contents()
    with pytest.raises(stored.NewerFormat, match=r"is in format \d+, and this release reads up to"):
        yield
    assert contents() == before


@pytest.mark.parametrize(
    ("ours", "opened"),
    [
        (stored.USAGE, UsageLedger),
        (stored.CONSOLE, lambda path: Chronicle(path, 0)),
        (stored.OUTBOX, lambda path: Outbox(path.parent)),
    ],
)
def test_a_database(tmp_path, ours, opened):
    stored.open_database(
        path := tmp_path / "outbox.sqlite", later(ours), "CREATE TABLE a (b)"
    ).close()
    with refused_untouched(tmp_path):
        opened(path)


def test_an_agents_folder(tmp_path):
    stored.claim_folder(tmp_path, later(stored.AGENT))
    (tmp_path / "ledger.json").write_text('{"quite": "different"}')
    with refused_untouched(tmp_path):
        Node(tmp_path, LaunchOptions(), Ledger("n", "boot", 0))


def test_a_row_of_the_monitor(tmp_path):
    row = msgspec.msgpack.encode({"format": later(stored.MONITOR).version, "node": 7})
    with refused_untouched(tmp_path):
        Tenure("m", [(b"n/m", row)])


def test_an_export(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "EXPORT", later(stored.EXPORT))
        with write_journal(tmp_path / "journal.avro"):
            pass
    with refused_untouched(tmp_path):
        list(read_steps(tmp_path / "journal.avro"))


def test_an_export_with_an_unknown_event_is_not_called_damaged(release, monkeypatch):
    monkeypatch.setattr(export, "_EVENTS", export._EVENTS - {"gangline.JobEnded"})
    with pytest.raises(stored.NewerFormat, match=r"does not know the event gangline\.JobEnded"):
        list(read_steps(release / "export.avro"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": FORMAT + 1}, f"Gangline 9.0 wrote it in format {FORMAT + 1}"),
        # Though a known event has the very same fields.
        ({"events": [("gangline.JobArchived", {"job": "1"})]}, "this release does not know"),
    ],
)
def test_a_journal_record(changes, cause):
    schema = json.loads(json.dumps(schema_of(JournalRecord)))
    events = next(each for each in schema["fields"] if each["name"] == "events")["type"]["items"]
    fields = [{"name": "job", "type": "string"}]
    events.append({"type": "record", "name": "JobArchived", "fields": fields})
    usual = JournalRecord(FORMAT, 0, 1, True, 0, "9.0", b"", {}, b"", [], [])
    decoder = Decoder()
    decoder.learn(json.dumps(schema))

    def written(**changes):
        fastavro.schemaless_writer(
            out := io.BytesIO(), schema, msgspec.structs.asdict(usual) | changes
        )
        return MARKER + fingerprint_of(schema) + out.getvalue()

    assert decoder.decode(written(), JournalRecord) == usual
    assert decode_events(written(**changes)) is None
    with pytest.raises(Unreadable, match=cause):
        decoder.decode(written(**changes), JournalRecord)
