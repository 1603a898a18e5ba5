"""Avro schemas, generated from the model so that the two cannot drift apart."""

import json
import re
import typing
from collections.abc import Collection
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

import msgspec

from gangline.model import housekeeping, requests
from gangline.model.commands import Command, GangChunk
from gangline.model.faults import FaultEvent
from gangline.model.journal import ExportedRecord, JournalRecord
from gangline.model.nodes import Heartbeat, MonitorGap, NodeReport, Tick

NAMESPACE = "gangline"
Schema = Any

MESSAGES: tuple[type[msgspec.Struct], ...] = (
    Heartbeat,
    FaultEvent,
    Tick,
    NodeReport,
    MonitorGap,
    *get_args(requests.JobRequest),
    *get_args(requests.AdminRequest),
    JournalRecord,
    ExportedRecord,
    Command,
    GangChunk,
    housekeeping.DeadLetter,
    housekeeping.PublishedSchema,
    housekeeping.SnapshotChunk,
    housekeeping.LogRequest,
    housekeeping.RegistryIds,
)
_PRIMITIVES = {
    NoneType: "null",
    bool: "boolean",
    int: "long",
    float: "double",
    str: "string",
    bytes: "bytes",
}


def full_name(kind: type) -> str:
    return f"{NAMESPACE}.{kind.__name__}"


def bare(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def branches(annotation: Any) -> list[Any]:
    """The members of a union, or nothing for any other type."""
    if get_origin(annotation) in (UnionType, typing.Union):
        return [bare(branch) for branch in get_args(annotation)]
    return []


def is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)


@cache
def schema_of(kind: type[msgspec.Struct]) -> Schema:
    """Self-contained: each named type is defined where it is first used."""
    return _describe(kind, set()) | {"namespace": NAMESPACE}


def schema_of_fields(kind: type[msgspec.Struct], names: Collection[str]) -> Schema:
    """A record of only these fields, likewise self-contained."""
    defined: set[type] = {kind}
    fields = [_field(each, defined) for each in msgspec.structs.fields(kind) if each.name in names]
    return {"type": "record", "name": kind.__name__, "namespace": NAMESPACE, "fields": fields}


def schema_files() -> dict[str, str]:
    """What `schemas/` must hold."""
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "-", kind.__name__).lower() + ".avsc": (
            json.dumps(schema_of(kind), indent=2) + "\n"
        )
        for kind in MESSAGES
    }


def _describe(annotation: Any, defined: set[type]) -> Schema:
    annotation = bare(annotation)
    if annotation in _PRIMITIVES:
        return _PRIMITIVES[annotation]
    if members := branches(annotation):
        members.sort(key=lambda member: member is not NoneType)  # a default has the first type
        return [_describe(member, defined) for member in members]
    if get_origin(annotation) is list:
        return {"type": "array", "items": _describe(get_args(annotation)[0], defined)}
    if get_origin(annotation) is dict:
        return {"type": "map", "values": _describe(get_args(annotation)[1], defined)}
    if annotation in defined:
        return full_name(annotation)
    defined.add(annotation)
    named = {"name": annotation.__name__, "doc": " ".join(annotation.__doc__.split())}
    if issubclass(annotation, Enum):
        return {"type": "enum", **named, "symbols": [member.value for member in annotation]}
    fields = [_field(field, defined) for field in msgspec.structs.fields(annotation)]
    return {"type": "record", **named, "fields": fields}


def _field(field: msgspec.structs.FieldInfo, defined: set[type]) -> Schema:
    doc = next(note for note in get_args(field.type)[1:] if isinstance(note, str))
    described = {"name": field.name, "doc": doc, "type": _describe(field.type, defined)}
    if field.default_factory is not msgspec.NODEFAULT:
        described["default"] = msgspec.to_builtins(field.default_factory())
    elif field.default is not msgspec.NODEFAULT:
        described["default"] = msgspec.to_builtins(field.default)
    return described
