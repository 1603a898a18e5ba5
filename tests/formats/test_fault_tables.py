"""The health keys of a policy file, and MindCluster's tables."""

import json

import pytest
import yaml
from msgspec.structs import replace

from gangline.formats.policy import (
    amend_policy,
    parse_policy,
    policy_document,
    read_policy,
    read_policy_files,
)
from gangline.model.base import Refused
from gangline.model.levels import DurationRule, FaultTables, FrequencyRule, Level
from gangline.model.policy import Policy, RingStrategy
from gangline.model.products import Product
from gangline.model.units import DAY, HOUR, MINUTE

NATIVE = """
ring_strategy: RINGrecover
repair_percent: 5
idle_timeout: 1h
reboot_timeout: 2h
most_resets: 4
most_reboots: 5
most_incidents: 6
repair_window: 2d
keep_nodes: no
replace_timeout: 1m
grow_after: 2m
lend_spares_from: 7
risk: off
products:
  mine: {ring: 8, reset: 4, reset_by_board: {0x3C: 1}}
faults:
  devices: {XID-48: separatenpu, 0xABC: SeparateNPU, 00000abc: NotHandleFault, 12e45678: RebootNode}
  nodes: {fan: PreSeparateFault}
  switches: {"[0x1, 2, CPU, na]": SubHealthFault}
  links: [0A000001]
  frequency:
    - {codes: xid-13, window: 1d, times: 2, level: ManuallySeparateNPU}
    - {codes: [xid-31], window: 1h, times: 3, level: SubHealthFault, release: 1m}
  duration:
    - {codes: [0A000001], fault: 0, recover: 1m, level: PreSeparateNPU}
  self_heal: 2s
  reset_timeout: 3s
"""
TABLES = FaultTables(
    {"xid-48": Level.SEPARATE, "00000abc": Level.SEPARATE, "12e45678": Level.REBOOT},
    {"fan": Level.PRE_SEPARATE},
    {"[0x1,2,cpu,na]": Level.SUB_HEALTH},
    ["0a000001"],
    [
        FrequencyRule(["xid-13"], DAY, 2, Level.MANUALLY_SEPARATE),
        FrequencyRule(["xid-31"], HOUR, 3, Level.SUB_HEALTH, MINUTE),
    ],
    [DurationRule(["0a000001"], 0, MINUTE, Level.PRE_SEPARATE)],
    2000,
    3000,
)
POLICY = Policy(
    ring_strategy=RingStrategy.RING,
    repair_percent=5,
    idle_timeout_ms=HOUR,
    reboot_timeout_ms=2 * HOUR,
    most_resets=4,
    most_reboots=5,
    most_incidents=6,
    repair_window_ms=2 * DAY,
    keep_nodes=False,
    replace_timeout_ms=MINUTE,
    grow_after_ms=2 * MINUTE,
    lend_spares_from=7,
    risk=False,
    products={"mine": Product(8, reset=4, reset_by_board={"0x3c": 1})},
    faults=TABLES,
)
OFTEN = {"EventId": ["A0000001"], "TimeWindow": 60, "Times": 2, "FaultHandling": "SeparateNPU"}
LONG = {
    "EventId": ["A0000002"],
    "FaultTimeout": 1,
    "RecoverTimeout": 2,
    "FaultHandling": "RestartNPU",
}
DEVICES = {"SeparateNPUCodes": ["A0000001"]}


@pytest.fixture
def apply(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def apply_files(*contents, to=POLICY):
        paths = [(tmp_path / f"{name}.json").relative_to(tmp_path) for name in "abc"]
        for path, content in zip(paths, contents, strict=False):
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return amend_policy(to, read_policy_files(paths[: len(contents)]))

    return apply_files


def test_every_health_key_is_read_and_reads_back_as_it_is_shown(apply):
    assert apply(NATIVE, to=Policy()) == POLICY
    document = policy_document(POLICY)
    assert len(document) == len(Policy.__struct_fields__)
    shown = yaml.safe_dump(document, sort_keys=False)
    assert parse_policy(document, "") == apply(shown, to=Policy()) == POLICY


def test_a_policy_keeps_the_present_tables_only_if_it_has_no_faults_section(apply):
    assert apply("risk: no") == Policy(risk=False, faults=TABLES)
    assert apply("faults: {}") == Policy()


@pytest.mark.parametrize(
    ("table", "part"),
    [
        (
            {"SeparateNPUCodes": ["0A0000001"], "NotHandleFaultCodes": ["0xa0000001", "110000001"]},
            {"devices": {"a0000001": Level.SEPARATE, "110000001": Level.NOT_HANDLE}},
        ),
        ({"SubHealthFaultCodes": ["A0000001"]}, {"devices": {"a0000001": Level.SUB_HEALTH}}),
        ({"SubHealthFaultCodes": ["[1,2,L2,na]"]}, {"switches": {"[1,2,l2,na]": Level.SUB_HEALTH}}),
        (
            {"ResetFaultCodes": ["[1,2,3,4]"], "PreSeparateFaultCodes": ["[1,2,3,4]", "[5,6,7,8]"]},
            {"switches": {"[1,2,3,4]": Level.SEPARATE, "[5,6,7,8]": Level.PRE_SEPARATE}},
        ),
        (
            {"FaultTypeCode": {"PreSeparateFaultCodes": ["0000000Z"]}},
            {"nodes": {"0000000z": Level.PRE_SEPARATE}},
        ),
        (
            {
                "GraceTolerance": {"WaitDeviceResetTime": 60, "WaitFaultSelfHealingTime": 30},
                "FaultFrequency": [OFTEN | {"ReleaseTimeWindow": 3600}],
                "FaultDuration": [LONG],
            },
            {
                "frequency": [FrequencyRule(["a0000001"], MINUTE, 2, Level.SEPARATE, HOUR)],
                "duration": [DurationRule(["a0000002"], 1000, 2000, Level.RESTART)],
                "reset_timeout_ms": MINUTE,
                "self_heal_ms": 30_000,
            },
        ),
    ],
)
def test_a_table_replaces_only_its_own_part(apply, table, part):
    assert apply(table) == replace(POLICY, faults=replace(TABLES, **part))


def test_files_apply_together_in_any_order_or_as_a_folder(apply, tmp_path):
    both = replace(POLICY, faults=replace(TABLES, devices={"a0000001": Level.SEPARATE}))
    assert apply(NATIVE, DEVICES) == apply(DEVICES, NATIVE) == both
    (tmp_path / "notes.md").write_text("not a policy")
    assert read_policy(tmp_path) == both


def test_a_file_may_not_undo_another(apply):
    with pytest.raises(Refused, match=r"c.json: is a second table of device codes.* undo a.json"):
        apply(DEVICES, NATIVE, DEVICES)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("ring_strategy: ring", "ring_strategy: must be one of: never, singleRecover, ringRecover"),
        ("faults: {devices: {xid-1: bad}}", "faults.devices: xid-1: 'bad' is not a level"),
        ("faults: {devices: {79: RestartNPU}}", "faults.devices: 79 is not a whole code"),
        ("faults: {nodes: {a: ManuallySeparateNPU}}", "faults.nodes: a: only a frequency rule"),
        ("faults: {links: 'xid-1, xid-2'}", "faults.links: 'xid-1, xid-2' is not one code"),
        ("faults: {device: {}}", "faults.device: is not a known key; did you mean devices?"),
        (
            "faults: {duration: [{codes: a, fault: 20, recover: 1m, level: RestartNPU}]}",
            "faults.duration[0].fault: 20 has no unit",
        ),
        (
            "faults: {frequency: [{codes: [], window: 1h, times: 1, level: RestartNPU}]}",
            "faults.frequency[0].codes: must name at least one code",
        ),
        ({"SeparateNPUCodes": ["A000000G"]}, "SeparateNPUCodes: 'A000000G' is not a device's code"),
        (DEVICES | {"RestartCodes": []}, "RestartCodes: is not a known key; did you mean Restart"),
        ({"ResetFaultCodes": ["[1,2]"]}, "ResetFaultCodes: '[1,2]' is not a switch's code"),
        (
            {"FaultTypeCode": {"SeparateFaultCodes": ["1D"]}},
            "FaultTypeCode.SeparateFaultCodes: '1D' is not a node's code",
        ),
        ({"FaultTypeCode": {"Codes": []}}, "FaultTypeCode.Codes: is not a known key"),
        (
            {"FaultFrequency": [OFTEN]},
            "FaultFrequency[0].ReleaseTimeWindow: is required with SeparateNPU",
        ),
        (
            {"FaultDuration": [LONG, LONG | {"FaultTimeout": 601}]},
            "FaultDuration[1].FaultTimeout: must be from 0 to the limit of 600, not 601",
        ),
        ({"FaultDuration": [LONG | {"Times": 1}]}, "FaultDuration[0].Times: is not a known key"),
        ({"FaultDuration": ["A0000001"]}, "FaultDuration[0]: must be a mapping"),
        (
            {"GraceTolerance": {"WaitDeviceResetTime": 59}},
            "GraceTolerance.WaitDeviceResetTime: must be from 60 to the limit of 180",
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_name_field_and_cause(apply, content, problem):
    with pytest.raises(Refused) as refusal:
        apply(content)
    assert refusal.value.problems[0].startswith(f"a.json: {problem}")
