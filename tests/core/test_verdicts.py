"""One code on one device, from its sightings to its levels."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from gangline.core.health.verdicts import FLOOD_MS, base_level, judge
from gangline.formats.policy import parse_policy, read_policy
from gangline.model.faults import FaultTally, Verdict, canonical_code
from gangline.model.levels import Level
from gangline.model.policy import Policy
from gangline.model.units import DAY, HOUR, MINUTE, SECOND

SHIPPED = Path(__file__).resolve().parents[3] / "shared" / "data" / "mindcluster"
LINK = "81078603"


@pytest.fixture(scope="module")
def shipped():
    if not SHIPPED.is_dir():
        pytest.skip("MindCluster's tables are not beside this checkout")
    return read_policy(SHIPPED)


def published(name):
    return json.loads((SHIPPED / f"{name}.json").read_text())


def with_faults(**faults):
    return parse_policy({"faults": faults}, "policy")


def level_of(policy, code, device=0, severity=None):
    tally = FaultTally(device, canonical_code(code), 1, 0, True, 0, 0, severity=severity)
    return base_level(policy.faults, tally)


class Watched:
    """Judged at each sighting, and otherwise only when its verdict asks to be."""

    def __init__(self, policy, code):
        self.policy, self.verdict = policy, Verdict()
        self.tally = FaultTally(0, canonical_code(code), 0, 0, False, 0, 0)

    def levels(self, now):
        while (due := self.verdict.recheck_at) is not None and due <= now:
            self.change(due)
        return self.verdict.levels

    def isolated(self, now):
        return Level.MANUALLY_SEPARATE in self.levels(now)

    def change(self, now, **changes):
        before, self.tally = self.tally, replace(self.tally, **changes)
        known = before if before.count else None
        self.verdict, striking = judge(self.policy, known, self.tally, self.verdict, now)
        return striking

    def occur(self, now, ongoing=True):
        self.levels(now)
        return self.change(now, count=self.tally.count + 1, ongoing=ongoing, last_at=now)

    def once(self, now):
        return self.occur(now, self.tally.ongoing)

    def recover(self, now):
        self.levels(now)
        self.change(now, cleared=self.tally.count, ongoing=False)

    def spell(self, start, length=SECOND):
        self.occur(start)
        self.recover(start + length)

    def repair(self, now):
        self.verdict = replace(self.verdict, dismissed=self.tally.count)
        self.change(now)


def test_every_shipped_device_code_gets_its_level(shipped):
    lists, expected = published("faultCode"), {}
    mildest_first = [
        *("NotHandleFault", "SubHealthFault", "RestartRequest", "RestartBusiness"),
        *("FreeRestartNPU", "RestartNPU", "PreSeparateNPU", "SeparateNPU"),
    ]
    for name in mildest_first:
        expected |= {int(code, 16): name for code in lists.pop(f"{name}Codes")}
    assert not lists
    assert len(expected) == len(shipped.faults.devices) == 802
    # At either severity, so that no code passes by being taken for an unknown one.
    for severity in (0, 3):
        assert {code: level_of(shipped, hex(code), 0, severity) for code in expected} == expected


@pytest.mark.parametrize(("name", "count"), [("NodeDConfiguration", 59), ("SwitchFaultCode", 30)])
def test_every_shipped_node_and_switch_code_gets_its_level(shipped, name, count):
    lists = published(name).get("FaultTypeCode") or published(name)
    assert sum(map(len, lists.values())) == count
    expected = {
        code: level
        for key, level in [
            ("NotHandle", Level.NOT_HANDLE),
            ("SubHealth", Level.SUB_HEALTH),
            ("PreSeparate", Level.PRE_SEPARATE),
            *((key, Level.SEPARATE) for key in ("RestartRequest", "Reset", "Separate")),
        ]
        for code in lists.pop(f"{key}FaultCodes", [])
    }
    assert not lists
    for severity in (0, 3):
        assert {code: level_of(shipped, code, None, severity) for code in expected} == expected


@pytest.mark.parametrize(("span", "fires"), [(DAY, True), (DAY + 1, False)])
@pytest.mark.parametrize(("place", "codes", "times"), [(0, 41, 2), (1, 1, 3), (2, 1, 5)])
def test_shipped_frequency_rules_fire_at_their_boundaries(
    shipped, place, codes, times, span, fires
):
    listed = published("faultCustomization")["FaultFrequency"][place]["EventId"]
    assert len(listed) == codes
    for code in listed:
        fault = Watched(shipped, code)
        for hour in range(times - 1):
            fault.spell(hour * HOUR, MINUTE)
        assert not fault.isolated(span)
        fault.spell(span, MINUTE)
        assert fault.isolated(span + HOUR) == fires, code
        assert fault.isolated(span + 365 * DAY) == (fires and code != LINK), code


def test_the_shipped_link_rule_waits_both_ways(shipped):
    link = Watched(shipped, LINK)
    link.occur(0)
    link.change(20 * SECOND)
    assert link.levels(20 * SECOND) == [Level.NOT_HANDLE]
    assert link.levels(20 * SECOND + 1) == [Level.NOT_HANDLE, Level.PRE_SEPARATE]
    assert link.verdict.link
    link.recover(HOUR)
    link.change(HOUR + MINUTE)
    assert link.levels(HOUR + MINUTE) == [Level.PRE_SEPARATE]
    assert link.levels(HOUR + MINUTE + 1) == []


def test_only_outages_that_last_count_against_a_link(shipped):
    link = Watched(shipped, LINK)
    for hour in range(10):
        link.spell(hour * HOUR, 20 * SECOND)
    assert (link.levels(10 * HOUR), link.verdict.incidents) == ([], [])


def test_a_link_that_drops_again_before_it_is_trusted_is_one_outage(shipped):
    link = Watched(shipped, LINK)
    link.spell(0, MINUTE)
    link.spell(2 * MINUTE)
    assert link.levels(3 * MINUTE + SECOND) == [Level.PRE_SEPARATE]
    assert link.levels(3 * MINUTE + SECOND + 1) == []
    assert len(link.verdict.incidents) == 1


def test_an_isolated_link_is_released_two_days_after_it_was_last_down(shipped):
    link = Watched(shipped, LINK)
    for hour in range(5):
        link.spell(hour * HOUR, MINUTE)
    link.spell(DAY)
    link.change(3 * DAY + SECOND)
    assert link.isolated(3 * DAY + SECOND)
    assert link.levels(3 * DAY + SECOND + 1) == []


@pytest.mark.parametrize(("gap", "incidents"), [(FLOOD_MS, 1), (FLOOD_MS + 1, 3)])
def test_a_flood_is_one_incident(gap, incidents):
    fault = Watched(Policy(), "xid-94")
    for event in range(3):
        assert fault.once(event * gap) == {Level.RESTART_BUSINESS}
    assert len(fault.verdict.incidents) == incidents
    assert fault.levels(MINUTE) == []


def test_a_condition_that_is_reported_over_and_over_is_one_incident():
    fault = Watched(Policy(), "xid-48")
    for hour in range(10):
        fault.occur(hour * HOUR)
    assert (fault.levels(DAY), fault.verdict.incidents) == ([Level.RESTART], [0])


def test_a_fault_that_returns_after_each_repair_ends_in_isolation():
    fault = Watched(Policy(), "xid-48")
    for hour in range(3):
        fault.occur(hour * HOUR)
        fault.repair(hour * HOUR + MINUTE)
        assert fault.levels(hour * HOUR + MINUTE) == []
    fault.occur(3 * HOUR)
    assert fault.isolated(3 * HOUR)
    assert fault.verdict.why_escalated == "xid-48 came 4 times in 1d"


def test_the_first_rule_for_a_code_wins_and_starts_its_count_afresh():
    rule = {"codes": "xid-13", "window": "1d", "times": 2, "level": "SubHealthFault"}
    later = rule | {"times": 1, "level": "SeparateNPU"}
    fault = Watched(with_faults(frequency=[rule | {"release": "1m"}, later]), "xid-13")
    for hour, levels in enumerate([[], [Level.SUB_HEALTH], [], [Level.SUB_HEALTH]]):
        fault.once(hour * HOUR)
        assert fault.levels(hour * HOUR) == levels


def test_an_isolation_still_lifts_after_the_duration_rule_is_dropped():
    common = {"codes": LINK, "level": "SeparateNPU"}
    frequency = [common | {"window": "1h", "times": 1, "release": "1h"}]
    duration = [common | {"fault": "1s", "recover": "1m"}]
    link = Watched(with_faults(frequency=frequency, duration=duration), LINK)
    link.spell(0, MINUTE)
    link.policy = with_faults(frequency=frequency)
    assert link.levels(HOUR + MINUTE) == [Level.SEPARATE]
    assert link.levels(HOUR + MINUTE + 1) == []


@pytest.mark.parametrize("device", [0, None])
def test_an_unknown_code_goes_by_its_severity(device):
    levels = [level_of(Policy(), "new", device, severity) for severity in (0, 1, 2, 3, None)]
    assert levels == [Level.NOT_HANDLE] * 2 + [Level.SEPARATE] * 3


def test_the_policy_overrides_a_built_in_code_and_keeps_the_others():
    policy = with_faults(devices={"XID-48": "NotHandleFault"})
    assert level_of(policy, "xid-48", severity=3) is Level.NOT_HANDLE
    assert level_of(policy, "xid-79", severity=0) is Level.REBOOT


def test_a_code_of_both_nodes_and_switches_gets_the_graver_level():
    policy = with_faults(nodes={"fan": "NotHandleFault"}, switches={"fan": "SeparateNPU"})
    assert level_of(policy, "fan", None) is Level.SEPARATE


def test_no_device_is_reset_for_its_link():
    assert level_of(with_faults(devices={LINK: "RestartNPU"}), LINK) is Level.NOT_HANDLE
