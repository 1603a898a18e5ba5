"""Hippo's protobuf messages as JSON: enums, repeated fields, and what cannot be honoured."""

import re
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from functools import cache
from typing import Any, TypeVar

from gangline.formats import fields as f
from gangline.model.units import parse_whole
from gangline.model.validation import Problem

E = TypeVar("E", bound=IntEnum)
# Fields that were read but not honoured, each with what happens instead.
Notes = list[Problem]

int32 = f.within(parse_whole, 0, 2**31 - 1)


def enum(kind: type[E]) -> Callable[[object], E]:
    """By name or by number: protobuf's JSON writes the one, and Go's the other."""
    choose: Callable[[object], E] = f.choice(_spellings(kind))
    return lambda value: choose(f.word(value).removesuffix(".0"))


@cache
def _spellings(kind: type[IntEnum]) -> dict[str, Any]:
    return {each.name.lower(): each for each in kind} | {str(each.value): each for each in kind}


def inner(fields: f.Fields, key: str) -> f.Fields:
    """The caller finishes it."""
    return fields.within(key, fields.take(key, f.mapping, {}))


def repeated(fields: f.Fields, key: str) -> Iterator[f.Fields]:
    for index, entry in enumerate(fields.take(key, f.items, [])):
        message = fields.within(f"{key}[{index}]", entry)
        if isinstance(entry, dict):
            yield message
            message.finish()


def parameters(fields: f.Fields, key: str) -> list[tuple[str, str]]:
    return [
        (each.take("key", f.text, ""), each.take("value", f.text, ""))
        for each in repeated(fields, key)
    ]


def anything(value: object) -> object:
    return value


def pass_over(fields: f.Fields, notes: Notes, causes: Mapping[str, str]) -> None:
    """Take fields that have no counterpart, and note those that say anything."""
    for key, cause in causes.items():
        if fields.take(key, anything, None) not in (None, "", [], {}, 0, "0", "false"):
            notes.append(Problem(key, cause))


def host_of(address: str) -> str:
    """A slave's address ends with its port, which allow and deny lists leave out."""
    return re.sub(r"\A(?:\[(.*)\]|([^:]*)):\d+\Z", r"\1\2", address)
