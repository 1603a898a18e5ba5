"""Prints, for each message, the cause that is expected and the refusal that it got."""

import json
from functools import partial

from msgspec.structs import replace

from gangline.formats.documents import parse_json
from gangline.formats.jobs import read_jobs
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.faults import FaultEvent
from gangline.model.nodes import Device, Heartbeat, Registration
from gangline.wire.codec import HEADER_BYTES, Decoder, Unreadable, encode
from gangline.wire.pieces import long
from gangline.wire.schemas import schema_of

OFFER = Registration("host", 1, 1)


def heartbeat(**offer):
    return encode(Heartbeat("n", "boot", "session", 1, replace(OFFER, **offer)))


def promising(count):
    """In place of the count of devices."""
    before, _, after = heartbeat(devices=[Device(0, "MARK")]).partition(b"\x02\x00\x08MARK")
    assert after
    return before + count + after


def publish(extra):
    fields = [{"name": "extra", "type": extra}]
    Decoder().learn(json.dumps(schema_of(FaultEvent) | {"fields": fields}))


def record(name, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def nested(depth, wrap):
    schema = record("R0", a="long")
    for level in range(depth):
        schema = wrap(schema, level)
    return schema


def cases():
    for cause, data in [
        ("not a valid Heartbeat", promising(long(2**62))),
        ("not a valid Heartbeat", promising(long(-(2**62)) + long(2**62))),
        ("not a valid Heartbeat", heartbeat()[:HEADER_BYTES] + long(2**62)),
        ("not a valid Heartbeat", heartbeat()[:HEADER_BYTES] + b"\xff" * limits.MESSAGE_BYTES),
        ("<= 128 - at `$.registration.queues", heartbeat(queues=["q"] * 500_000)),
        ("<= 128 - at `$.registration.labels", heartbeat(labels={f"{n}": "" for n in range(129)})),
        ("length <= 1024", heartbeat(labels={"a": "x" * 1025})),
    ]:
        yield cause, partial(Decoder().decode, data, Heartbeat)
    for cause, schema in [
        ("next to no bytes", {"type": "array", "items": "null"}),
        ("next to no bytes", {"type": "map", "values": record("Empty")}),
        ("next to no bytes", {"type": "array", "items": {"type": "fixed", "name": "F", "size": 0}}),
        ("contains itself", record("Link", next=["null", "Link"])),
        ("limit of 64", nested(100, lambda inner, _: {"type": "array", "items": inner})),
        ("20,000 fields", nested(50, lambda inner, n: record(f"R{n + 1}", a=inner, b=f"R{n}"))),
    ]:
        yield cause, partial(publish, schema)
    for cause, body in [
        ("1,000,000 values", b"[" + b"[]," * 5_000_000 + b"[]]"),
        ("limit of 32", b'{"a":' * 40 + b"1" + b"}" * 40),
        ("not valid JSON", b"[" * 900_000),
        ("limit of 16 MiB", b" " * (limits.FILE_BYTES + 1)),
        ("and more", b"[" + b"{}," * 99_999 + b"{}]"),
    ]:
        yield cause, lambda body=body: read_jobs([parse_json(body, "request")], "request", "")


def refusal(attempt):
    try:
        attempt()
    except (Refused, Unreadable) as error:
        return str(error)
    return "it was accepted"


if __name__ == "__main__":
    print(json.dumps([(cause, refusal(attempt)) for cause, attempt in cases()]))
