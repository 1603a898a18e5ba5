"""Apache's own Avro library is the independent judge of our schemas and bytes."""

import io
import json
import random
from pathlib import Path

import avro.io
import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from msgspec.structs import replace

from gangline.core.records import Pool
from gangline.core.state import State
from gangline.model.faults import FaultEvent
from gangline.model.journal import JournalInput, JournalRecord
from gangline.model.nodes import Heartbeat, NodeReport
from gangline.model.requests import SubmitJob
from gangline.sim.torture.workloads import random_workload
from gangline.wire.codec import Decoder, UnknownSchema, Unreadable, encode, format_of
from gangline.wire.commands import encode_commands
from gangline.wire.journal import (
    RECORD_BYTES,
    BrokenJournal,
    Cursor,
    decode_events,
    encode_step,
    fold,
)
from gangline.wire.node_reports import encode_report
from gangline.wire.schemas import MESSAGES, schema_files, schema_of
from gangline.wire.specs import encode_request
from tests.support.rig import Rig, beat, running, spec
from tests.support.story import Story

FOLDER = Path(__file__).parents[2] / "schemas"


def apache(schema):
    return avro.schema.parse(json.dumps(schema))


def written_by_apache(schema, datum):
    out = io.BytesIO()
    avro.io.DatumWriter(schema).write(datum, avro.io.BinaryEncoder(out))
    return b"\xc3\x01" + schema.fingerprint() + out.getvalue()


def test_the_schema_files_are_those_of_the_model():
    """If this fails, run `make schemas`."""
    assert {file.name: file.read_text() for file in FOLDER.glob("*.avsc")} == schema_files()


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.avsc")), ids=lambda file: file.stem)
def test_every_record_and_field_has_a_doc(file):
    def check(value):
        for each in [value, *value["fields"]] if "fields" in value else []:
            assert len(each["doc"]) > 3
        return value

    json.loads(file.read_text(), object_hook=check)


@pytest.mark.parametrize("kind", MESSAGES)
def test_apache_computes_the_same_fingerprint(kind):
    assert format_of(kind).header == b"\xc3\x01" + apache(schema_of(kind)).fingerprint()


def test_apache_and_we_read_every_message_of_a_history():
    story, cursor, messages = Story(random_workload(5)), Cursor(), []

    def collect(inputs, events, commands):
        journalled = [JournalInput("", 0, each) for each in inputs]
        received = [encode(each) if n % 2 else None for n, each in enumerate(inputs)]
        assert encode_commands(commands) == [encode(each) for each in commands]
        for request in (each for each in inputs if isinstance(each, SubmitJob)):
            assert encode_request(request) == encode(request)
        for report in (each for each in inputs if isinstance(each, NodeReport)):
            assert encode_report(report, encode(report.heartbeat)) == encode(report)
        for _, data in encode_step(story.state, cursor, journalled, events, [], received):
            record = Decoder().decode(data, JournalRecord)
            assert (record.inputs, record.events) == (journalled, events)
            assert (data, decode_events(data)) == (encode(record), replace(record, inputs=[]))
            messages.append(record)
        messages.extend([*inputs, *commands])

    story.world.observers.append(collect)
    story.run()
    readers = {kind: avro.io.DatumReader(apache(schema_of(kind))) for kind in MESSAGES}
    for message in messages:
        stream = io.BytesIO(encode(message)[10:])
        datum = readers[type(message)].read(avro.io.BinaryDecoder(stream))
        assert stream.read() == b""
        assert list(datum) == list(message.__struct_fields__)
        assert Decoder().decode(encode(message), type(message)) == message


def test_older_and_newer_writers_are_resolved_once_their_schemas_are_known():
    ours = schema_of(FaultEvent)
    newer = ours | {"fields": [{"name": "extra", "type": "long", "default": 0}, *ours["fields"]]}
    older = ours | {"fields": ours["fields"][:4]}
    datum = {"id": "1", "node": "n", "device": 3, "code": "c"}
    for schema, more in [
        (older, {}),
        (newer, {"extra": 7, "kind": "occur", "message": "", "user": ""}),
    ]:
        verdict = ReaderWriterCompatibilityChecker().get_compatibility(apache(ours), apache(schema))
        assert verdict.compatibility is SchemaCompatibilityType.compatible
        decoder, data = Decoder(), written_by_apache(apache(schema), datum | more)
        with pytest.raises(UnknownSchema):
            decoder.decode(data, FaultEvent)
        decoder.learn(json.dumps(schema))
        assert decoder.decode(data, FaultEvent) == FaultEvent("1", "n", 3, "c")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "single-object"),
        (b'{"node": "n"}', "single-object"),
        (encode(FaultEvent("1", "n", 0, "c")), "does not belong"),
        (encode(beat("n"))[:-3], "not a valid Heartbeat"),
        (encode(beat("n")) + b"!!", "2 bytes follow"),
        (encode(beat("../etc")), r"\$\.node"),
        (encode(beat("n\n")), r"\$\.node"),
        (encode(beat("n", running("a", [-1]))), "devices"),
    ],
)
def test_garbage_is_refused_with_its_cause(data, cause):
    with pytest.raises(Unreadable, match=cause):
        Decoder().decode(data, Heartbeat)


def test_damaged_bytes_raise_nothing_but_unreadable():
    rng, decoder, good, refused = random.Random(1), Decoder(), encode(beat("n", running("a"))), 0
    for _ in range(5000):
        data = bytearray(good)
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(10, len(data))] = rng.randrange(256)
        try:
            decoder.decode(bytes(data), Heartbeat)
        except Unreadable:
            refused += 1
    assert refused > 2500


def test_a_large_step_is_split_into_chained_records_that_fold_to_the_same_state():
    rig, cursor = Rig(), Cursor()
    reports = [rig.report(beat(f"node-{n}".ljust(120, "x"))) for n in range(6000)]
    rig.step(*reports)
    inputs = [JournalInput("node-changes", 0, each) for each in reports]
    parts = [data for _, data in encode_step(rig.state, cursor, inputs, rig.events, [])]
    records = [Decoder().decode(data, JournalRecord) for data in parts]
    assert max(map(len, parts)) <= RECORD_BYTES < sum(map(len, parts))
    assert [each.last for each in records] == [False] * (len(parts) - 1) + [True]
    state, reading = State(Pool(0)), Cursor()
    for offset, (record, data) in enumerate(zip(records, parts, strict=True)):
        fold(state, reading, record, data, offset)
    assert (state.nodes, reading.digest) == (rig.state.nodes, cursor.digest)
    with pytest.raises(BrokenJournal):
        fold(State(Pool(0)), Cursor(), records[1], parts[1], 1)


def test_jobs_whose_variables_differ_only_in_order_each_keep_their_own():
    rig, orders = Rig(2), [["A", "B"], ["B", "A"]]
    role = spec().roles[0]
    programs = [replace(role.program, env=dict.fromkeys(names, "")) for names in orders]
    requests = [rig.submit(replace(spec(), roles=[replace(role, program=p)])) for p in programs]
    assert [encode_request(each) for each in requests] == [encode(each) for each in requests]
    commands = rig.step(*requests).values()
    assert encode_commands(commands) == [encode(each) for each in commands]
