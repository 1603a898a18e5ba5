"""A problem with a field, and the checks that many fields share."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from gangline.model import limits
from gangline.model.base import NAME_PATTERN
from gangline.model.units import format_duration

_NAME = re.compile(NAME_PATTERN)
_NOT_TEXT = re.compile("[\ud800-\udfff]")


class Problem(NamedTuple):
    field: str
    cause: str

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause


def name_problems(field: str, name: str) -> list[Problem]:
    if len(name) > limits.NAME_LENGTH:
        return [Problem(field, f"is longer than {limits.NAME_LENGTH} characters")]
    if not _NAME.match(name):
        rule = "must start with a letter or digit and hold only those, '.', '_' and '-'"
        return [Problem(field, f"{name!r} {rule}")]
    return []


def outside(field: str, value: int, least: int, most: int) -> list[Problem]:
    if least <= value <= most:
        return []
    return [Problem(field, f"must be from {least:,} to {most:,}, not {value:,}")]


def duration_problems(field: str, value: int | None, least: int) -> list[Problem]:
    if value is None or least <= value <= limits.DURATION_MS:
        return []
    bounds = f"{format_duration(least)} to {format_duration(limits.DURATION_MS)}"
    return [Problem(field, f"must be from {bounds}")]


def text_problems(field: str, text: str) -> Iterator[Problem]:
    if "\0" in text:
        yield Problem(field, "holds a NUL character")
    if not text.isascii() and _NOT_TEXT.search(text):
        yield Problem(field, "holds bytes that are not UTF-8")


def size_problems(value: msgspec.Struct, what: str) -> Iterator[Problem]:
    """Whatever passes fits one Kafka message."""
    try:
        size = len(msgspec.json.encode(value))
    except UnicodeEncodeError:
        yield Problem("", f"{what} holds bytes that are not UTF-8")
        return
    if size > limits.SPEC_BYTES:
        most = limits.SPEC_BYTES // 1024
        yield Problem("", f"{what} takes {size // 1024:,} KiB, and the limit is {most} KiB")
