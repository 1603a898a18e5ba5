"""Where arrays, updates, dependencies, warnings and reservations meet."""

import pytest

from tests.support.story import Story


def test_a_job_of_an_earlier_reservation_of_the_same_name_is_only_a_borrower():
    story = Story("""
nodes: [{name: n, devices: 8}]
jobs:
  - {name: old, at: 30m, user: ann, devices: 8, reservation: night, after: {job: gate}}
  - {name: gate, at: 29m, user: ann, runs_for: 41m}
  - {name: new, at: 90m, user: bob, devices: 8, reservation: night, runs_for: 5m}
events:
  - {at: 1m, reserve: {name: night, user: ann, devices: 8, from: 10m, for: 10m}}
  - {at: 40m, reserve: {name: night, user: bob, devices: 8, from: 1h, for: 2h}}
until: 4h
""").run()
    assert story.starts()["old"] == 70 * 60
    assert story.starts()["new"] == 90 * 60


@pytest.mark.parametrize(("left", "start"), [(1, 1800), (4, 2 * 3600 + 600)])
def test_a_reservation_shelters_no_job_that_is_larger_than_it_has_become(left, start):
    story = Story(f"""
nodes: [{{name: n, count: 4, devices: 8}}]
jobs:
  - {{name: big, at: 10m, replicas: 4, devices: 8, reservation: r}}
  - {{name: urgent, at: 30m, replicas: 3, devices: 8, priority: 9, runs_for: 5m}}
events:
  - {{at: 1m, reserve: {{name: r, replicas: 4, devices: 8, from: 10m, for: 2h}}}}
  - {{at: 20m, rebook: {{name: r, replicas: {left}}}}}
until: 3h
""").run()
    assert story.starts()["urgent"] == start


def test_an_urgent_array_takes_all_the_room_before_a_lesser_job_has_any():
    story = Story("""
nodes: [{name: n, count: 10, devices: 8}]
jobs:
  - {name: full, replicas: 10, devices: 8, preemptible: false, runs_for: 10m}
  - {name: lesser, at: 1m, devices: 8, preemptible: false, runs_for: 1h}
  - {name: sweep, at: 2m, array: 0-79, devices: 1, priority: 5, runs_for: 5m}
""").run()
    assert (story.starts()["sweep_79"], story.starts()["lesser"]) == (600, 900)


def test_a_reservation_lends_nothing_that_its_array_is_about_to_take():
    story = Story("""
nodes: [{name: n, count: 10, devices: 8}]
jobs:
  - {name: first, at: 10m, replicas: 10, devices: 8, reservation: r, runs_for: 10m}
  - {name: other, at: 11m, devices: 8, runs_for: 1h, stops_in: 20s}
  - {name: sweep, at: 12m, array: 0-79, devices: 1, reservation: r, runs_for: 5m}
events: [{at: 1m, reserve: {name: r, replicas: 10, devices: 8, from: 10m, for: 2h}}]
""").run()
    assert (story.starts()["sweep_79"], story.starts()["other"]) == (1200, 1500)


def test_a_job_in_a_draining_queue_can_be_given_more_time():
    story = Story("""
policy: {queues: {q: {}}}
nodes: [{name: n, devices: 8}]
jobs: [{name: a, queue: q, devices: 8, time_limit: 1h, runs_for: 90m}]
events:
  - {at: 1m, policy: {queues: {q: {state: draining}}}}
  - {at: 2m, update: {job: a, time_limit: 2h}}
""").run()
    assert story.job("a").state == "succeeded"


@pytest.mark.parametrize("key", ["default_time_limit", "max_time_limit"])
def test_a_new_priority_brings_no_time_limit_with_it(key):
    story = Story(f"""
policy: {{queues: {{q: {{}}}}}}
nodes: [{{name: n, devices: 8}}]
jobs: [{{name: a, queue: q, devices: 8, runs_for: 90m}}]
events:
  - {{at: 1m, policy: {{queues: {{q: {{{key}: 1h}}}}}}}}
  - {{at: 2m, update: {{job: a, priority: 3}}}}
""").run()
    assert (story.job("a").state, story.record("a").spec.priority) == ("succeeded", 3)


@pytest.mark.parametrize("at", ["2m", "20m"])
def test_a_job_waits_for_a_whole_array_even_one_that_has_ended(at):
    story = Story(f"""
nodes: [{{name: n, devices: 8}}]
jobs:
  - {{name: sweep, array: 0-2, devices: 8, runs_for: 5m}}
  - {{name: sum, at: {at}, after: {{job: sweep}}, runs_for: 1m}}
""").run()
    assert story.starts().get("sum") == max(900, int(at[:-1]) * 60)


def test_a_warned_borrower_is_gone_at_the_start_though_its_limit_was_raised():
    story = Story("""
nodes: [{name: n, devices: 8}]
jobs:
  - {name: a, devices: 8, time_limit: 50m, warning: 10m, stops_in: 10m}
  - {name: own, at: 2m, devices: 8, reservation: r, runs_for: 5m}
events:
  - {at: 1m, reserve: {name: r, devices: 8, from: 1h, for: 30m}}
  - {at: 30m, update: {job: a, time_limit: 5h}}
until: 2h
""").run()
    assert story.starts()["own"] == 3600


def test_a_held_job_that_has_stopped_keeps_no_spares():
    story = Story("""
nodes: [{name: n, count: 2, devices: 8}]
jobs:
  - {name: a, devices: 8, spares: 1}
  - {name: b, at: 1m, replicas: 2, devices: 8, runs_for: 5m}
events:
  - {at: 1m, hold: {job: a}}
  - {at: 2m, requeue: {job: a}}
  - {at: 20m, unhold: {job: a}}
until: 1h
""").run()
    assert story.starts().get("b") == 120
    assert len(story.record("a").spares) == 1


def test_a_job_that_outgrew_its_reservation_is_held_to_its_queues_limit():
    story = Story("""
policy: {queues: {booked: {reservations: true}, small: {limit: 8}}}
nodes: [{name: n, count: 2, devices: 8}]
jobs: [{name: a, at: 10m, queue: small, replicas: 2, devices: 8, reservation: r}]
events:
  - {at: 1m, reserve: {name: r, queue: booked, replicas: 2, devices: 8, from: 10m, for: 2h}}
  - {at: 20m, rebook: {name: r, replicas: 1}}
until: 1h
""").run()
    assert story.history("a") == [(600, 1200, "preempted")]
    assert "no longer within its reservation" in story.job("a").attempts[0].detail
