"""Read YAML and JSON files, within limits on size, nesting and expansion."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from gangline.model import limits
from gangline.model.base import Refused

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"
_ALIKE = bytes.maketrans(b"{}", b"[]")
_NOT_MARKS = bytes(set(range(256)) - set(b'{}[],"'))


def read_documents(path: Path) -> list[Any]:
    return parse_documents(read_file(path), str(path))


def read_file(path: Path) -> bytes:
    try:
        with (Path("/dev/stdin") if str(path) == "-" else path).open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from error
    _refuse_if_large(data, str(path))
    return data


def _refuse_if_large(data: bytes, source: str) -> None:
    if len(data) > limits.FILE_BYTES:
        raise Refused(f"{source}: is larger than the limit of {limits.FILE_BYTES >> 20} MiB")


def parse_documents(data: bytes, source: str) -> list[Any]:
    """Every scalar but null stays text, and each field's reader converts it.

    YAML's own guesses would turn `010` into 8, `1.10` into 1.1, `no` into false and `1:30:00`
    into 5400, none of which is what the writer of a command or a variable meant.
    """
    _refuse_if_large(data, source)
    try:
        # JSON writes an emoji as two escapes, which the quicker parser refuses.
        quick = None if re.search(rb"\\u[dD][89abAB]", data) else getattr(yaml, "CBaseLoader", None)
        events = yaml.parse(data, Loader=quick or yaml.BaseLoader)
        return [each for each in _Builder(events, source).documents() if each is not None]
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = " ".join(filter(None, [error.context, error.problem]))
        raise Refused(f"{source}: {where}not valid YAML or JSON: {cause}") from error
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise Refused(f"{source}: is not text in UTF-8 or UTF-16, at line {line}") from error
    except (ValueError, OverflowError) as error:  # the slower parser's, for a number out of range
        raise Refused(
            f"{source}: not valid YAML or JSON: an escape or version is too large"
        ) from error


def parse_json(data: bytes, source: str) -> Any:
    """Many times quicker than `parse_documents`, and numbers stay numbers."""
    _refuse_if_large(data, source)
    if len(data) > limits.FILE_NESTING:
        _check_outline(data, source)
    try:
        return msgspec.json.decode(data.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise Refused(f"{source}: not valid JSON: {error}") from error


def _check_outline(data: bytes, source: str) -> None:
    """Before anything is built, since `[]` takes twenty times as much memory as it does text."""
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ALIKE, _NOT_MARKS)
    # With no marks in it, as most are, a string is now `""`.
    outline = re.sub(rb'"[^"]*"', b"", marks.replace(b'""', b""))
    if outline.count(b",") + outline.count(b"[") > limits.FILE_VALUES:
        raise Refused(f"{source}: has more than the limit of {limits.FILE_VALUES:,} values")
    outline = outline.replace(b",", b"")
    for _ in range(limits.FILE_NESTING + 1):
        outline = outline.replace(b"[]", b"")
    if b"[]" in outline:
        raise Refused(f"{source}: nested deeper than the limit of {limits.FILE_NESTING}")


def _text(scalar: str) -> str:
    """Join surrogate pairs."""
    if scalar.isascii():
        return scalar
    return scalar.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class _Builder:
    """Counts values as it goes, an alias for all that it stands for."""

    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events, self._source = events, source
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._value(event, 0)

    def _value(self, event: Any, depth: int) -> Any:
        if depth > limits.FILE_NESTING:
            raise self._refusal(event, f"nested deeper than the limit of {limits.FILE_NESTING}")
        before = self._count
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(event, f"*{event.anchor} refers to nothing defined above it")
            value, size = self._anchors[event.anchor]
            self._count += size
        elif isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else _text(event.value)
            self._count += len(event.value) >> 6
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        self._count += 1
        if self._count > limits.FILE_VALUES:
            raise self._refusal(event, f"expands past the limit of {limits.FILE_VALUES:,} values")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = (value, self._count - before)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refusal(
                    event, "a key must be plain text; render a {{ template }} first"
                )
            value = self._value(next(self._events), depth)
            if (key := _text(event.value)) in own:
                raise self._refusal(event, f"{key} is given twice")
            if key != _MERGE:
                own[key] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise self._refusal(event, "<< must refer to a mapping")
                merged = other | merged
        return merged | own

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _refusal(self, event: Any, cause: str) -> Refused:
        return Refused(f"{self._source}: line {event.start_mark.line + 1}: {cause}")
