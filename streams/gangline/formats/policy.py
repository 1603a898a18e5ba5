"""Policy files. A key that is left out takes its default."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from gangline.formats import fields as f
from gangline.formats.documents import read_documents
from gangline.formats.queues import queue_document, take_queues
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.policy import Order, Packing, Policy
from gangline.model.products import Product, RingOrder, Slicing, Span
from gangline.model.units import format_duration, parse_duration, parse_whole

_duration = f.within(parse_duration, 0, limits.DURATION_MS)
_size = f.within(parse_whole, 1, limits.DEVICES_PER_NODE)
_cores = f.within(parse_whole, 1, 1000)


class _Key(NamedTuple):
    attribute: str
    parse: Callable[[object], Any]
    show: Callable[[Any], Any] = lambda value: value


def _token(value: object) -> str:
    if not 0 < len(spelled := f.word(value)) <= limits.NAME_LENGTH:
        raise ValueError(f"each has 1 to {limits.NAME_LENGTH} characters")
    return spelled


def _code(value: object) -> str:
    if set(code := _token(value).lower()) & set(",; ") or code.isdigit():
        raise ValueError(f"{code!r} is not one code; write a list such as [xid-13, xid-31]")
    return code


def _named(kind: type[StrEnum]) -> Callable[[object], Any]:
    choose = f.choice({_spelled(each): each for each in kind})
    return lambda value: choose(f.word(value).replace("_", "-"))


def _spelled(member: StrEnum) -> str:
    return member.value.replace("_", "-")


def _slicings(value: object) -> list[Slicing]:
    return [
        Slicing(_cores(cores), sizes) for cores, sizes in f.each_value(f.each(_size))(value).items()
    ]


_DURATIONS = (
    *("node_timeout", "start_timeout", "blame_window", "backoff", "max_backoff"),
    *("hold_horizon", "min_run_time", "usage_half_life"),
)
_KEYS = {key: _Key(f"{key}_ms", _duration, format_duration) for key in _DURATIONS} | {
    "outage_percent": _Key("outage_percent", f.within(parse_whole, 0, 100)),
    "outage_nodes": _Key("outage_nodes", f.within(parse_whole, 1, 2**31)),
    "harmless_codes": _Key("harmless_codes", f.each(_code)),
    "order": _Key("order", _named(Order), _spelled),
    "packing": _Key("packing", _named(Packing), _spelled),
    "hold_after": _Key(
        "hold_after_ms",
        lambda value: None if f.word(value).lower() == "auto" else _duration(value),
        lambda ms: "auto" if ms is None else format_duration(ms),
    ),
    "preemption": _Key("preemption", f.flag),
    "levels": _Key("levels", f.each(_token)),
    "spare_nodes": _Key("spare_nodes", f.within(parse_whole, 0, 2**31)),
    "slicings": _Key(
        "slicings", _slicings, lambda all: {str(each.cores): each.slices for each in all}
    ),
}


def read_policy(path: Path) -> Policy:
    documents = read_documents(path)
    if len(documents) != 1:
        raise Refused(f"{path}: must hold one policy, not {len(documents)}")
    return parse_policy(documents[0], str(path))


def parse_policy(document: object, source: str) -> Policy:
    fields = f.Fields(document, [])
    policy = take_policy(fields)
    f.refuse_any(f"{source}: {problem}" for problem in fields.problems)
    return policy


def take_policy(fields: f.Fields) -> Policy:
    values = asdict(Policy())
    for key, (attribute, parse, _) in _KEYS.items():
        values[attribute] = fields.take(key, parse, values[attribute])
    for name, document in fields.take("products", f.mapping, {}).items():
        values["products"][name[: limits.NAME_LENGTH] or "unnamed"] = _product(
            fields.within(f"products.{name}", document)
        )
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
    return document | {"products": products, "queues": queues}
