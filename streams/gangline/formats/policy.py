"""Policy files. A key that is left out takes its default, but for `faults`, which is kept."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from gangline.formats import fields as f
from gangline.formats import mindcluster
from gangline.formats.documents import read_documents
from gangline.formats.fault_tables import fault_tables_document, take_fault_tables
from gangline.formats.queues import queue_document, take_queues
from gangline.formats.values import duration, priority
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.levels import FaultTables
from gangline.model.policy import Order, Packing, Policy, RingStrategy
from gangline.model.products import Product, RingOrder, Slicing, Span
from gangline.model.units import format_duration, parse_whole
from gangline.model.validation import name_problems, size_problems

_size = f.within(parse_whole, 1, limits.DEVICES_PER_NODE)
_cores = f.within(parse_whole, 1, 1000)
_count = f.within(parse_whole, 0, 2**31)
_SUFFIXES = (".json", ".yaml", ".yml")


class _Key(NamedTuple):
    attribute: str
    parse: Callable[[object], Any]
    show: Callable[[Any], Any] = lambda value: value


def _token(value: object) -> str:
    if not 0 < len(spelled := f.word(value)) <= limits.NAME_LENGTH:
        raise ValueError(f"each has 1 to {limits.NAME_LENGTH} characters")
    return spelled


def _ring_strategy(value: object) -> RingStrategy:
    spelled = f.word(value).lower().replace("-", "").replace("_", "")
    for strategy in RingStrategy:
        if strategy.lower() == spelled:
            return strategy
    raise ValueError(f"must be one of: {', '.join(RingStrategy)}")


def _reset_by_board(value: object) -> dict[str, int]:
    return {_token(board).lower(): size for board, size in f.each_value(_size)(value).items()}


def _named(kind: type[StrEnum]) -> Callable[[object], Any]:
    choose = f.choice({_spelled(each): each for each in kind})
    return lambda value: choose(f.word(value).replace("_", "-"))


def _spelled(member: StrEnum) -> str:
    return member.value.replace("_", "-")


def _slicings(value: object) -> list[Slicing]:
    return [
        Slicing(_cores(cores), sizes) for cores, sizes in f.each_value(f.each(_size))(value).items()
    ]


def _priority_classes(value: object) -> dict[str, int]:
    classes = f.each_value(priority)(value)
    for name in classes:
        for _, cause in name_problems("", name):
            raise ValueError(f"{name[:100]}: {cause}")
    return classes


_DURATIONS = (
    *("node_timeout", "start_timeout", "blame_window", "backoff", "max_backoff"),
    *("hold_horizon", "min_run_time", "usage_half_life", "enforcement_window"),
    *("idle_timeout", "reboot_timeout", "repair_window", "replace_timeout", "grow_after"),
)
_KEYS = {key: _Key(f"{key}_ms", duration, format_duration) for key in _DURATIONS} | {
    "outage_percent": _Key("outage_percent", f.within(parse_whole, 0, 100)),
    "outage_nodes": _Key("outage_nodes", f.within(parse_whole, 1, 2**31)),
    "ring_strategy": _Key("ring_strategy", _ring_strategy, lambda strategy: strategy.value),
    "repair_percent": _Key("repair_percent", f.within(parse_whole, 0, 100)),
    "most_resets": _Key("most_resets", _count),
    "most_reboots": _Key("most_reboots", _count),
    "most_incidents": _Key("most_incidents", _count),
    "keep_nodes": _Key("keep_nodes", f.flag),
    "lend_spares_from": _Key("lend_spares_from", _count),
    "risk": _Key("risk", f.flag),
    "order": _Key("order", _named(Order), _spelled),
    "packing": _Key("packing", _named(Packing), _spelled),
    "hold_after": _Key(
        "hold_after_ms",
        lambda value: None if f.word(value).lower() == "auto" else duration(value),
        lambda ms: "auto" if ms is None else format_duration(ms),
    ),
    "preemption": _Key("preemption", f.flag),
    "priority_classes": _Key("priority_classes", _priority_classes),
    "levels": _Key("levels", f.each(_token)),
    "spare_nodes": _Key("spare_nodes", _count),
    "slicings": _Key(
        "slicings", _slicings, lambda all: {str(each.cores): each.slices for each in all}
    ),
}


def read_policy(path: Path) -> Policy:
    return amend_policy(Policy(), read_policy_files([path]))


def read_policy_files(paths: Iterable[Path]) -> list[tuple[str, object]]:
    """Each file's name and content. A folder stands for the YAML and JSON files in it."""
    named: list[tuple[str, object]] = []
    for path in (file for each in paths for file in _files(each)):
        if len(documents := read_documents(path)) != 1:
            raise Refused(f"{path}: must hold one policy, not {len(documents)}")
        named.append((str(path), documents[0]))
    return named


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (files := sorted(each for each in path.glob("[!.]*") if each.suffix in _SUFFIXES)):
        raise Refused(f"{path}: holds no YAML or JSON file")
    return files


def parse_policy(document: object, source: str) -> Policy:
    return amend_policy(Policy(), [(source, document)])


def amend_policy(policy: Policy, named: Iterable[tuple[str, object]]) -> Policy:
    """Lay a policy and MindCluster's tables over `policy`, the tables last in whatever order."""
    problems: list[str] = []
    seen: dict[str, str] = {}
    known = [(source, document, mindcluster.recognise(document)) for source, document in named]
    for source, document, table in sorted(known, key=lambda each: each[2] is not None):
        fields = f.Fields(document, [])
        if table is None:
            policy = take_policy(fields, policy.faults)
        else:
            policy = replace(policy, faults=table.take(fields, policy.faults))
            fields.finish()
        problems += [f"{source}: {problem}" for problem in fields.problems]
        if (kind := table.name if table else "policy") in seen:
            problems.append(f"{source}: is a second {kind}, and would undo {seen[kind]}")
        seen[kind] = source
    f.refuse_any(problems or map(str, size_problems(policy, "the policy")))
    return policy


def take_policy(fields: f.Fields, present: FaultTables | None = None) -> Policy:
    values = asdict(Policy(faults=present or FaultTables()))
    for key, (attribute, parse, _) in _KEYS.items():
        values[attribute] = fields.take(key, parse, values[attribute])
    for name, document in fields.take("products", f.mapping, {}).items():
        values["products"][name[: limits.NAME_LENGTH] or "unnamed"] = _product(
            fields.within(f"products.{name}", document)
        )
    if (faults := fields.take("faults", f.mapping, None)) is not None:
        values["faults"] = take_fault_tables(fields.within("faults", faults))
    values["queues"] = take_queues(fields)
    fields.finish()
    return Policy(**values)


def _product(fields: f.Fields) -> Product:
    def ring_order(value: object) -> list[RingOrder]:
        return [
            RingOrder(_size(size), free)
            for size, free in f.each_value(f.each(_size))(value).items()
        ]

    product = Product(
        fields.need("ring", _size, 1),
        fields.take("counts", f.each(_size), []),
        fields.take("gang_counts", f.each(_size), []),
        fields.take("span", _named(Span), Span.WHOLE),
        fields.take("order", ring_order, []),
        fields.take("cores", f.within(parse_whole, 0, 1000), 0),
        fields.take("aliases", f.each(_token), []),
        fields.take("reset", _size, 1),
        fields.take("reset_by_board", _reset_by_board, {}),
    )
    fields.finish()
    return product


def policy_document(policy: Policy) -> dict[str, Any]:
    document = {
        key: show(getattr(policy, attribute)) for key, (attribute, _, show) in _KEYS.items()
    }
    products = {
        name: asdict(product)
        | {
            "span": product.span.value,
            "order": {str(each.devices): each.free for each in product.order},
        }
        for name, product in policy.products.items()
    }
    queues = {name: queue_document(queue) for name, queue in policy.queues.items()}
    faults = fault_tables_document(policy.faults)
    return document | {"products": products, "queues": queues, "faults": faults}
