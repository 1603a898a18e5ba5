"""Repairs, isolation and release, as rows, prose and what-if show them."""

import json

import pytest
from msgspec import to_builtins

from gangline.audit import prose
from gangline.audit.history import node_history
from gangline.audit.source import read_steps
from gangline.cli.nodes import node_detail
from gangline.core.node_rows import notices
from gangline.model import events as e
from gangline.model import workload as w
from tests.audit.test_what_if import fates, record
from tests.support.cluster import Cluster
from tests.support.journals import simulate
from tests.support.story import Story, workload_of


def two(*events, policy="{}"):
    return f"""
        nodes: [{{name: n, count: 2, can_reboot: true}}]
        policy: {policy}
        jobs: [{{name: a, devices: 8, runs_for: 3h}}]
        events: [{", ".join(events)}]
    """


def fault(code, more="", at="1m", node="n-0"):
    return f"{{at: {at}, fault: {{node: {node}, device: 3, code: {code}, {more}}}}}"


CLEAR = "{at: 30m, clear: {node: n-0, device: 3, code: xid-48}}"
RELEASE = "{at: 40m, release: {node: n-0}}"
DROPS = [f"{{at: {n}m, outage: {{node: n-0, lasts: 1m, reboot: true}}}}" for n in (5, 10, 15, 20)]
RING = "{ring_strategy: ringRecover}"


def test_a_reset_shows_on_the_node_and_on_the_job_that_it_pauses():
    story = Story(two(fault("xid-48", "heals: true"), policy=RING)).run("65s")
    node = story.node("n-0")
    assert (node.state, node.repair, node.risk) == ("degraded", "resetting device 3", 1)
    assert [(each.level, each.blocks) for each in node.faults] == [("RestartNPU", True)]
    assert story.job("a").reason.startswith("paused until its devices on n-0 are fit: xid-48")
    node = story.run("2m").node("n-0")
    assert (node.state, node.repair, node.faults) == ("ready", None, [])
    assert node.history[0].time == 60 and "was done" in node.history[-1].text
    assert story.job("a").reason is None


def test_a_node_that_is_silent_for_its_reboot_is_repairing():
    node = Story(two(fault("xid-79", "heals: true"))).run("150s").node("n-0")
    assert (node.state, node.reason) == ("repairing", "xid-79 on device 3; rebooting")


def test_a_mild_fault_is_shown_and_blocks_nothing():
    node = Story(two(fault("odd", "severity: 1"))).run("2m").node("n-0")
    assert node.state == "ready"
    assert [(each.level, each.blocks) for each in node.faults] == [("NotHandleFault", False)]


def test_an_isolated_device_says_why_and_what_to_do():
    story = Story(two(fault("xid-48"))).run("20m")
    node = story.node("n-0")
    assert (node.state, node.faults[0].level) == ("degraded", "ManuallySeparateNPU")
    assert node.reason == (
        "xid-48 on device 3 is isolated: 3 resets did not cure xid-48;"
        " run `gangline release n-0 --device 3`"
    )
    assert "waiting for a person: n-0." in notices(story.state)[0]
    shown = node_detail(to_builtins(node))
    assert all(each.text in shown for each in node.history)
    assert "repair: none" in shown and f"risk: {node.risk:g}" in shown


def test_an_isolated_node_waits_for_its_release():
    story = Story(two(*DROPS, RELEASE)).run("30m")
    node = story.node("n-0")
    assert node.state == "isolated" and "dropped out 4 times" in node.reason
    assert len(notices(story.state)) == 1
    assert (story.run("41m").node("n-0").state, notices(story.state)) == ("ready", [])


def test_the_cap_on_repairs_says_whom_it_holds_back():
    story = Story(two(fault("xid-48"), fault("xid-48", at="61s", node="n-1"))).run("65s")
    assert "cap on repairs" in story.node("n-1").repair
    (notice,) = notices(story.state)
    assert "holds back n-1." in notice and "repair_percent" in notice


def test_a_nodes_history_tells_its_repairs_in_words(tmp_path):
    simulate(workload_of(two(fault("xid-48"), CLEAR, RELEASE)), tmp_path / "journal")
    entries = node_history(read_steps(tmp_path / "journal"), "n-0")
    told = [each["text"] for entry in entries for each in entry["decisions"]]
    assert {
        "n-0: xid-48 on device 3 is at RestartNPU",
        "n-0 makes way for a reset of device 3",
        "n-0: a reset of device 3 is ordered",
        "n-0: its repair failed: xid-48 is still there",
        "n-0: xid-48 on device 3 is cleared",
        "n-0 is released",
    } <= set(told)


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (e.AttemptPaused("0-1", "n", 9), "job 0-1 paused; it keeps its place until"),
        (e.SparesChanged("0-1", ["m", "n"]), "job 0-1 keeps as spares: m, n"),
        (e.RetryRefunded("0-1"), "job 0-1 gets a retry back"),
        (e.RepairDeferred("n", 0, None), "n: its repair is held back by the cap"),
        (e.NodeIsolated("n", "it is bad"), "n is isolated: it is bad"),
        (e.NodeReleased("n", 0), "n: device 0 is released"),
    ],
)
def test_events_read_as_sentences(event, words):
    assert prose.event(event).startswith(words)


HISTORIES = {
    "a reset cures": two(fault("xid-48", "heals: true"), policy=RING),
    "a reboot cures": two(fault("xid-79", "heals: true")),
    "resets fail": two(fault("xid-48"), CLEAR, policy=RING),
    "reboots fail": two(fault("xid-79")),
    "a single event": two(fault("xid-94", "once: true")),
    "a mild code": two(fault("odd", "severity: 1")),
    "a release": two(*DROPS, RELEASE),
    "a reset by hand": two(fault("odd", "heals: true"), "{at: 9m, reset: {node: n-0, device: 3}}"),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_what_if_reproduces_repairs(name, tmp_path):
    original, recorded = record(workload_of(HISTORIES[name]), tmp_path)
    again = simulate(recorded.workload)
    assert fates(again) == fates(original)
    assert [(each.state, each.history) for each in again.nodes] == [
        (each.state, each.history) for each in original.nodes
    ]


def test_a_cure_by_reboot_is_replayed_as_neither_an_outage_nor_a_clear(tmp_path):
    _, recorded = record(workload_of(HISTORIES["a reboot cures"]), tmp_path)
    (found,) = [
        each for each in recorded.workload.happenings if isinstance(each, w.Fault | w.Outage)
    ]
    assert (found.code, found.heals) == ("xid-79", True)


def test_the_state_command_gives_a_nodes_health(tmp_path):
    simulate(workload_of(HISTORIES["a reboot cures"]), journal := tmp_path / "journal.avro")
    done = Cluster(tmp_path).call("audit", "state", "--from", journal, "--at=150s", "--json")
    node = json.loads(done.stdout)["nodes"][0]
    assert (node["state"], node["repair"]) == ("repairing", "rebooting")
