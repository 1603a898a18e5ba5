"""Refuse a writer's schema under which a few bytes could take any time, memory or stack to read.

Under any other, each item of an array or a map takes a byte, so a length that promises more than
the record holds ends in an error as soon as the bytes do.
"""

from typing import Any, NamedTuple

from gangline.model import limits

_PRIMITIVES = ("boolean", "int", "long", "float", "double", "bytes", "string")
# Values that one byte may stand for. Records within records take no bytes of their own.
_VALUES_PER_BYTE = 8


class _Cost(NamedTuple):
    fields: int  # with every name spelt out
    depth: int
    values: int  # in the shortest datum
    size: int  # of that, in bytes


def vet_schema(schema: Any) -> None:
    """Takes the schema as JSON gives it. Raises ValueError."""
    _check_density(_Vetting().cost(schema, "", 0))


def _check_density(cost: _Cost) -> None:
    if cost.values > _VALUES_PER_BYTE * cost.size:
        raise ValueError("it has items that take next to no bytes")


class _Vetting:
    def __init__(self) -> None:
        self._named: dict[str, _Cost] = {}

    def cost(self, schema: Any, namespace: str, level: int) -> _Cost:
        cost = self._cost(schema, namespace, level + 1) if level < limits.SCHEMA_NESTING else None
        if cost is None or level + cost.depth > limits.SCHEMA_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {limits.SCHEMA_NESTING}")
        if cost.fields > limits.SCHEMA_FIELDS:
            raise ValueError(f"it has more than the limit of {limits.SCHEMA_FIELDS:,} fields")
        return cost

    def _cost(self, schema: Any, namespace: str, level: int) -> _Cost:
        kind = schema["type"] if isinstance(schema, dict) else schema
        if isinstance(kind, list):
            branches = [self.cost(each, namespace, level) for each in kind]
            for each in branches:
                _check_density(each._replace(size=each.size + 1))
            return _around(branches)._replace(values=1, size=1)
        if kind in ("array", "map"):
            item = self.cost(schema["items" if kind == "array" else "values"], namespace, level)
            _check_density(item)
            return _around([item])._replace(values=1, size=1)
        if kind in ("record", "error", "enum", "fixed"):
            return self._define(schema, namespace, level)
        if kind == "null" or kind in _PRIMITIVES:
            return _Cost(1, 1, 1, int(kind != "null"))
        if (known := self._named.get(_full_name(kind, namespace))) is None:
            raise ValueError(f"{kind[:100]} contains itself, or is not defined")
        return known

    def _define(self, schema: dict[str, Any], namespace: str, level: int) -> _Cost:
        name = _full_name(schema["name"], schema.get("namespace", namespace))
        if schema["type"] in ("enum", "fixed"):
            cost = _Cost(1, 1, 1, 1 if schema["type"] == "enum" else schema["size"])
        else:
            inner = name.rpartition(".")[0]
            cost = _around([self.cost(each["type"], inner, level) for each in schema["fields"]])
        self._named[name] = cost
        return cost


def _around(parts: list[_Cost]) -> _Cost:
    return _Cost(
        1 + sum(each.fields for each in parts),
        1 + max((each.depth for each in parts), default=0),
        1 + sum(each.values for each in parts),
        sum(each.size for each in parts),
    )


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"
