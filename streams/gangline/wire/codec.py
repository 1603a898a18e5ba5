"""Avro's single-object encoding: two marker bytes, the schema's fingerprint, then the data."""

import contextlib
import io
import json
from functools import cache
from typing import Any, TypeVar

import fastavro
import msgspec
from fastavro.read import SchemaResolutionError
from fastavro.schema import fingerprint, to_parsing_canonical_form

from gangline.wire.schemas import MESSAGES, Schema, full_name, schema_of
from gangline.wire.unions import walker
from gangline.wire.vetting import vet_schema

MARKER = b"\xc3\x01"
HEADER_BYTES = 10
# A schema registry's framing begins with one of these, and goes on with an id or a GUID.
BY_ID, BY_GUID = b"\x00", b"\x01"
PREFIX_BYTES = {BY_ID: 5, BY_GUID: 17}

M = TypeVar("M", bound=msgspec.Struct)


class Unreadable(Exception):
    """The bytes are not a valid message of an expected kind."""


class UnknownSchema(Unreadable):
    """The writer's schema is neither ours nor, so far as we have read, published."""


class RegistryFramed(Unreadable):
    """Only a schema registry can say what the writer's schema is."""

    def __init__(self) -> None:
        super().__init__(
            "framed for a schema registry, under an id that this cluster does not know;"
            " it has no GANGLINE_REGISTRY_URL to ask"
        )


def registry_prefix(data: bytes) -> bytes:
    """The bytes by which it names a schema in a registry; empty if it does not."""
    length = PREFIX_BYTES.get(data[:1], 0)
    return data[:length] if len(data) >= length else b""


def fingerprint_of(schema: Schema) -> bytes:
    return bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


class Format:
    """One message type's schema and conversions."""

    def __init__(self, kind: type[msgspec.Struct]) -> None:
        self.kind = kind
        self.schema = fastavro.parse_schema(schema_of(kind))
        self.header = MARKER + fingerprint_of(schema_of(kind))
        self._name_branches = walker(kind, writing=True)
        self._tag_branches = walker(kind, writing=False)

    def to_avro(self, message: msgspec.Struct) -> Any:
        record = msgspec.to_builtins(message, builtin_types=(bytes,))
        return self._name_branches(record) if self._name_branches else record

    def from_avro(self, record: Any) -> Any:
        """The record must have been read with `return_record_name` and its override."""
        record = self._tag_branches(record) if self._tag_branches else record
        return msgspec.convert(record, self.kind, builtin_types=(bytes,))

    def read(self, stream: io.BytesIO, writer: Schema, reader: Schema = None, **rest: Any) -> Any:
        """`rest` gives the fields that the schemas leave out."""
        try:
            record: Any = fastavro.schemaless_reader(
                stream, writer, reader, return_record_name=True, return_record_name_override=True
            )
            record.update(rest)
            return self.from_avro(record)
        except SchemaResolutionError as error:
            raise Unreadable(
                f"this {self.kind.__name__} holds something that this release does not know;"
                " if a later one wrote it, upgrade"
            ) from error
        except Exception as error:  # fastavro raises many kinds for malformed data
            cause = str(error)[:500] or type(error).__name__
            raise Unreadable(f"not a valid {self.kind.__name__}: {cause}") from error


@cache
def format_of(kind: type[msgspec.Struct]) -> Format:
    return Format(kind)


def encode(message: msgspec.Struct) -> bytes:
    form, out = format_of(type(message)), io.BytesIO()
    out.write(form.header)
    fastavro.schemaless_writer(out, form.schema, form.to_avro(message))
    return out.getvalue()


class Decoder:
    """Reads our own schemas, and any other version of them that it has been taught."""

    def __init__(self) -> None:
        self._writers: dict[bytes, tuple[Format, Schema | None]] = {
            format_of(kind).header: (format_of(kind), None) for kind in MESSAGES
        }

    def learn(self, text: str) -> bytes | None:
        """Returns the header of that schema's messages, or None if they are none of ours."""
        try:
            vet_schema(schema := json.loads(text))
            parsed: Any = fastavro.parse_schema(schema)
            header, name = MARKER + fingerprint_of(schema), parsed["name"]
        except Exception as error:  # fastavro raises many kinds for a malformed schema
            raise Unreadable(f"not a record schema: {error}") from error
        for kind in MESSAGES:
            if full_name(kind) == name:
                self._writers.setdefault(header, (format_of(kind), parsed))
                return header
        return None

    def lacks_schema(self, data: bytes) -> bool:
        return data.startswith(MARKER) and data[:HEADER_BYTES] not in self._writers

    def writer_of(self, data: bytes) -> tuple[Format, Schema | None]:
        if self.lacks_schema(data):
            raise UnknownSchema(f"no schema is published as {data[2:HEADER_BYTES].hex()}")
        return self._writers[data[:HEADER_BYTES]]

    def fields(self, data: bytes) -> tuple[str, Any] | None:
        """The name and fields of a message that is Avro but breaks a rule, for people to see."""
        with contextlib.suppress(Exception):  # fastavro raises many kinds for malformed data
            form, writer = self.writer_of(data)
            stream = io.BytesIO(data[HEADER_BYTES:])
            return form.kind.__name__, fastavro.schemaless_reader(stream, writer or form.schema)
        return None

    def decode(self, data: bytes | None, *kinds: type[M]) -> M:
        if not data or len(data) < HEADER_BYTES or not data.startswith(MARKER):
            if data and registry_prefix(data):
                raise RegistryFramed
            raise Unreadable("not Avro single-object encoding, which starts with C3 01")
        form, writer = self._writers.get(data[:HEADER_BYTES]) or self.writer_of(data)
        if form.kind not in kinds:
            raise Unreadable(f"a {form.kind.__name__} does not belong on this topic")
        stream = io.BytesIO(data)
        stream.seek(HEADER_BYTES)
        message: M = form.read(stream, writer or form.schema, writer and form.schema)
        if stream.tell() < len(data):
            raise Unreadable(f"{len(data) - stream.tell()} bytes follow the {form.kind.__name__}")
        return message
