"""The core is given bugs, since none is known."""

import asyncio
import importlib

import pytest

from gangline.core.folding.rules import RULES
from gangline.model import events as e
from gangline.model.journal import JournalInput
from gangline.processors.screening import screen
from tests.support.rig import Rig, exited, running, spec


def break_rule(monkeypatch, kind, when):
    rule = RULES[kind]

    def broken(state, event):
        job = state.jobs.get(getattr(event, "job", ""))
        if when(event, job):
            raise ZeroDivisionError("a bug")
        rule(state, event)

    monkeypatch.setitem(RULES, kind, broken)


def screened_step(rig, *messages, at=0):
    inputs = [JournalInput("jobs", 0, each) for each in messages]
    found = asyncio.run(screen(rig.state, 1000 * at, inputs))
    rest = [found.set_aside.get(place, each) for place, each in enumerate(messages)]
    rig.step(*(each.message for each in found.remedies), *rest, at=found.time / 1000)
    return found


def test_inputs_that_raise_are_refused_and_the_rest_go_on(monkeypatch):
    break_rule(monkeypatch, e.JobSubmitted, lambda event, _: event.spec.name == "bad")
    rig, names = Rig(4), ["a", "bad", "bad", "b", "c", "bad"]
    requests = [rig.submit(spec(name)) for name in names]
    assert list(screened_step(rig, *requests).set_aside) == [1, 2, 5]
    assert [job.spec.name for job in rig.state.jobs.values() if job.attempts] == ["a", "b", "c"]
    refusal = rig.state.answers[requests[1].request].refusal
    assert refusal == "it made the core raise ZeroDivisionError: a bug"


def test_a_job_that_raises_only_when_its_turn_comes_is_held_and_no_report_is_lost(monkeypatch):
    break_rule(monkeypatch, e.GangPlaced, lambda _, job: job.spec.name == "bad")
    rig = Rig(1)
    launch = rig.step(rig.submit(spec("first")))["n0"].start[0].launches[0].id
    rig.step(rig.submit(spec("bad")), rig.submit(spec("next")))
    assert not screened_step(rig, rig.says("n0", exited(launch, 0))).set_aside
    assert rig.job("1").state == "succeeded"
    assert rig.state.jobs["2"].spec.held
    assert rig.job("3").state == "starting"


def overdue_rig():
    rig = Rig(2)
    launch = rig.step(rig.submit(spec(time_limit_ms=5000)))["n0"].start[0].launches[0].id
    rig.step(rig.says("n0", running(launch)))
    return rig


def test_a_job_whose_timer_raises_is_cancelled(monkeypatch):
    rig = overdue_rig()
    break_rule(monkeypatch, e.JobEnding, lambda event, _: event.outcome != "cancelled")
    assert screened_step(rig, at=10).time == 10_000
    assert rig.state.jobs["1"].outcome == "cancelled"


def test_a_timer_that_nothing_cures_waits_while_inputs_go_on(monkeypatch):
    rig = overdue_rig()
    break_rule(monkeypatch, e.JobEnding, lambda *_: True)
    found = screened_step(rig, rig.submit(spec("b")), at=10)
    assert (found.time, found.set_aside) == (0, {})
    assert rig.job("2").state == "starting"


def test_no_input_is_blamed_when_every_step_raises(monkeypatch):
    rig = Rig(1)
    monkeypatch.setattr(importlib.import_module("gangline.core.step"), "schedule", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        screened_step(rig, rig.submit(spec()), at=10)
