"""Lists of `{type, name, amount}`, and their quantities in Gangline's names and units."""

import re
import unicodedata
from collections import Counter
from enum import IntEnum
from typing import NamedTuple

from gangline.formats import fields as f
from gangline.formats.hippo.messages import Notes, enum, int32, repeated
from gangline.model.hippo import CPU_MILLI, DISK_PREFIX
from gangline.model.validation import Problem

# Gangline counts devices of any kind alike. DEVICE_LABEL keeps GPUs and NPUs apart.
DEVICE_KINDS = ("gpu", "npu")
_MEANT = {name: name for name in ("cpu", "mem", *DEVICE_KINDS)} | {
    "memory": "mem",
    "devices": "gpu",
}
_ONE_OF = {
    "gpu": re.compile(r"/dev/nvidia\d+"),
    "fpga": re.compile(r"/dev/xdma\d+"),
    "ip": re.compile(r"ip_.+"),
}


class Type(IntEnum):
    SCALAR = 0
    TEXT = 1
    EXCLUDE_TEXT = 2
    QUEUE_NAME = 3
    EXCLUSIVE = 4
    PREFER_TEXT = 5
    PROHIBIT_TEXT = 6
    SCALAR_CMP = 7
    PREFER_PROHIBIT_TEXT = 8


class Resource(NamedTuple):
    type: Type
    name: str
    amount: int | None

    @property
    def label(self) -> tuple[str, list[str]]:
        """`key=a/b` is a key and its values. A bare name is its own value."""
        key, valued, values = self.name.partition("=")
        return key, values.split("/") if valued else [key]

    @property
    def one_of(self) -> str | None:
        """The quantity of which it names a single item, as `/dev/nvidia0` does of `gpu`."""
        return next((name for name, item in _ONE_OF.items() if item.fullmatch(self.name)), None)

    def noted(self, cause: str) -> Problem:
        return Problem(f"{self.type.name} {self.name[:60]!r}", cause)


_type = enum(Type)


def take_resources(fields: f.Fields, key: str) -> list[Resource]:
    resources = []
    for each in repeated(fields, key):
        kind, name = each.take("type", _type, Type.SCALAR), each.need("name", _name, "unnamed")
        meant = _MEANT.get(unicodedata.normalize("NFKC", name).lower().strip("."), name)
        if kind is Type.SCALAR and meant != name:
            each.complain("name", f"{name!r} would be a resource of its own; write {meant}")
        resources.append(Resource(kind, name, each.take("amount", int32, None)))
    return resources


def quantities(resources: list[Resource], notes: Notes) -> dict[str, int]:
    """The scalars, with `cpu` in thousandths, `mem` in MiB and other sizes in bytes."""
    totals, items = Counter[str](), Counter[str]()
    for each in resources:
        if each.type is not Type.SCALAR:
            continue
        if quantity := each.one_of:
            items[quantity] += each.amount != 0
        elif each.amount is None and each.name == "ip":
            totals["ip"] += 1
        elif each.amount is None:
            notes.append(each.noted("has no amount, and is left out"))
        else:
            totals[each.name] += each.amount * _unit(each.name)
    # A total and a list of items describe the same devices.
    return {name: max(totals[name], items[name]) for name in [*totals, *items]}


def _unit(name: str) -> int:
    if name == "gpu-mem" or name.startswith(DISK_PREFIX):
        return 2**20
    return CPU_MILLI if name == "cpu" else 1


def _name(value: object) -> str:
    if not (name := f.word(value)) or name.startswith("="):
        raise ValueError("must be a name, or key=value")
    return name
