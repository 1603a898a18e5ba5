"""MindCluster's four fault tables, each of which replaces one part of the policy's `faults`.

MindCluster skips a bad rule and defaults a bad time. Here both are refused, because a rule that
silently does nothing is found out only when the hardware fails.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from gangline.formats import fields as f
from gangline.formats.fault_tables import MOST_TIMES, gravest, level, passing_level, rules, some
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.faults import canonical_code
from gangline.model.levels import DurationRule, FaultTables, FrequencyRule, Level
from gangline.model.units import SECOND

_SHARED_LISTS = {"NotHandleFaultCodes": Level.NOT_HANDLE, "SubHealthFaultCodes": Level.SUB_HEALTH}
_DEVICE_LISTS = {
    "RestartRequestCodes": Level.RESTART_REQUEST,
    "RestartBusinessCodes": Level.RESTART_BUSINESS,
    "FreeRestartNPUCodes": Level.FREE_RESTART,
    "RestartNPUCodes": Level.RESTART,
    "PreSeparateNPUCodes": Level.PRE_SEPARATE,
    "SeparateNPUCodes": Level.SEPARATE,
}
_NODE_LISTS = {"PreSeparateFaultCodes": Level.PRE_SEPARATE, "SeparateFaultCodes": Level.SEPARATE}
# No reset of a device reaches a switch, so whatever needs one takes the node out.
_SWITCH_LISTS = _NODE_LISTS | dict.fromkeys(
    ["RestartRequestFaultCodes", "ResetFaultCodes"], Level.SEPARATE
)


class Table(NamedTuple):
    name: str
    take: Callable[[f.Fields, FaultTables], FaultTables]


def recognise(document: object) -> Table | None:
    """By content, since a table is often renamed or cut out of a ConfigMap."""
    has = f.Fields(document, []).has
    if has("FaultTypeCode"):
        return Table("table of node codes", _nodes)
    if any(map(has, ["FaultFrequency", "FaultDuration", "GraceTolerance"])):
        return Table("table of rules", _customization)
    if not any(map(has, _SHARED_LISTS | _DEVICE_LISTS | _SWITCH_LISTS)):
        return None
    if not any(map(has, _DEVICE_LISTS)) and (any(map(has, _SWITCH_LISTS)) or _bracketed(document)):
        return Table("table of switch codes", _switches)
    return Table("table of device codes", _devices)


def _bracketed(document: object) -> bool:
    fields = f.Fields(document, [])
    return any(code[:1] == "[" for key in _SHARED_LISTS for code in fields.take(key, f.words, []))


def _devices(fields: f.Fields, tables: FaultTables) -> FaultTables:
    return replace(tables, devices=_lists(fields, _DEVICE_LISTS, _device_code))


def _switches(fields: f.Fields, tables: FaultTables) -> FaultTables:
    return replace(tables, switches=_lists(fields, _SWITCH_LISTS, _switch_code))


def _nodes(fields: f.Fields, tables: FaultTables) -> FaultTables:
    lists = fields.within("FaultTypeCode", fields.take("FaultTypeCode", f.mapping, {}))
    nodes = _lists(lists, _NODE_LISTS, _node_code)
    lists.finish()
    return replace(tables, nodes=nodes)


def _lists(
    fields: f.Fields, own: dict[str, Level], parse: Callable[[object], str]
) -> dict[str, Level]:
    return gravest(
        (code, given)
        for key, given in (_SHARED_LISTS | own).items()
        for code in fields.take(key, f.each(parse), [])
    )


def _code(pattern: str, shape: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if not re.fullmatch(pattern, spelled := f.word(value), re.IGNORECASE | re.ASCII):
            raise ValueError(f"{spelled[:60]!r} is not {shape}")
        return canonical_code(spelled)

    return parse


_device_code = _code(
    r"0x[0-9a-f]{1,16}|[0-9a-f]{7,16}", "a device's code, in hexadecimal such as 80E18005"
)
_node_code = _code(r"[0-9a-z]{8}", "a node's code, of 8 letters and digits such as 0100000D")
_switch_code = _code(
    r"\[[\w ]{1,30}(,[\w ]{1,30}){3}\]", "a switch's code, such as [0x00f1fef5,155913,cpu,na]"
)


def _customization(fields: f.Fields, tables: FaultTables) -> FaultTables:
    default = FaultTables()
    grace = fields.within("GraceTolerance", fields.take("GraceTolerance", f.mapping, {}))
    # Jobs are told of a fault directly, so there is no ConfigMap to wait for.
    grace.take("WaitProcessReadCMTime", whole(5, 90), 0)
    reset = grace.take("WaitDeviceResetTime", whole(60, 180, SECOND), default.reset_timeout_ms)
    heal = grace.take("WaitFaultSelfHealingTime", whole(1, 30, SECOND), default.self_heal_ms)
    grace.finish()
    return replace(
        tables,
        frequency=[_frequency_rule(rule) for rule in rules(fields, "FaultFrequency")],
        duration=[_duration_rule(rule) for rule in rules(fields, "FaultDuration")],
        self_heal_ms=heal,
        reset_timeout_ms=reset,
    )


def _frequency_rule(fields: f.Fields) -> FrequencyRule:
    given = fields.need("FaultHandling", level, Level.MANUALLY_SEPARATE)
    if given is not Level.MANUALLY_SEPARATE and not fields.has("ReleaseTimeWindow"):
        fields.complain("ReleaseTimeWindow", f"is required with {given}")
    return FrequencyRule(
        fields.need("EventId", some(_device_code), []),
        fields.need("TimeWindow", whole(60, 864_000, SECOND), 0),
        fields.need("Times", whole(1, MOST_TIMES), 1),
        given,
        fields.take("ReleaseTimeWindow", whole(60, limits.DURATION_MS // SECOND, SECOND), None),
    )


def _duration_rule(fields: f.Fields) -> DurationRule:
    return DurationRule(
        fields.need("EventId", some(_device_code), []),
        fields.need("FaultTimeout", whole(0, 600, SECOND), 0),
        fields.need("RecoverTimeout", whole(0, 86_400, SECOND), 0),
        fields.need("FaultHandling", passing_level, Level.SEPARATE),
    )
