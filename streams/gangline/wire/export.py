"""A journal as an Avro container file, which any Avro tool can open."""

import contextlib
import hashlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, get_args

import fastavro
from fastavro.write import Writer

from gangline import stored
from gangline.model.base import Refused
from gangline.model.events import Event
from gangline.model.journal import FORMAT, ExportedRecord, JournalRecord
from gangline.wire.codec import MARKER, Decoder, Unreadable, encode, fingerprint_of, format_of
from gangline.wire.journal import digest
from gangline.wire.schemas import full_name, schema_of
from gangline.wire.vetting import vet_schema

_SCHEMA_DIGEST, _FORMAT = "gangline.schema.sha256", "gangline.format"
_EVENTS = set(map(full_name, get_args(Event)))
# Fixed, so that the same journal gives the same file.
_SYNC_MARKER = hashlib.sha256(b"gangline journal").digest()[:16]


class Entry(NamedTuple):
    record: JournalRecord
    digest: bytes


class JournalFile:
    def __init__(self, file: BinaryIO) -> None:
        self._form = format_of(ExportedRecord)
        metadata = {
            _SCHEMA_DIGEST: _schema_digest(schema_of(ExportedRecord)),
            _FORMAT: str(stored.EXPORT.version),
        }
        self._writer = Writer(
            file, schema_of(ExportedRecord), metadata=metadata, sync_marker=_SYNC_MARKER
        )
        self._last: tuple[JournalRecord, bytes] | None = None
        self.records = 0

    def add(self, record: JournalRecord, data: bytes) -> None:
        self._write_last(final=False)
        self._last = (record, data)
        self.records += 1

    def finish(self) -> None:
        self._write_last(final=True)
        self._writer.flush()

    def _write_last(self, *, final: bool) -> None:
        if self._last:
            record, data = self._last
            # An input stands as it was sent, and Avro has several spellings of one array.
            original = None if data == encode(record) else data
            self._writer.write(
                self._form.to_avro(ExportedRecord(record, digest(data), original, final))
            )


@contextlib.contextmanager
def write_journal(path: Path) -> Iterator[JournalFile]:
    """It appears whole or not at all, and only its owner can read the jobs' variables in it."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.touch(0o600)
        with draft.open("wb") as file:
            yield (journal := JournalFile(file))
            journal.finish()
        draft.replace(path)
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def read_journal(path: Path, *, check_digests: bool) -> Iterator[Entry]:
    """Raises `Unreadable` at the first record that is damaged or missing."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from error
    with file:
        try:
            reader: Any = fastavro.reader(
                file, return_record_name=True, return_record_name_override=True
            )
            stored.refuse_newer(stored.EXPORT, int(reader.metadata.get(_FORMAT, 1)), path)
            vet_schema(schema := json.loads(reader.metadata["avro.schema"]))
            written = _Written(schema)
        except stored.NewerFormat:
            raise
        except Exception as error:  # fastavro raises many kinds
            raise Refused(
                f"{path}: not a journal that Gangline exported, or its header is damaged"
            ) from error
        final = True
        for number, (entry, is_final) in enumerate(written.entries(reader, check_digests)):
            if final and number:
                raise Unreadable("a record follows the one that is marked as the last")
            final = is_final
            yield entry
        if not final:
            raise Unreadable("the file ends before its last record")
        if reader.metadata.get(_SCHEMA_DIGEST) not in (None, _schema_digest(schema)):
            raise Unreadable("the schema in the file's header was changed")


class _Written:
    """The version of the journal's schema that a file was written with."""

    def __init__(self, schema: Any) -> None:
        inner = next(field["type"] for field in schema["fields"] if field["name"] == "record")
        inner = {"namespace": schema.get("namespace", "")} | inner
        self._schema = fastavro.parse_schema(inner)
        self._header = MARKER + fingerprint_of(inner)
        self._decoder = Decoder()
        self._decoder.learn(json.dumps(inner))

    def entries(self, reader: Any, check_digests: bool) -> Iterator[tuple[Entry, bool]]:
        ours = format_of(JournalRecord)
        try:
            for row in reader:
                data = b""
                if check_digests or self._header != ours.header:
                    out = io.BytesIO()
                    fastavro.schemaless_writer(out, self._schema, row["record"])
                    data = self._header + out.getvalue()
                if check_digests and digest(row["original"] or data) != row["digest"]:
                    raise Unreadable("its record was changed, and no longer has its own hash")
                if check_digests:
                    _refuse_if_newer(row["record"])
                same = self._header == ours.header
                record = (
                    ours.from_avro(row["record"])
                    if same
                    else self._decoder.decode(data, JournalRecord)
                )
                yield Entry(record, row["digest"]), row["final"]
        except (Unreadable, stored.NewerFormat):
            raise
        except Exception as error:
            raise Unreadable(f"its record cannot be read: {error!r:.300}") from error


def _refuse_if_newer(record: dict[str, Any]) -> None:
    """Its hash is right, so this is not damage."""
    place = f"step {record['step']}"
    stored.refuse_newer(stored.Format("the journal", FORMAT), record["format"], place)
    if unknown := {name for name, _ in record["events"]} - _EVENTS:
        raise stored.NewerFormat(
            f"{place}: this release does not know the event {min(unknown)[:100]};"
            f" run Gangline {record['release'][:40]}, which wrote it"
        )


def _schema_digest(schema: Any) -> str:
    return hashlib.sha256(json.dumps(schema, sort_keys=True).encode()).hexdigest()
