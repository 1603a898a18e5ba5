"""Bridge msgspec's tagged dicts and fastavro's (name, dict) pairs for unions of records.

Given a bare dict, fastavro would validate it against each branch in turn, which costs more than
writing it. Only the paths that lead to such a union are walked.
"""

from collections.abc import Callable
from types import NoneType
from typing import Any, get_args, get_origin

import msgspec

from gangline.wire.schemas import NAMESPACE, bare, branches, is_record

Walk = Callable[[Any], Any]


def walker(annotation: Any, *, writing: bool) -> Walk | None:
    """A function that converts a value of this type in place, or None if none is needed."""
    annotation = bare(annotation)
    if get_origin(annotation) is list:
        each = walker(get_args(annotation)[0], writing=writing)
        return each and (lambda items: [each(item) for item in items])
    if is_record(annotation):
        return _record_walker(annotation, writing)
    members = [member for member in branches(annotation) if member is not NoneType]
    if len(members) == 1:
        inner = walker(members[0], writing=writing)
        return inner and (lambda value: None if value is None else inner(value))
    return _union_walker(members, writing) if members else None


def _record_walker(kind: type[msgspec.Struct], writing: bool) -> Walk | None:
    fields = msgspec.structs.fields(kind)
    walks = [(each.name, walk) for each in fields if (walk := walker(each.type, writing=writing))]

    def walk_record(record: dict[str, Any]) -> dict[str, Any]:
        for name, walk in walks:
            record[name] = walk(record[name])
        return record

    return walk_record if walks else None


def _union_walker(members: list[Any], writing: bool) -> Walk:
    walks = {member.__name__: walker(member, writing=writing) for member in members}
    prefix = f"{NAMESPACE}."

    def name_branch(record: dict[str, Any]) -> tuple[str, Any]:
        walk = walks[name := record["type"]]
        return prefix + name, walk(record) if walk else record

    def tag_branch(pair: tuple[str, dict[str, Any]]) -> Any:
        record = pair[1]
        record["type"] = name = pair[0].removeprefix(prefix)
        return walk(record) if (walk := walks[name]) else record

    return name_branch if writing else tag_branch
