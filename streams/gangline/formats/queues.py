"""The `queues` of a policy file."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from gangline.formats import fields as f
from gangline.formats.reservations.terms import parse_terms, terms_document
from gangline.formats.shapes import labels
from gangline.formats.values import names, nonzero_duration, priority
from gangline.model import limits
from gangline.model.queues import MOST_WEIGHT, Queue, QueueState, Quota, lineage
from gangline.model.shapes import CPU, DEVICES, MEMORY, from_milli
from gangline.model.units import (
    format_duration,
    parse_amount,
    parse_cpu,
    parse_devices,
    parse_memory,
    parse_whole,
)
from gangline.model.validation import name_problems

_PARSERS = {DEVICES: parse_devices, CPU: parse_cpu, MEMORY: parse_memory}
_QUOTAS = ("guarantee", "limit", "user_limit")
_PLAIN = Queue()


def _accounts(value: object) -> list[str]:
    for name in (accounts := names(value)):
        if len(name) > limits.NAME_LENGTH or "*" in name or not name.isprintable():
            raise ValueError(f"{name[:40]!r} is not the name of a user or group")
    return accounts


# Each key's attribute, how it is read, and how it is written.
_KEYS: dict[str, tuple[str, Callable[[object], Any], Callable[[Any], Any]]] = {
    "weight": ("weight", f.number(1 / MOST_WEIGHT, MOST_WEIGHT), float),
    "state": ("state", f.choice({each.value: each for each in QueueState}), str),
    "nodes": ("nodes", labels, dict),
    "users": ("users", _accounts, list),
    "groups": ("groups", _accounts, list),
    "reservations": ("reservations", parse_terms, terms_document),
    "max_priority": ("max_priority", priority, int),
    "default_time_limit": ("default_time_limit_ms", nonzero_duration, format_duration),
    "max_time_limit": ("max_time_limit_ms", nonzero_duration, format_duration),
    "cpu_per_device": (
        "cpu_milli_per_device",
        f.within(parse_cpu, 0, limits.CPU_MILLI),
        from_milli,
    ),
    "memory_per_device": (
        "memory_mib_per_device",
        f.within(parse_memory, 0, limits.MEMORY_MIB),
        "{}Mi".format,
    ),
}


def take_queues(top: f.Fields) -> dict[str, Queue]:
    queues: dict[str, Queue] = {}
    _take_children(top, "", queues)
    for name in list(queues):
        for ancestor in lineage(name):
            queues.setdefault(ancestor, Queue(queues[name].pool))
    children: dict[str, list[Queue]] = {}
    for name, queue in queues.items():
        children.setdefault(name.rpartition(".")[0], []).append(queue)
    for name, queue in queues.items():
        _check_family(top, name, queue, children.get(name, []))
    return queues


def _take_children(parent: f.Fields, prefix: str, queues: dict[str, Queue]) -> None:
    for key, document in sorted(parent.take("queues", f.mapping, {}).items()):
        name, fields = prefix + key, parent.within(f"queues.{key}", document or {})
        for problem in name_problems("queues", name):
            parent.complain(*problem)
        if len(name) > limits.NAME_LENGTH:
            continue  # it could have a million ancestors
        if name in queues:
            parent.complain("queues", f"{name} is given twice")
        above = [queues[each].pool for each in lineage(name)[:-1] if each in queues]
        values: dict[str, Any] = {key: fields.take(key, _quota, Quota()) for key in _QUOTAS}
        for key, (attribute, parse, _) in _KEYS.items():
            values[attribute] = fields.take(key, parse, getattr(_PLAIN, attribute))
        if not fields.take("borrow", f.flag, True):
            if values["guarantee"] == Quota() or values["limit"] != Quota():
                fields.complain(
                    "borrow", "false makes the guarantee the limit; give only a guarantee"
                )
            values["limit"] = values["guarantee"]
        pool = fields.take("pool", f.within(parse_whole, 0, 2**31), above[-1] if above else 0)
        queues[name] = Queue(pool, **values)
        _take_children(fields, f"{name}.", queues)
        fields.finish()


def _quota(value: object) -> Quota:
    """`16` is devices, `25%` a part of the parent, and a mapping names its resources."""
    if not isinstance(value, dict):
        if f.word(value).endswith("%"):
            return Quota(percent=round(100 * f.number(0, 1)(value), 9))
        value = {DEVICES: value}
    amounts: dict[str, int] = {}
    for key, amount in value.items():
        name = key.lower() if key.lower() in _PARSERS else key
        if not 0 < len(name) <= limits.NAME_LENGTH:
            raise ValueError(f"a resource's name has 1 to {limits.NAME_LENGTH} characters")
        parse = f.within(_PARSERS.get(name, parse_amount), 0, 2**63 - 1)
        amounts |= f.each_value(parse)({name: amount})
    return Quota(amounts)


def _check_family(top: f.Fields, name: str, queue: Queue, children: list[Queue]) -> None:
    promised: Counter[str] = Counter()
    for child in children:
        promised.update(child.guarantee.amounts)
    if any(child.pool != queue.pool for child in children):
        top.complain(f"queues.{name}.pool", "differs from that of a child")
    for resource, amount in queue.guarantee.amounts.items():
        if amount > queue.limit.amounts.get(resource, amount):
            top.complain(f"queues.{name}.guarantee", f"its {resource} exceed its limit")
        if promised[resource] > amount:
            top.complain(f"queues.{name}.guarantee", f"its children are promised more {resource}")
    if sum(child.guarantee.percent or 0 for child in children) > 100 + 1e-6:
        top.complain(f"queues.{name}.guarantee", "its children are promised more than 100%")
    if (queue.default_time_limit_ms or 0) > (queue.max_time_limit_ms or limits.DURATION_MS):
        top.complain(f"queues.{name}.default_time_limit", "exceeds max_time_limit")


def queue_document(queue: Queue) -> dict[str, Any]:
    """The pool, and whatever else is not as by default."""
    document: dict[str, Any] = {"pool": queue.pool}
    for key in _QUOTAS:
        if (quota := getattr(queue, key)) != Quota():
            percent = quota.percent is not None
            document[key] = f"{quota.percent:.10g}%" if percent else amounts_document(quota.amounts)
    for key, (attribute, _, show) in _KEYS.items():
        if (value := getattr(queue, attribute)) != getattr(_PLAIN, attribute):
            document[key] = show(value)
    return document


def amounts_document(amounts: dict[str, int]) -> dict[str, Any]:
    shows: dict[str, Callable[[int], Any]] = {
        DEVICES: from_milli,
        CPU: from_milli,
        MEMORY: "{}Mi".format,
    }
    return {name: shows.get(name, int)(amount) for name, amount in amounts.items()}
