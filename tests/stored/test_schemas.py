"""Apache Avro judges today's schemas against those of every release."""

import json

import avro.schema
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from gangline.wire.codec import fingerprint_of
from gangline.wire.schemas import MESSAGES, schema_of
from tests.stored.samples import schemas_in

# In the order of an upgrade, their readers come before their writers. Old readers meet all others.
READERS_FIRST = {"Heartbeat", "FaultEvent", "NodeReport", "JournalRecord", "ExportedRecord"}


def today():
    return {kind.__name__: json.loads(json.dumps(schema_of(kind))) for kind in MESSAGES}


def breaks(old, new):
    for name in old:
        if name not in new:
            yield f"{name} is gone"
        elif fingerprint_of(old[name]) != fingerprint_of(new[name]):
            if name == "PublishedSchema":
                yield "PublishedSchema changed, and no other can be learnt without it"
            yield from _mismatches(f"old {name} cannot be read", new[name], old[name])
            if name not in READERS_FIRST:
                yield from _mismatches(f"old readers cannot read {name}", old[name], new[name])


def _mismatches(what, *reader_and_writer):
    parsed = (avro.schema.parse(json.dumps(each)) for each in reader_and_writer)
    verdict = ReaderWriterCompatibilityChecker().get_compatibility(*parsed)
    if verdict.compatibility is not SchemaCompatibilityType.compatible:
        yield f"{what}: {sorted(verdict.messages)}"


def test_old_data_old_producers_and_old_readers_survive(release):
    """Give a new field a default. Before a release, `python -m tools.write_stored` starts anew."""
    assert list(breaks(schemas_in(release), today())) == []


def field(schema, name):
    return next(each for each in schema["fields"] if each["name"] == name)


def adding(**more):
    return lambda schema: schema["fields"].append({"name": "extra", "type": "long"} | more)


def removing(name):
    return lambda schema: schema["fields"].remove(field(schema, name))


def events(schema):
    return field(schema, "events")["type"]["items"]


@pytest.mark.parametrize(
    ("name", "change", "verdict"),
    [
        ("Command", adding(default=0), None),
        ("Heartbeat", adding(), "old Heartbeat cannot be read"),
        ("Command", removing("sequence"), "old readers cannot read Command"),
        ("CancelJob", lambda schema: field(schema, "job").update(type="long"), "old CancelJob"),
        ("FaultEvent", lambda schema: field(schema, "kind")["type"]["symbols"].pop(), "old Fault"),
        ("PublishedSchema", adding(default=0), "PublishedSchema changed"),
        ("JournalRecord", lambda schema: events(schema).pop(), "old JournalRecord"),
        (
            "JournalRecord",
            lambda schema: events(schema).append({"type": "record", "name": "New", "fields": []}),
            None,
        ),
    ],
)
def test_the_judge_tells_safe_changes_from_others(name, change, verdict):
    new = today()
    change(new[name])
    found = list(breaks({name: today()[name]}, new))
    assert found[0].startswith(verdict) if verdict else found == []
