"""Learn a document's JSON Schema by watching which keys its reader takes, and with which parser.

A schema gives each value in its plain form. The readers also take others, such as "8" for 8.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from gangline.formats import fields as f
from gangline.model import units
from gangline.model.validation import Problem

T = TypeVar("T")
D = TypeVar("D")
Schema = dict[str, Any]
Parser = Callable[[object], Any]

_PARSERS: dict[Parser, Schema] = {
    units.parse_whole: {"type": "integer"},
    units.parse_duration: {"type": "string", "examples": ["90s", "1h30m"]},
    units.parse_memory: {"type": "string", "examples": ["16Gi"]},
    units.parse_cpu: {"type": ["number", "string"], "examples": [4, "500m"]},
    units.parse_devices: {"type": ["number", "string"], "examples": [8, 0.25]},
    units.parse_amount: {"type": ["number", "string"], "examples": [2, "100Gi"]},
}
# A parser that returns one of these takes the same.
_UNCHANGED = (str, bool, list[str], list[Any], dict[str, str], dict[str, Any], dict[str, list[str]])


def schema_of_reader(
    read: Callable[[f.Fields], object], sample: object, by_key: Mapping[str, Schema]
) -> Schema:
    """The sample leads the reader into each nested part. `by_key` goes before a key's parser."""
    read(watcher := _Watcher(sample, [], by_key))
    return watcher.schema


class _Watcher(f.Fields):
    def __init__(
        self, document: object, problems: list[Problem], by_key: Mapping[str, Schema]
    ) -> None:
        super().__init__(document, problems)
        self._by_key = by_key
        self._properties: dict[str, Schema] = {}
        self.schema: Schema = {
            "type": "object",
            "properties": self._properties,
            "additionalProperties": False,
        }

    def take(self, key: str, parse: Callable[[object], T], default: D) -> T | D:
        known = self._by_key.get(key) or _schema_of_parser(parse)
        self._properties.setdefault(key, dict(known))
        return super().take(key, parse, default)

    def need(self, key: str, parse: Callable[[object], T], stand_in: T) -> T:
        self.schema.setdefault("required", []).append(key)
        return super().need(key, parse, stand_in)

    def within(self, key: str, document: object) -> f.Fields:
        """The key is `topology`, `roles.NAME` or `stages[0]`."""
        inner = _Watcher(document, self.problems, self._by_key)
        name, *rest = re.split(r"([.\[])", key)
        if not rest:
            self._properties[name] = inner.schema
        elif rest[0] == ".":
            self._properties[name] = {"type": "object", "additionalProperties": inner.schema}
        else:
            self._properties[name] = {"type": "array", "items": inner.schema}
        return inner


def _schema_of_parser(parse: Parser) -> Schema:
    """Any value at all, for a parser that tells nothing of itself."""
    if parse in _PARSERS:
        return _PARSERS[parse]
    made_by, given = parse.__qualname__.partition(".")[0], inspect.getclosurevars(parse).nonlocals
    if made_by == f.choice.__name__:
        return {"type": "string", "enum": list(map(str, given["options"]))}
    if made_by == f.each.__name__:
        return {"type": "array", "items": _schema_of_parser(given["parse"])}
    if made_by == f.each_value.__name__:
        return {"type": "object", "additionalProperties": _schema_of_parser(given["parse"])}
    if made_by == f.within.__name__ and given["parse"] is not units.parse_whole:
        return _schema_of_parser(given["parse"])
    if made_by in (f.within.__name__, f.number.__name__):
        kind = "integer" if made_by == f.within.__name__ else "number"
        return {"type": kind, "minimum": given["least"], "maximum": given["most"]}
    returns = inspect.get_annotations(parse).get("return")
    if isinstance(returns, type) and issubclass(returns, StrEnum):
        return {"type": "string", "enum": [each.value for each in returns]}
    return msgspec.json.schema(returns) if returns in _UNCHANGED else {}
