"""One option of a request: its resources as a replica's shape."""

import re
from typing import Any

from msgspec.structs import replace

from gangline.formats import fields as f
from gangline.formats.hippo.messages import Notes
from gangline.formats.hippo.resources import DEVICE_KINDS, Resource, Type, quantities
from gangline.model.hippo import DEVICE_LABEL, TOLERATION
from gangline.model.shapes import Labels, Rules, Shape

_PORT = re.compile(r"(?:port-tcp-)?([0-9]{1,9})")
_LABEL_RULES = {
    Type.PROHIBIT_TEXT: "forbid",
    Type.PREFER_TEXT: "prefer",
    Type.PREFER_PROHIBIT_TEXT: "avoid",
}


def option_shape(resources: list[Resource], base: Rules, fields: f.Fields, notes: Notes) -> Shape:
    """`base` holds the rules that the request sets for all its options."""
    amounts = {name: amount for name, amount in quantities(resources, notes).items() if amount}
    rules = _Rules(fields, notes, own_address="ip" in amounts)
    for each in resources:
        rules.add(each)
    if kinds := [kind for kind in DEVICE_KINDS if kind in amounts]:
        rules.labels["forbid"][DEVICE_LABEL] = [kind for kind in DEVICE_KINDS if kind not in kinds]
    if len(kinds) > 1:
        fields.complain("resources", "asks for both gpu and npu, but a replica has one kind")
    changes: dict[str, Any] = _without_repeats(rules.lists)
    changes |= {rule: _without_repeats(labels) for rule, labels in rules.labels.items()}
    return Shape(
        devices=sum(amounts.pop(kind) for kind in kinds),
        cpu_milli=amounts.pop("cpu", 0),
        memory_mib=amounts.pop("mem", 0),
        resources=amounts,
        rules=replace(base, **changes),
    )


def _without_repeats(lists: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {key: list(dict.fromkeys(values)) for key, values in lists.items()}


class _Rules:
    def __init__(self, fields: f.Fields, notes: Notes, *, own_address: bool) -> None:
        self._fields, self._notes, self._own_address = fields, notes, own_address
        self.labels: dict[str, Labels] = {key: {} for key in ("require", *_LABEL_RULES.values())}
        self.lists: dict[str, list[str | int]] = {
            key: [] for key in ("dedicated", "tolerate", "exclusive", "ports")
        }

    def add(self, resource: Resource) -> None:
        key, values = resource.label
        if resource.type is Type.TEXT:
            self._require(key, values)
        elif resource.type in _LABEL_RULES:
            self.labels[_LABEL_RULES[resource.type]].setdefault(key, []).extend(values)
        elif resource.type is Type.EXCLUDE_TEXT:
            self._dedicate(resource)
        elif resource.type is Type.EXCLUSIVE:
            self._lock(resource)
        elif resource.type is Type.SCALAR_CMP:
            self._notes.append(resource.noted("is not checked; nodes have no thresholds"))
        elif resource.type is Type.SCALAR and resource.one_of:
            self._notes.append(resource.noted(f"gets any one whole {resource.one_of}"))

    def _require(self, key: str, values: list[str]) -> None:
        required, allowed = self.labels["require"], set(values)
        required[key] = [value for value in required.get(key, values) if value in allowed]
        if not required[key]:
            self._fields.complain("resources", f"requires two values of {key[:60]!r} at once")

    def _dedicate(self, resource: Resource) -> None:
        key, values = resource.label
        valued = "=" in resource.name
        if key.startswith(TOLERATION):
            self.lists["tolerate"].append(key.removeprefix(TOLERATION))
            if valued:
                self._notes.append(resource.noted("tolerates every value of its key"))
            return
        # The value is a label, so that a toleration of the key alone covers it.
        self.lists["dedicated"].append(key)
        if valued:
            self._require(key, values[:1])
        if len(values) > 1:
            self._notes.append(resource.noted("only its first value counts"))

    def _lock(self, resource: Resource) -> None:
        name = resource.name.replace(":", "-")
        if self._own_address:
            self._notes.append(resource.noted("does not apply to a slot with its own ip"))
        elif port := _PORT.fullmatch(name):
            self.lists["ports"].append(int(port[1]))
        else:
            self.lists["exclusive"].append(name)
