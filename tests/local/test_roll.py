"""Rolls against the real core, in virtual time, with real commands."""

import os
import time

import msgspec
import pytest

from gangline.core.upkeep import upkeep_of
from gangline.local.roll.roll import Plan, Roll
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.requests import Service
from gangline.model.units import parse_duration
from tests.support.story import Story

NAMES = [f"n-{number}" for number in range(4)]


class Site:
    def __init__(self, folder):
        self.story = Story("""
            nodes: [{name: n, count: 4, devices: 8}]
            jobs: [{name: busy, devices: 8, stops_in: 5s}]
        """).run("1s")
        self.folder, self.now, self.most_out = folder, 1, 0

    def request(self, method, _, action, body):
        if action == "upkeep":
            nodes = self.story.state.nodes
            return msgspec.to_builtins([upkeep_of(nodes[name]) for name in body["nodes"]])
        for name in body["nodes"]:
            deadline = parse_duration(body["deadline"])
            self.happen(w.ServiceChange(0, name, body["service"], body["reason"], deadline))
        self.most_out = max(self.most_out, list(self.services().values()).count("draining"))
        return None

    def happen(self, happening):
        self.story.world.stage.happen(happening)
        self.story.world.settle()

    def services(self):
        return {name: node.service for name, node in self.story.state.nodes.items()}

    def roll(self, script="true", most_out=1, reboot=False, resume=None):
        command = ["sh", "-c", f"echo $0 $GANGLINE_NODE >> {self.folder}/ran; {script}", "{node}"]
        plan = Plan(NAMES, command, most_out, "", 0, 15, 600, reboot)
        return Roll(plan, self, self.folder, print, resume)

    def drive(self, roll, until=lambda: False):
        while roll.advance(self.now) and not until():
            if "running" in stages(roll).values():
                time.sleep(0.002)
            else:
                self.now += 5
                self.story.run(f"{self.now}s")
        return roll

    def ran(self):
        pairs = [line.split() for line in (self.folder / "ran").read_text().splitlines()]
        assert all(argument == variable for argument, variable in pairs)
        return [name for name, _ in pairs]


def stages(roll):
    return {name: out.stage for name, out in roll.record.out.items()}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_idle_nodes_go_first_a_few_at_a_time_and_a_cordon_stays(site):
    (busy,) = site.story.nodes_of("busy")
    cordoned = next(name for name in NAMES if name != busy)
    site.happen(w.ServiceChange(0, cordoned, Service.CORDONED, "cabling"))
    site.drive(site.roll(most_out=2))
    assert sorted(site.ran()) == NAMES and site.ran()[-1] == busy and site.most_out == 2
    assert site.services() == dict.fromkeys(NAMES, "open") | {cordoned: "cordoned"}
    assert site.story.node(cordoned).reason == "cabling"
    assert site.story.causes("busy") == ["drained", None]
    assert not (site.folder / "roll.json").exists()


def test_a_failure_stops_the_roll_and_a_mended_command_goes_on_from_there(site):
    roll = site.drive(site.roll(f"test $(wc -l < {site.folder}/ran) = 1"))
    first, failed = site.ran()
    assert "status 1" in roll.record.out[failed].problem and roll.record.done == [first]
    assert site.services() == dict.fromkeys(NAMES, "open") | {failed: "draining"}
    with pytest.raises(Refused, match="--resume"):
        site.roll()
    site.drive(site.roll(resume=True))
    assert site.ran()[:3] == [first, failed, failed] and len(site.ran()) == 5
    assert site.services() == dict.fromkeys(NAMES, "open") and site.most_out == 1


@pytest.mark.parametrize("reboot", [True, False])
def test_a_node_that_reboots_is_reopened_only_once_it_is_back(site, reboot):
    roll = site.roll(reboot=reboot)
    site.drive(roll, lambda: "returning" in stages(roll).values())
    (name,) = site.ran()
    site.happen(w.Outage(0, name, 200_000, reboot=True))
    site.drive(roll, lambda: roll.record.done)
    assert site.now > 215 and site.story.node(name).state == "ready"


@pytest.mark.parametrize("trouble", ["not rebooted", "xid-79"])
def test_a_node_that_is_not_as_it_should_be_stays_drained(site, trouble):
    roll = site.roll(reboot=trouble == "not rebooted")
    site.drive(roll, lambda: "returning" in stages(roll).values())
    (name,) = site.ran()
    if trouble == "xid-79":
        site.happen(w.Fault(0, name, 0, trouble))
    site.drive(roll)
    assert trouble in roll.record.out[name].problem
    assert site.ran() == [name] and site.services()[name] == "draining"


def test_after_a_crash_no_command_that_succeeded_runs_again(site):
    roll = site.roll()
    site.drive(roll, lambda: "returning" in stages(roll).values())
    site.drive(site.roll())
    assert sorted(site.ran()) == NAMES and site.services() == dict.fromkeys(NAMES, "open")


def test_an_old_or_finished_roll_makes_the_next_pass_over_no_node(site):
    site.happen(w.Outage(0, "n-3"))
    site.story.run("100s")
    site.now = 100
    assert list(site.drive(site.roll()).skipped) == ["n-3"]
    roll = site.roll()
    assert roll.waiting == set(NAMES)
    site.drive(roll, lambda: roll.record.done)
    os.utime(site.folder / "roll.json", (0, 0))
    with pytest.raises(Refused, match="--restart"):
        site.roll()


def test_what_another_operator_does_meanwhile_stands(site):
    roll = site.roll()
    site.drive(roll, lambda: "returning" in stages(roll).values())
    (name,) = site.ran()
    site.happen(w.ServiceChange(0, name, Service.CORDONED, "mine"))
    site.drive(roll)
    assert list(roll.skipped) == site.ran() and site.story.node(name).reason == "mine"
