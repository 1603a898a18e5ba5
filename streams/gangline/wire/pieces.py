"""A record's fields in Avro lie end to end, so bytes that are at hand need not be written twice."""

import io
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter, call
from typing import Any

import fastavro
import msgspec

from gangline.wire.schemas import bare, schema_of_fields
from gangline.wire.unions import walker

_REMEMBERED = 16


class Piece:
    """Consecutive fields of one type: from `first`, or its beginning, up to `end`, or its end."""

    def __init__(self, kind: type[msgspec.Struct], first: str = "", end: str = "") -> None:
        names = kind.__struct_fields__
        self._names = names[names.index(first) if first else 0 : names.index(end) if end else None]
        self._whole = self._names == names
        self.schema = fastavro.parse_schema(schema_of_fields(kind, self._names))
        self._values = attrgetter(*self._names)
        self._recent: dict[bytes, bytes] = {}
        fields = [each for each in msgspec.structs.fields(kind) if each.name in self._names]
        self._walks = [
            (each.name, walk) for each in fields if (walk := walker(each.type, writing=True))
        ]
        # For a few texts and numbers, a call of fastavro costs several times the writing.
        plain = [_PLAIN[held] for each in fields if (held := bare(each.type)) in _PLAIN]
        self._plain = plain if len(plain) == len(fields) > 1 else None

    def of(self, value: msgspec.Struct) -> bytes:
        if self._plain:
            return b"".join(map(call, self._plain, self._values(value)))
        fields = value if self._whole else {name: getattr(value, name) for name in self._names}
        record, out = msgspec.to_builtins(fields, builtin_types=(bytes,)), io.BytesIO()
        for name, walk in self._walks:
            record[name] = walk(record[name])
        fastavro.schemaless_writer(out, self.schema, record)
        return out.getvalue()

    def recalled(self, value: msgspec.Struct) -> bytes:
        """As `of`, for fields that are likely to be as in a recent value."""
        # Not the values themselves, since maps that differ in order are equal.
        key = msgspec.msgpack.encode(self._values(value))
        if (data := self._recent.get(key)) is None:
            if len(self._recent) == _REMEMBERED:
                self._recent.clear()
            data = self._recent[key] = self.of(value)
        return data


@lru_cache(maxsize=1 << 15)
def long(number: int) -> bytes:
    fastavro.schemaless_writer(out := io.BytesIO(), "long", number)
    return out.getvalue()


def string(text: str) -> bytes:
    return long(len(data := text.encode())) + data


def array(items: list[bytes]) -> bytes:
    return b"".join([long(len(items)), *items, long(0)]) if items else long(0)


_PLAIN: dict[object, Callable[[Any], bytes]] = {int: long, str: string}
