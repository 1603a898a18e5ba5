from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from gangline.formats import fields as f
from gangline.formats.documents import parse_documents
from gangline.formats.reservations.definition import reservation_document, take_reservation
from gangline.formats.reservations.moments import Clock
from gangline.formats.reservations.terms import parse_terms, terms_document
from gangline.model.reservations import Interpreter, Planner, Stage, Terms
from gangline.model.units import DAY, HOUR


def ms(text):
    return round(1000 * datetime.fromisoformat(text).timestamp())


# A Wednesday, four days before the clocks go forward.
CLOCK = Clock(ms("2027-03-24T12:00+01:00"), ZoneInfo("Europe/Paris"))
FRIDAY = ms("2027-03-26T18:00+01:00")


def read(document, base=None):
    """The spec, or else the problems."""
    if isinstance(document, str):
        (document,) = parse_documents(document.encode(), "test")
    spec = take_reservation(fields := f.Fields(document, []), CLOCK, base)
    fields.finish()
    return "; ".join(map(str, fields.problems)) or spec


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("friday 18:00", "2027-03-26T18:00+01:00"),
        (" Fri,  6PM", "2027-03-26T18:00+01:00"),
        ("monday 18:00", "2027-03-29T18:00+02:00"),
        ("wednesday 11:00", "2027-03-31T11:00+02:00"),
        ("9:30", "2027-03-25T09:30+01:00"),
        ("tomorrow at 12am", "2027-03-25T00:00+01:00"),
        ("in 1h30m", "2027-03-24T13:30+01:00"),
        ("2027-04-01 08:00", "2027-04-01T08:00+02:00"),
        ("2027-04-01T08:00Z", "2027-04-01T08:00+00:00"),
        ("1806566400", "2027-04-01T08:00+00:00"),
    ],
)
def test_times(text, expected):
    assert CLOCK.read(text, CLOCK.now) == ms(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sunday 2:30", "the clocks change"),
        ("2027-10-31 02:30", "the clocks change"),
        ("friday", "write for example"),
        ("01/02/2027", "write for example"),
        ("18", "write for example"),
        ("25:00", "hour must be"),
        ("someday 18:00", "not a day of the week"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        CLOCK.read(text, CLOCK.now)


def test_the_simple_form():
    spec = read("{name: a, devices: 256, from: friday 18:00, for: 12h}")
    assert spec.stages == [Stage(12 * HOUR, is_total=True, devices=256)]
    assert (spec.arrival, spec.deadline, spec.planner) == (
        FRIDAY,
        FRIDAY + 12 * HOUR,
        Planner.GREEDY,
    )
    assert read("{name: a, devices: 256, from: friday 18:00, until: '6:00'}") == spec
    elsewhere = read("{name: a, devices: 1, from: friday 18:00, for: 1h, time_zone: Asia/Tokyo}")
    assert elsewhere.arrival == FRIDAY - 8 * HOUR
    assert read("{name: a, devices: 1, for: 1h}").deadline == CLOCK.now + 30 * DAY + HOUR


def test_the_full_form_is_read_back_from_its_document():
    spec = read(
        """{name: a, arrival: friday 18:00, deadline: saturday 18:00, recurrence: weekly, late: yes,
        interpreter: r_order_no_gap, priority: 2, users: 'bo, cy', stages: [
          {replicas: 8, concurrency: 2, cpu: 4, memory: 8Gi, duration: 1h},
          {devices: 16, model: h100, require: [rack=r1], for: 2h}]}"""
    )
    assert (spec.interpreter, spec.period_ms, spec.users) == (
        Interpreter.ORDER_NO_GAP,
        7 * DAY,
        ["bo", "cy"],
    )
    assert spec.stages[0] == Stage(HOUR, 8, 2, cpu_milli=4000, memory_mib=8192)
    assert read(reservation_document(spec)) == spec
    window = read("{name: m, maintenance: 'n[1-3]', from: friday 18:00, for: 1h}")
    assert read(reservation_document(window)) == window


def test_an_update_keeps_what_it_does_not_name():
    old = read("{name: a, devices: 16, from: friday 18:00, for: 12h, users: [bo]}")
    assert read("{for: 14h}", old) == read("{until: saturday 8:00}", old)
    assert read("{for: 14h}", old).deadline == FRIDAY + 14 * HOUR
    moved = read("{from: friday 20:00, devices: 32}", old)
    assert (moved.deadline, moved.stages[0].devices, moved.users) == (
        FRIDAY + 14 * HOUR,
        32,
        ["bo"],
    )


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("devices: 8", "for: is required"),
        ("for: 1h", "devices: give devices, cpu"),
        ("devices: 0.5, for: 1h", "only whole devices"),
        ("devices: -8, for: 1h", "devices: must be from"),
        ("devices: 8, replicas: 3, gang: 2, for: 1h", "gang: must divide"),
        ("devices: 8, replicas: 0, for: 1h", "replicas: must be from 1"),
        ("devices: 8, for: 2h, from: 1h, until: 2h", "deadline: leaves 1h, and it needs 2h"),
        ("devices: 8, from: 2h, until: 1h", "deadline: must be later"),
        ("devices: 8, for: 1h, from: 1h, every: 5h", "divide a week"),
        ("devices: 8, for: 2h, from: 1h, every: 1h", "shorter than its window"),
        ("devices: 8, for: 1h, duration: 2h", "duration: is the same as for"),
        ("devices: 8, for: 1h, maintenance: n1", "takes whole nodes"),
        ("devices: 8, for: 1h, from: '9999-12-31 23:00'", "is too far away"),
        ("devices: 8, for: 1h, time_zone: ../x", "is not a time zone"),
        ("stages: []", "stages: there must be"),
        ("stages: [{devices: 8}]", "stages[0].for: is required"),
    ],
)
def test_what_is_wrong_is_named(keys, problem):
    assert problem in read(f"{{name: a, {keys}}}")


def test_terms():
    terms = parse_terms({"peak": "70%", "average": "25%", "window": "1d"})
    assert terms == Terms(70, 25, DAY) == parse_terms(terms_document(terms))
    assert (parse_terms("yes"), parse_terms(False)) == (Terms(), None)
    with pytest.raises(ValueError, match="peak: must be a percentage"):
        parse_terms({"peak": "1"})
