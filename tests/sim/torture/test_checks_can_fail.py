"""Each safety rule is broken on purpose, and some seed must notice, for the right reason."""

import re

import pytest
from msgspec.structs import replace

from gangline.agent.ledger import STARTING, Ledger
from gangline.core import evolve, step
from gangline.core.health import reports, silence
from gangline.core.jobs import lifecycle, orders
from gangline.core.jobs.gang import Gang
from gangline.model.events import JobEnded
from gangline.processors.tenure import Tenure
from gangline.processors.watch import Watch
from gangline.sim.checker import Checker
from gangline.sim.torture.agents import Agent
from gangline.sim.torture.deciders import Checkpoint, Seat
from gangline.sim.torture.mishaps import Mishaps
from gangline.sim.torture.trial import Trial

BREAKAGES = []


def caught_as(pattern):
    return lambda breakage: BREAKAGES.append(pytest.param(breakage, pattern, id=breakage.__name__))


def before(patch, owner, name, meddle):
    original = getattr(owner, name)

    def meddled(*args):
        meddle(*args)
        return original(*args)

    patch.setattr(owner, name, meddled)


@caught_as("acted on twice")
def requests_are_not_remembered(patch):
    patch.setattr(evolve, "ANSWER_MEMORY_MS", 0)


@caught_as("never answered")
def some_requests_are_skipped(patch):
    answer = step.answer
    patch.setattr(step, "answer", lambda turn, it: it.request.endswith("7") or answer(turn, it))


@caught_as("does not follow step")
def a_zombie_decider_is_not_fenced(patch):
    patch.setattr(Seat, "admits", lambda *_: True)


@caught_as("the restored state and the journal's events disagree")
def a_changed_node_is_left_out_of_the_checkpoint(patch):
    before(patch, Checkpoint, "save", lambda _, state: state.changes.nodes.discard("n0"))


@caught_as("the live state and the journal's events disagree")
def the_core_changes_its_state_without_an_event(patch):
    def count(turn, _):
        turn.state.pool.runs += 1

    before(patch, orders, "submit", count)


@caught_as("before the one before had stopped|replicas or members alive")
def a_new_attempt_does_not_wait_for_the_old_one(patch):
    patch.setattr(Gang, "stopping", 0)


@caught_as("had no room for it")
def a_node_puts_every_replica_on_its_first_device(patch):
    def crowd(_, held):
        held.launch = replace(held.launch, devices=[0])

    before(patch, Agent, "_launch", crowd)


@caught_as("was started twice")
def a_resync_starts_again_what_runs(patch):
    def unstart(ledger, _):
        for held in ledger.held.values():
            held.status = replace(held.status, state=STARTING)

    before(patch, Ledger, "_drop_unlisted", unstart)


@caught_as("which nobody asked for")
def a_resync_stops_all_that_runs(patch):
    def stop_all(ledger, _):
        for held in ledger.held.values():
            held.stop(0, "")

    before(patch, Ledger, "_drop_unlisted", stop_all)


@caught_as("never caught up with its commands")
def an_agent_whose_resync_expired_asks_again_in_the_same_session(patch):
    patch.setattr(Agent, "_begin_session", lambda _: None)


@caught_as("an error that was not its own")
def blame_does_not_wait_for_a_cause(patch):
    patch.setattr(lifecycle, "_EXCUSES", ())


@caught_as("not silent so long")
def the_monitor_does_not_notice_its_own_gaps(patch):
    patch.setattr(Watch, "_note_tick", lambda watch, time: setattr(watch, "last_tick", time))


@caught_as("is not yet lost")
def a_silent_node_is_never_lost(patch):
    patch.setattr(silence, "loss_timeout", lambda *_: 10**9)


@caught_as("counted twice")
def a_fault_that_is_sent_twice_counts_twice(patch):
    def forget(watch, event, *_):
        if row := watch.rows.get(event.node):
            row.fault_ids = []

    before(patch, Watch, "fault", forget)


@caught_as("was forgotten")
def a_new_monitor_starts_from_an_empty_table(patch):
    begin = Tenure.__init__
    patch.setattr(Tenure, "__init__", lambda tenure, name, _: begin(tenure, name, []))


@caught_as("and still runs|was forgotten|went back|an earlier boot")
def the_core_believes_a_zombie_monitor(patch):
    def absorb(turn, report):
        if node := turn.state.nodes.get(report.heartbeat.node):
            report = replace(report, epoch=node.version[0], counter=node.version[1] + 1)
        reports.absorb_report(turn, report)

    patch.setattr(step, "absorb_report", absorb)
    # Zombies are rarely far behind at a moment that matters, so let more mishaps make one.
    for mishap in (
        "decider_dies",
        "decider_freezes",
        "agent_dies",
        "commands_expire",
        "policy_changes",
    ):
        patch.setattr(Mishaps, mishap, Mishaps.monitor_freezes)


@caught_as("said to have ended, and still runs")
def the_core_believes_a_recalled_heartbeat(patch):
    patch.setattr(reports, "_absorb_recalled", reports._absorb_current)


@caught_as("left waiting, though it could start")
def the_scheduler_sleeps_through_the_end_of_a_job(patch):
    def schedule(turn):
        if turn.reordered or not any(type(each) is JobEnded for each in turn.events):
            wakeful(turn)

    wakeful = step.schedule
    patch.setattr(step, "schedule", schedule)
    patch.setattr(Checker, "at_rest", lambda *_, **__: None)


@pytest.mark.parametrize(("breakage", "pattern"), BREAKAGES)
def test_a_broken_rule_is_caught(breakage, pattern, monkeypatch):
    breakage(monkeypatch)
    assert any(re.search(pattern, Trial(seed).run().violation or "") for seed in range(500))
