"""Build plain values from YAML's events, within the limits on nesting and expansion."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from gangline.model import limits
from gangline.model.base import Refused

_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_MERGE = "<<"


def parse_yaml(data: bytes, source: str) -> list[Any]:
    """Its documents, but for the empty ones."""
    try:
        # JSON writes an emoji as two escapes, which the quicker parser refuses.
        quick = None if re.search(rb"\\u[dD][89abAB]", data) else getattr(yaml, "CBaseLoader", None)
        builder = _Builder((quick or yaml.BaseLoader)(data).get_event, source)
        return [each for each in builder.documents() if each is not None]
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


def joined_surrogates(scalar: str) -> str:
    if scalar.isascii():
        return scalar
    return scalar.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class _Builder:
    """Counts values as it goes, an alias for all that it stands for."""

    def __init__(self, next_event: Callable[[], Any], source: str) -> None:
        self._next_event, self._source = next_event, source
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0

    def documents(self) -> Iterator[Any]:
        while event := self._next_event():
            if isinstance(event, yaml.NodeEvent):
                yield self._value(event, 0)

    def _value(self, event: Any, depth: int) -> Any:
        if depth > limits.FILE_NESTING:
            raise self._refusal(event, f"nested deeper than the limit of {limits.FILE_NESTING}")
        before, kind = self._count, type(event)
        value: Any
        if kind is ScalarEvent:
            text = event.value
            value = None if text in _NULLS and not event.style else joined_surrogates(text)
            self._count += len(text) >> 6
        elif kind is AliasEvent:
            if event.anchor not in self._anchors:
                raise self._refusal(event, f"*{event.anchor} refers to nothing defined above it")
            value, size = self._anchors[event.anchor]
            self._count += size
        elif kind is SequenceStartEvent:
            value = []
            while type(item := self._next_event()) is not SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        else:
            value = self._mapping(depth + 1)
        self._count += 1
        if self._count > limits.FILE_VALUES:
            raise self._refusal(event, f"expands past the limit of {limits.FILE_VALUES:,} values")
        if event.anchor and kind is not AliasEvent:
            self._anchors[event.anchor] = (value, self._count - before)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: list[dict[str, Any]] = []
        while type(event := self._next_event()) is ScalarEvent:
            value = self._value(self._next_event(), depth)
            if (key := joined_surrogates(event.value)) in own:
                raise self._refusal(event, f"{key} is given twice")
            if key != _MERGE or event.style:
                own[key] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise self._refusal(event, "<< must refer to a mapping")
                merged.append(other)
        if type(event) is not MappingEndEvent:
            raise self._refusal(event, "a key must be plain text; render a {{ template }} first")
        if not merged:
            return own
        # The mapping's own keys win, and then those that were merged first.
        return {key: value for each in (*reversed(merged), own) for key, value in each.items()}

    def _refusal(self, event: Any, cause: str) -> Refused:
        return Refused(f"{self._source}: line {event.start_mark.line + 1}: {cause}")
