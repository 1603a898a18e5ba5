"""The cases of Hadoop YARN's reservation system, with its numbers, on real nodes."""

from itertools import combinations

import pytest
from msgspec.structs import replace

from gangline.model.requests import Service
from gangline.model.reservations import Interpreter, Planner, ReservationSpec, Stage, Terms
from gangline.model.units import DAY, HOUR, MINUTE, SECOND
from tests.support.plans import UNLIMITED, Plan

ANY, ALL, ORDER, NO_GAP = Interpreter


def stage(size, containers, concurrency, duration_ms):
    return Stage(
        duration_ms, containers, concurrency, cpu_milli=1000 * size, memory_mib=1024 * size
    )


def fixed(name, containers, start, end):
    return ReservationSpec(name, [stage(1, containers, containers, end - start)], start, end)


def million(terms=UNLIMITED):
    return Plan(4000, containers=250, terms=terms)


def verdicts(plan, *bookings):
    answers = [
        plan.add(fixed(f"r{n}", size, 0, HOUR), user) for n, (user, size) in enumerate(bookings)
    ]
    return [answer.partition(":")[0] if answer else "accepted" for answer in answers]


@pytest.mark.parametrize(
    ("bookings", "expected"),
    [
        pytest.param([("u1", 200_000)], ["accepted"], id="N1"),
        pytest.param([("u1", 1_000_000)], ["accepted"], id="N2"),
        pytest.param([("u1", 1_100_000)], ["over-commit"], id="N3"),
        pytest.param([(f"u{n}", 250_000) for n in range(4)], ["accepted"] * 4, id="N5"),
        pytest.param(
            [(f"u{n}", 250_000) for n in range(5)], ["accepted"] * 4 + ["over-commit"], id="N6"
        ),
    ],
)
def test_no_over_commit(bookings, expected):
    assert verdicts(million(), *bookings) == expected


def test_n4_another_user_cannot_update():
    plan, spec = million(), fixed("r", 500_000, 0, HOUR)
    assert plan.add(spec, "u1") is None
    assert plan.update(spec, "u2") == "only u1 or an administrator may change reservation r"


OVER_TIME = Terms(peak_percent=70, average_percent=25, window_ms=DAY)


@pytest.mark.parametrize(
    ("bookings", "expected"),
    [
        pytest.param([("u1", 690_000)], ["accepted"], id="C1"),
        pytest.param([("u1", 710_000)], ["over quota"], id="C2"),
        pytest.param([("u1", 300_000)] * 3, ["accepted", "accepted", "over quota"], id="C3"),
        pytest.param([("u1", 1_100_000)], ["over-commit"], id="over-commit comes first"),
    ],
)
def test_capacity_over_time(bookings, expected):
    assert verdicts(million(OVER_TIME), *bookings) == expected


def test_c4_above_the_average_and_equality_passes():
    plan = million(replace(OVER_TIME, step_ms=100))
    assert plan.add(fixed("r", 500_000, 0, 43_200_100)).startswith("over quota")
    assert plan.add(fixed("r", 500_000, 0, 43_200_000)) is None


@pytest.fixture(params=[(1, 100), (10, 10), (50, 2)], ids=str)
def hundred(request):
    def make(step, *loads):
        nodes, containers = request.param
        plan = Plan(nodes, containers=containers, terms=replace(UNLIMITED, step_ms=step))
        for n, (size, start, end) in enumerate(loads):
            assert plan.add(fixed(f"load{n}", size, start * step, end * step), "other") is None
        return plan

    return make


def definition(step, window, interpreter, stages, **more):
    stages = [stage(*each[:3], each[3] * step) for each in stages]
    return ReservationSpec(
        "x", stages, window[0] * step, window[1] * step, interpreter=interpreter, **more
    )


B = [(10, 0, 2), (20, 2, 5), (10, 5, 7), (5, 5, 12)]
FOUR = [(2, 10, 1, 10), (1, 10, 10, 20)] * 2
IN_TURN = [(20, 0, 10), (10, 10, 30), (20, 30, 40), (10, 40, 60)]
CHOICES = [(1, 5, 5, 10), (2, 10, 5, 10), (1, 110, 110, 10)]


@pytest.mark.parametrize(
    ("load", "window", "interpreter", "stages", "early", "late"),
    [
        pytest.param(B, (5, 20), ALL, [(2, 10, 5, 10)], [(20, 5, 15)], [(20, 10, 20)], id="G1"),
        pytest.param(
            [*B, (100, 30, 32)], (0, 70), ORDER, FOUR,
            [*IN_TURN[:2], (20, 32, 42), (10, 42, 62)], [*IN_TURN[:2], (20, 40, 50), (10, 50, 70)],
            id="G2",
        ),
        pytest.param(B, (0, 60), NO_GAP, FOUR, IN_TURN, IN_TURN, id="G3"),
        pytest.param(B, (100, 120), ALL, [(1, 200, 10, 10)], [(100, 100, 120)], [(100, 100, 120)], id="G4"),
        pytest.param(B, (100, 120), ANY, CHOICES, [(5, 100, 110)], [(20, 110, 120)], id="G5"),
        pytest.param([*B, (100, 30, 32)], (0, 70), NO_GAP, FOUR, None, None, id="a forced gap"),
        pytest.param(B, (100, 120), ANY, [(1, 35, 5, 30), CHOICES[2]], None, None, id="none of any"),
        pytest.param(B, (100, 120), ALL, [(1, 55, 55, 10), (2, 55, 55, 20)], None, None, id="not all"),
        pytest.param(
            B, (100, 120), ALL, [(1, 5, 5, 10), (2, 10, 10, 20)],
            [(25, 100, 110), (20, 110, 120)], [(20, 100, 110), (25, 110, 120)],
            id="stages overlap",
        ),
    ],
)  # fmt: skip
def test_greedy(hundred, load, window, interpreter, stages, early, late):
    for is_late, expected in [(False, early), (True, late)]:
        plan = hundred(SECOND, *load)
        spec = definition(SECOND, window, interpreter, stages, planner=Planner.GREEDY, late=is_late)
        assert (None if plan.add(spec) else plan.containers("x", SECOND)) == expected


def test_a1_levelling(hundred):
    plan = hundred(MINUTE, (70, 10, 11), (80, 11, 12), (60, 12, 13))
    assert plan.add(definition(MINUTE, (10, 13), ALL, [(1, 80, 10, 1)], late=True)) is None
    assert plan.containers("x", MINUTE) == [(20, 10, 12), (40, 12, 13)]


def test_a2_forced_gap(hundred):
    plan = hundred(MINUTE, (90, 11, 14))
    refusal = plan.add(definition(MINUTE, (10, 15), NO_GAP, [(1, 20, 20, 1)] * 2, late=True))
    assert "without a gap" in refusal
    assert refusal.endswith("would fit is from 14m to 16m")


def test_a3_update(hundred):
    plan, spec = (
        hundred(MINUTE, (100, 10, 11)),
        definition(MINUTE, (10, 14), ALL, [(1, 100, 1, 2)], late=True),
    )
    assert plan.add(spec) is None
    assert plan.containers("x", MINUTE) == [(100, 12, 14)]
    assert plan.delete("load0", "other") is None
    assert plan.update(spec) is None
    assert plan.containers("x", MINUTE) == [(50, 10, 14)]


def test_aligned_gives_ordered_stages_slack_by_weight(hundred):
    plan = hundred(MINUTE)
    assert plan.add(definition(MINUTE, (10, 20), ORDER, [(1, 80, 10, 1), (1, 20, 10, 1)])) is None
    assert plan.containers("x", MINUTE) == [(20, 10, 11), (10, 11, 19)]


def test_greedy_is_tried_where_no_aligned_slot_has_room(hundred):
    plan = hundred(MINUTE, (100, 10, 11), (100, 13, 14))
    spec = definition(MINUTE, (10, 14), ALL, [(1, 100, 100, 2)])
    assert plan.add(replace(spec, planner=Planner.ALIGNED))
    assert plan.add(spec) is None
    assert plan.containers("x", MINUTE) == [(100, 11, 13)]


def test_r1_whichever_nodes_are_lost():
    for lost in list(combinations(range(10), 3))[::3]:
        plan = Plan(10, containers=10, terms=replace(UNLIMITED, step_ms=1), enforcement_window_ms=6)
        for n in range(1, 8):
            assert plan.add(fixed(f"r{n}", *((20, 0, 5) if n < 6 else (50, 10, 15)))) is None
        plan.set_service([f"n-{n}" for n in lost], Service.DECOMMISSIONED)
        assert plan.live() == ["r1", "r2", "r3", "r6", "r7"], lost
