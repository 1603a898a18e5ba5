"""The `faults` section of a policy file."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gangline.formats import fields as f
from gangline.formats.values import duration
from gangline.model import limits
from gangline.model.faults import canonical_code
from gangline.model.levels import DurationRule, FaultTables, FrequencyRule, Level
from gangline.model.units import format_duration, parse_whole

MOST_TIMES = 100

_LEVELS = {each.value.lower(): each for each in Level} | {
    # MindCluster's names for the same levels of a whole node.
    "preseparatefault": Level.PRE_SEPARATE,
    "separatefault": Level.SEPARATE,
}


def level(value: object) -> Level:
    spelled = f.word(value)
    if (known := _LEVELS.get(re.sub(r"[-_\s]", "", spelled).lower())) is None:
        raise ValueError(f"{spelled[:40]!r} is not a level; write one of: {', '.join(Level)}")
    return known


def passing_level(value: object) -> Level:
    """For a level that ends with its code, which manual separation never does."""
    if (known := level(value)) is Level.MANUALLY_SEPARATE:
        raise ValueError(f"only a frequency rule can give {known}; write {Level.SEPARATE}")
    return known


def some(parse: Callable[[object], str]) -> Callable[[object], list[str]]:
    def parse_all(value: object) -> list[str]:
        if not (codes := f.each(parse)(value)):
            raise ValueError("must name at least one code")
        return codes

    return parse_all


def gravest(listed: Iterable[tuple[str, Level]]) -> dict[str, Level]:
    table: dict[str, Level] = {}
    for code, given in listed:
        table[code] = max(given, table.get(code, given), key=lambda each: each.gravity)
    return table


def rules(fields: f.Fields, key: str) -> Iterator[f.Fields]:
    """Each rule's unknown keys are refused once the caller has taken its own."""
    for place, document in enumerate(fields.take(key, f.items, [])):
        yield (rule := fields.within(f"{key}[{place}]", document))
        rule.finish()


def take_fault_tables(fields: f.Fields) -> FaultTables:
    default = FaultTables()
    tables = FaultTables(
        fields.take("devices", _table, {}),
        fields.take("nodes", _table, {}),
        fields.take("switches", _table, {}),
        fields.take("links", f.each(_code), default.links),
        [_frequency_rule(rule) for rule in rules(fields, "frequency")],
        [_duration_rule(rule) for rule in rules(fields, "duration")],
        fields.take("self_heal", duration, default.self_heal_ms),
        fields.take("reset_timeout", duration, default.reset_timeout_ms),
    )
    fields.finish()
    return tables


def _code(value: object) -> str:
    if not 0 < len(spelled := f.word(value)) <= limits.NAME_LENGTH:
        raise ValueError(f"a code has 1 to {limits.NAME_LENGTH} characters")
    if re.fullmatch(r"\d{1,6}", spelled):
        raise ValueError(f"{spelled} is not a whole code; write for example xid-{spelled}")
    # A switch's code has commas of its own, inside its brackets.
    if re.search(r"[,;\s]", spelled) and not re.fullmatch(r"\[[^\[\]]*\]", spelled):
        raise ValueError(f"{spelled!r} is not one code; write each by itself, such as xid-13")
    return canonical_code(spelled)


def _table(value: object) -> dict[str, Level]:
    levels = f.each_value(passing_level)(value)
    return gravest((_code(code), given) for code, given in levels.items())


def _frequency_rule(fields: f.Fields) -> FrequencyRule:
    return FrequencyRule(
        fields.need("codes", some(_code), []),
        fields.need("window", duration, 0),
        fields.need("times", f.within(parse_whole, 1, MOST_TIMES), 1),
        fields.need("level", level, Level.SEPARATE),
        fields.take(
            "release",
            lambda value: None if f.word(value).lower() == "never" else duration(value),
            None,
        ),
    )


def _duration_rule(fields: f.Fields) -> DurationRule:
    return DurationRule(
        fields.need("codes", some(_code), []),
        fields.need("fault", duration, 0),
        fields.need("recover", duration, 0),
        fields.need("level", passing_level, Level.SEPARATE),
    )


def fault_tables_document(tables: FaultTables) -> dict[str, Any]:
    def spelled(table: dict[str, Level]) -> dict[str, str]:
        return {code: given.value for code, given in table.items()}

    return {
        "devices": spelled(tables.devices),
        "nodes": spelled(tables.nodes),
        "switches": spelled(tables.switches),
        "links": tables.links,
        "frequency": [
            {
                "codes": rule.codes,
                "window": format_duration(rule.window_ms),
                "times": rule.times,
                "level": rule.level.value,
                "release": "never" if rule.release_ms is None else format_duration(rule.release_ms),
            }
            for rule in tables.frequency
        ],
        "duration": [
            {
                "codes": rule.codes,
                "fault": format_duration(rule.fault_ms),
                "recover": format_duration(rule.recover_ms),
                "level": rule.level.value,
            }
            for rule in tables.duration
        ],
        "self_heal": format_duration(tables.self_heal_ms),
        "reset_timeout": format_duration(tables.reset_timeout_ms),
    }
