import random
from collections import Counter

import pytest
from msgspec.structs import replace

from gangline.core.reservations.admission import plan as plan_in
from gangline.core.reservations.calendar import Reservation
from gangline.core.reservations.draft import Draft
from gangline.model.requests import Service
from gangline.model.reservations import Interpreter, Planner, ReservationSpec, Stage, Terms
from gangline.model.units import DAY, HOUR, MINUTE, SECOND, parse_duration
from tests.support.plans import UNLIMITED, Plan
from tools.reservations import full_year, one_more


def exact(name, replicas, start, end, devices=8, **more):
    return ReservationSpec(
        name, [Stage(end - start, replicas, devices=devices)], start, end, **more
    )


def test_a_refusal_names_the_instant_the_resource_the_shortfall_and_a_window_that_fits():
    plan = Plan(4, 8)
    plan.add(exact("a", 3, 2 * HOUR, 4 * HOUR))
    assert plan.add(exact("b", 2, HOUR, 3 * HOUR)) == (
        "over-commit: 8 devices short at 2h (the pool has 32 devices, with 24 devices booked);"
        " the earliest window that would fit is from 4h to 6h"
    )
    assert plan.add(exact("c", 5, HOUR, 2 * HOUR)).endswith(
        "no later window was found that would fit"
    )


def test_totals_that_add_up_are_not_enough():
    plan = Plan(2, 8)
    assert "there is room for 2 of 3 replicas of 5 devices" in plan.add(
        exact("a", 3, HOUR, DAY, devices=5)
    )
    assert "room for 0 of 1 replica of 16 devices" in plan.add(exact("a", 1, HOUR, DAY, devices=16))


@pytest.mark.parametrize(("total", "nodes"), [(24, [8, 8, 8]), (12, [4, 8]), (9, [1, 8]), (5, [5])])
def test_a_total_of_devices_takes_as_few_nodes_as_it_can(total, nodes):
    plan = Plan(4, 8)
    plan.add(ReservationSpec("a", [Stage(HOUR, devices=total, is_total=True)], 0, HOUR))
    (slot,) = plan["a"].slots
    assert sorted(count * slot.each["devices"] // 1000 for count in slot.nodes.values()) == nodes


def test_an_update_does_not_count_itself_and_a_refused_one_changes_nothing():
    plan = Plan(4, 8)
    plan.add(exact("a", 3, HOUR, 2 * HOUR))
    assert plan.update(exact("a", 4, HOUR, 3 * HOUR)) is None
    assert plan.update(exact("a", 5, HOUR, 2 * HOUR)).startswith("over-commit: 8 devices short")
    assert (plan["a"].end, plan["a"].slots[0].replicas) == (3 * HOUR, 4)
    assert plan.delete("a", "u2").startswith("only u1")
    assert plan.update(exact("a", 1, HOUR, 2 * HOUR), "root", admin=True) is None
    assert plan["a"].user == "u1"


def test_asking_again_changes_nothing_and_a_name_is_taken_until_it_is_over():
    plan, spec = Plan(4, 8), exact("a", 1, HOUR, 2 * HOUR)
    assert plan.add(spec) is plan.add(spec) is None
    assert len(plan.state.reservations) == 1
    assert plan.add(replace(spec, priority=1)).startswith("name: u1 has a reservation named a")
    plan.pass_time(2 * HOUR)
    assert plan.add(exact("a", 1, 3 * HOUR, 4 * HOUR), "u2") is None


def test_what_was_used_still_counts_towards_the_average_after_a_delete_or_an_update():
    plan = Plan(1, 8, terms=Terms(average_percent=25, window_ms=DAY))
    assert plan.add(exact("a", 1, 0, 6 * HOUR)) is None
    plan.pass_time(2 * HOUR)
    assert plan.update(exact("a", 1, 0, 5 * HOUR)) is None
    plan.pass_time(4 * HOUR)
    plan.delete("a")
    assert plan.add(exact("b", 1, 5 * HOUR, 8 * HOUR)).startswith("over quota")
    assert plan.add(exact("b", 1, 5 * HOUR, 7 * HOUR)) is None
    assert plan.add(exact("c", 1, 8 * HOUR, 14 * HOUR), "u2") is None


def test_a_recurring_reservation_is_checked_against_every_occurrence():
    plan, nightly = Plan(1, 8), exact("nightly", 1, HOUR, 2 * HOUR, period_ms=DAY)
    plan.add(exact("far", 1, 200 * DAY, 200 * DAY + 90 * MINUTE))
    assert "short at 200d1h" in plan.add(nightly)
    plan.delete("far")
    assert plan.add(nightly) is None
    assert "short at 300d1h" in plan.add(exact("far", 1, 300 * DAY, 301 * DAY))
    assert "short at 1d1h" in plan.add(exact("often", 1, 7 * HOUR, 8 * HOUR, period_ms=6 * HOUR))
    assert plan.add(exact("often", 1, 2 * HOUR, 6 * HOUR, period_ms=6 * HOUR)) is None


def test_maintenance_is_for_administrators_and_moves_bookings_off_its_nodes():
    plan = Plan(3, 8)
    plan.add(exact("a", 2, HOUR, 3 * HOUR, period_ms=DAY))
    first, second = plan["a"].slots[0].nodes
    window = ReservationSpec("m", [Stage(HOUR)], DAY + HOUR, DAY + 2 * HOUR, maintenance=[first])
    assert "only an administrator" in plan.add(window)
    assert plan.add(window, admin=True) is None
    assert first not in plan["a"].slots[0].nodes
    refusal = plan.add(replace(window, name="more", maintenance=[second]), admin=True)
    assert refusal.startswith(f"{second} cannot be cleared at 1d1h (booked then: a)")


def held_at(plan, time):
    """By node, counted afresh from the slots."""
    held = Counter()
    for each in map(plan.__getitem__, plan.live()):
        for slot in each.slots:
            since = time - slot.start
            if since >= 0 and since % (each.spec.period_ms or 2**60) < slot.end - slot.start:
                assert sum(slot.nodes.values()) == slot.replicas
                held.update(
                    {node: n * slot.each["devices"] // 1000 for node, n in slot.nodes.items()}
                )
    return held


@pytest.mark.parametrize("seed", range(20))
def test_whole_nodes_are_accepted_exactly_when_they_add_up_at_every_instant(seed):
    rng, plan, model = random.Random(seed), Plan(6, 8), {}
    for _ in range(60):
        name, start = f"r{rng.randrange(30)}", rng.randrange(1, 30)
        wish = (rng.randint(1, 4), start, start + rng.randint(1, 8))
        after = model | {name: wish}
        fits = all(sum(n for n, a, b in after.values() if a <= t < b) <= 6 for t in range(40))
        spec = exact(name, wish[0], wish[1] * HOUR, wish[2] * HOUR)
        refusal = (plan.update if name in model else plan.add)(spec)
        assert (refusal is None) == fits, refusal
        model = after if fits else model
    assert all(n <= 8 for t in range(40) for n in held_at(plan, t * HOUR).values())


def any_definition(rng, name, now):
    stages = []
    for _ in range(rng.choice([1, 1, 2, 3])):
        gang = rng.randint(1, 3)
        stages.append(
            Stage(
                MINUTE * rng.randint(1, 6),
                gang * rng.randint(1, 2),
                gang,
                devices=rng.choice([1, 3, 4, 8]),
            )
        )
    arrival = now + MINUTE * rng.randrange(40)
    window = sum(stage.duration_ms for stage in stages) + MINUTE * rng.choice([0, 0, 3, 12])
    return ReservationSpec(
        name, stages, arrival, arrival + window, interpreter=rng.choice(list(Interpreter)),
        period_ms=rng.choice([0, 0, 0, 0, HOUR, 2 * HOUR]), priority=rng.randint(0, 1),
        planner=rng.choice(list(Planner)), late=rng.random() < 0.5,
    )  # fmt: skip


@pytest.mark.parametrize("seed", range(12))
def test_no_instant_is_over_committed_nor_stays_so_within_the_window_after_a_loss(seed):
    rng, window = random.Random(seed), 10
    terms = Terms(peak_percent=80, average_percent=40, window_ms=20 * MINUTE, step_ms=MINUTE)
    plan, out = Plan(5, 8, terms=terms, enforcement_window_ms=window * MINUTE), set()
    for number in range(40):
        now, user = plan.now // MINUTE, rng.choice(["u1", "u2"])
        if (draw := rng.random()) < 0.7:
            name = rng.choice([f"r{number}", f"r{number}", *plan.live()[:1]])
            known = plan[name]
            spec = any_definition(rng, name, plan.now)
            refusal = plan.update(spec, known.user) if known else plan.add(spec, user)
            if refusal and "would fit is" in refusal and not known:
                start, end = map(parse_duration, refusal.rpartition(" from ")[2].split(" to "))
                refusal = plan.add(replace(spec, arrival=start, deadline=end), user)
                assert refusal is None
            for t in [] if refusal else range(now, now + 150):
                if any(plan[name].bookings(t * MINUTE, t * MINUTE + 1)):
                    held, own = (
                        held_at(plan, t * MINUTE),
                        plan[name].bookings(t * MINUTE, t * MINUTE + 1),
                    )
                    assert held.total() <= 8 * (5 - len(out))
                    assert all(
                        held[node] <= 8 * (node not in out) for b in own for node in b.slot.nodes
                    )
        elif draw < 0.85:
            out ^= {node := f"n-{rng.randrange(5)}"}
            distant = {
                name for name in plan.live() if plan[name].start > plan.now + window * MINUTE
            }
            plan.set_service([node], Service.CORDONED if node in out else Service.OPEN)
            assert distant <= set(plan.live())
        else:
            plan.pass_time(plan.now + MINUTE * rng.randint(1, 9))
        for t in range(plan.now // MINUTE, plan.now // MINUTE + window + 1):
            assert all(n <= 8 * (node not in out) for node, n in held_at(plan, t * MINUTE).items())


@pytest.mark.parametrize("unit", [SECOND, HOUR])
def test_the_average_is_refused_exactly_when_some_window_exceeds_it(unit):
    terms = Terms(average_percent=30, window_ms=60 * unit)
    rng, plan, load = random.Random(0), Plan(4, 8, terms=terms), [0] * 700
    for number in range(150):
        start, length, nodes = rng.randrange(600), rng.randint(1, 12), rng.randint(1, 2)
        after = [n + nodes * (start <= t < start + length) for t, n in enumerate(load)]
        fits = max(after) <= 4 and all(sum(after[t : t + 60]) <= 72 for t in range(700))
        refusal = plan.add(exact(f"r{number}", nodes, start * unit, (start + length) * unit))
        assert (refusal is None) == fits
        load = after if fits else load


def work_of(state, spec):
    plan_in(draft := Draft(state), Reservation("new", 10**6, "u0", spec))
    return draft.work


def test_the_work_of_admission_follows_neither_the_size_of_the_plan_nor_its_length():
    small, large = (full_year(count, days=36) for count in (100, 1000))
    asked = [one_more(random.Random(n), "new", days=36, nodes=1) for n in range(20)]
    assert sum(work_of(large, spec) for spec in asked) < 3 * sum(
        work_of(small, spec) for spec in asked
    )
    empty = Plan(4, 8, terms=UNLIMITED).state
    minute, year = (
        ReservationSpec("new", [Stage(SECOND, 8, 1, devices=8)], 0, span)
        for span in (MINUTE, 365 * DAY)
    )
    assert work_of(empty, year) == work_of(empty, minute)


def test_a_request_that_would_hold_up_the_pool_is_refused():
    plan = Plan(2, 8)
    tick, years = exact("tick", 1, 0, SECOND, period_ms=MINUTE), exact("years", 1, 0, 3000 * DAY)
    assert plan.add(tick) == "every: queue default allows no less than 1h"
    assert plan.add(years) == "deadline: queue default allows at most 400d ahead"
    plan.add(tick, admin=True)
    assert plan.add(years, admin=True).startswith("it would take too long to plan")
