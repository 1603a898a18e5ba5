"""Policy files. A key that is left out takes its default."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from gangline.formats import fields as f
from gangline.formats.documents import read_documents
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.policy import Policy, Queue
from gangline.model.units import format_duration, parse_duration, parse_whole
from gangline.model.validation import name_problems


class _Key(NamedTuple):
    attribute: str
    parse: Callable[[object], Any]
    show: Callable[[Any], Any] = lambda value: value


def _duration(key: str) -> _Key:
    return _Key(f"{key}_ms", f.within(parse_duration, 0, limits.DURATION_MS), format_duration)


def _codes(value: object) -> list[str]:
    codes = [code.lower() for code in f.words(value)]
    if not all(0 < len(code) <= limits.NAME_LENGTH for code in codes):
        raise ValueError(f"a code has 1 to {limits.NAME_LENGTH} characters")
    return codes


_DURATIONS = ("node_timeout", "start_timeout", "blame_window", "backoff", "max_backoff")
_KEYS = {key: _duration(key) for key in _DURATIONS} | {
    "outage_percent": _Key("outage_percent", f.within(parse_whole, 0, 100)),
    "outage_nodes": _Key("outage_nodes", f.within(parse_whole, 1, 2**31)),
    "backfill": _Key("backfill", f.flag),
    "harmless_codes": _Key("harmless_codes", _codes),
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
    for name, document in fields.take("queues", f.mapping, {}).items():
        for problem in name_problems("queues", name):
            fields.complain(*problem)
        queue = fields.within(f"queues.{name}", document or {})
        values["queues"][name] = Queue(queue.take("pool", f.within(parse_whole, 0, 2**31), 0))
        queue.finish()
    fields.finish()
    return Policy(**values)


def policy_document(policy: Policy) -> dict[str, Any]:
    document = {
        key: show(getattr(policy, attribute)) for key, (attribute, _, show) in _KEYS.items()
    }
    return document | {"queues": {name: asdict(queue) for name, queue in policy.queues.items()}}
