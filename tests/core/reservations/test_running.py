"""Lending, clearing, running in a reservation, and the loss of its nodes."""

import pytest

from gangline.model.reservation_events import ReservationBegan, ReservationEvent, ReviewSet
from tests.support.story import Story

BOOK = "{at: 0s, reserve: {name: r, replicas: 2, devices: 8, from: 1h, for: 30m}}"


def story(nodes, jobs=(), events=(BOOK,), more=""):
    listed = "".join(
        f"\n{key}: [{', '.join(each)}]" for key, each in [("jobs", jobs), ("events", events)]
    )
    return Story(f"nodes: [{{name: n, count: {nodes}, devices: 8}}]{listed}\n{more}")


def job(name, keys):
    return f"{{name: {name}, devices: 8, {keys}}}"


MEMBER = job("m", "replicas: 2, reservation: r, runs_for: 20m")


def test_capacity_is_lent_until_the_start_and_is_clear_then_with_grace_and_warning():
    run = story(
        2,
        [
            MEMBER,
            job("a", "runs_for: 3h, stops_in: 30s, priority: 9"),
            job("b", "runs_for: 3h, warning: 5m, stops_in: 5m"),
        ],
    )
    assert run.run("10m").why("m").reason == "waiting for reservation r, which starts at 1h"
    assert run.why("m").estimated_start == 3600
    run.run()
    assert run.history("m") == [(3600, 4800, "finished")]
    assert run.history("a")[0] == (0, 3598, "preempted")
    assert run.history("b")[0] == (0, 3568, "preempted")
    assert run.job("a").attempts[0].detail == "preempted for reservation r"
    assert run.history("a")[1][0] == 4800
    assert run.checker.plan.ready == {"1": True}


def test_a_job_that_cannot_be_preempted_may_borrow_only_if_it_ends_in_time():
    jobs = [
        job("endless", "preemptible: false, runs_for: 1m"),
        job("tight", "preemptible: false, time_limit: 1h, runs_for: 1m"),
        job("short", "preemptible: false, time_limit: 59m30s, runs_for: 1m"),
    ]
    run = story(2, jobs).run("5m")
    assert (
        "booked for reservation r from 1h; a job that cannot be preempted needs"
        in run.why("endless").reason
    )
    assert run.run().starts() == {"short": 0, "endless": 5400, "tight": 5400}


def test_a_booking_takes_other_nodes_so_that_such_a_job_need_not_wait():
    for done in ("ab", "cd"):
        soft = [job(name, f"runs_for: {'5m' if name in done else '3h'}") for name in "abcd"]
        run = story(
            4, [*soft, MEMBER, job("firm", "replicas: 2, preemptible: false, runs_for: 2h, at: 6m")]
        ).run()
        assert (run.starts()["firm"], run.starts()["m"]) == (360, 3600)


def test_it_is_refused_where_a_job_that_cannot_be_stopped_would_still_run():
    late = BOOK.replace("at: 0s", "at: 1m")
    run = story(2, [job("long", "preemptible: false, time_limit: 2h, runs_for: 90m")], [late]).run()
    assert "jobs that cannot be stopped or end by then: 1 (long)" in run.reservation("r")
    assert run.reservation("r").endswith("from 2h30s to 2h30m30s")


def test_a_time_limit_cannot_be_stretched_into_a_reservation():
    events = [
        BOOK,
        "{at: 1m, update: {job: a, time_limit: 2h}}",
        "{at: 2m, update: {job: a, time_limit: 40m}}",
    ]
    run = story(2, [job("a", "preemptible: false, time_limit: 30m")], events).run()
    assert "it would run into a reservation" in run.world.stage.notes[0]
    assert run.history("a") == [(0, 2400, "time-limit")]


def test_idle_nodes_are_taken_before_any_job_is_stopped():
    jobs = [
        MEMBER,
        *(
            job(name, f"runs_for: {length}")
            for name, length in zip("abcd", ["3h", "5m", "5m", "3h"], strict=True)
        ),
    ]
    run = story(4, jobs).run()
    assert run.causes("a") == run.causes("d") == ["finished"]
    assert run.starts()["m"] == 3600


def test_what_the_owner_leaves_idle_is_lent_and_comes_back_within_a_grace_period():
    jobs = [
        job("m", "at: 70m, reservation: r, runs_for: 5m"),
        job("a", "at: 1h, runs_for: 1h, stops_in: 20s"),
        job("b", "at: 1h, runs_for: 1h, stops_in: 20s"),
    ]
    run = story(2, jobs).run()
    assert run.starts() == {"a": 3660, "b": 3660, "m": 4220}
    assert sorted(run.causes("a") + run.causes("b")) == ["finished", "finished", "preempted"]


def test_no_urgent_job_takes_it_and_its_jobs_go_on_in_their_queue_afterwards():
    jobs = [
        job("m", "replicas: 2, reservation: r, runs_for: 2h"),
        job("urgent", "at: 70m, priority: 9, runs_for: 1m"),
        job("big", "replicas: 3, reservation: r, runs_for: 1m"),
    ]
    run = story(3, [*jobs, job("firm", "preemptible: false, runs_for: 4h")]).run("75m")
    assert "does not fit in what reservation r holds" in run.why("big").reason
    assert run.reservation("r").jobs == [run.job("m").id]
    run.run()
    assert run.starts()["urgent"] == 5400
    assert run.job("m").state == run.job("big").state == "succeeded"


def test_a_job_that_outstays_its_reservation_makes_way_for_the_next():
    after = "{at: 0s, reserve: {name: s, user: bo, replicas: 2, devices: 8, from: 90m, for: 30m}}"
    jobs = [
        job("m", "replicas: 2, reservation: r, preemptible: false, runs_for: 1h, stops_in: 30s"),
        job("next", "replicas: 2, user: bo, reservation: s, runs_for: 5m"),
    ]
    run = story(2, jobs, [BOOK, after]).run()
    assert run.history("m")[0] == (3600, 5398, "preempted")
    assert run.starts()["next"] == 5400


def test_only_its_owner_and_whom_they_allow_may_run_in_it():
    jobs = [
        job(user, f"user: {user}, reservation: r, runs_for: 1m") for user in ("ada", "bo", "eve")
    ]
    run = story(
        2,
        [*jobs, job("lost", "reservation: nope")],
        [BOOK.replace("name: r", "name: r, user: ada, users: [bo]")],
    ).run()
    assert run.starts() == {"ada": 3600, "bo": 3600}
    assert run.job("eve").reason == "reservation: ada has not let eve use r"
    assert run.job("lost").reason == "reservation: none is named 'nope'"


def test_its_jobs_keep_to_its_part_of_a_shared_node():
    half = "{at: 0s, reserve: {name: r, devices: 4, from: 1m, for: 1h}}"
    jobs = [f"{{name: m{n}, devices: 2, reservation: r, runs_for: 10m}}" for n in range(3)]
    run = story(
        1, [*jobs, "{name: firm, devices: 4, preemptible: false, runs_for: 5m}"], [half]
    ).run()
    assert run.starts() == {"firm": 0, "m0": 60, "m1": 60, "m2": 660}


def test_a_booking_is_no_way_around_a_queues_limit():
    policy = "policy: {queues: {default: {limit: 16, reservations: true}, other: {}}}"
    events = [
        BOOK,
        *(
            f"{{at: 1s, reserve: {{name: {name}, devices: 8, from: 1h, for: 1m, queue: {name}}}}}"
            for name in ("default", "other")
        ),
    ]
    jobs = [
        job("plain", "replicas: 2, preemptible: false, runs_for: 2h"),
        job("m", "replicas: 2, reservation: r, runs_for: 1h"),
    ]
    run = story(6, jobs, events, policy).run()
    assert "queue default has 16 devices" in run.reservation("default")
    assert "cannot be booked" in run.reservation("other")
    assert run.history("m")[0] == (3600, 5400, "preempted")


def test_maintenance_empties_its_nodes_and_lends_nothing():
    window = "{at: 0s, reserve: {name: w, maintenance: 'n-[0-1]', from: 1h, for: 30m}}"
    run = story(2, ["{name: tiny, runs_for: 2h}"], [window]).run("70m")
    assert (run.node("n-0").free_devices, run.node("n-0").reason) == (
        0,
        "kept for maintenance window w",
    )
    run.run()
    assert [start for start, _, _ in run.history("tiny")] == [0, 5400]


def test_a_recurring_reservation_serves_each_occurrence():
    jobs = [job(f"m{n}", "replicas: 2, reservation: r, runs_for: 30m") for n in range(3)]
    run = story(2, jobs, [BOOK.replace("for:", "every: 6h, for:")], "until: 1d").run()
    assert run.starts() == {"m0": 3600, "m1": 7 * 3600, "m2": 13 * 3600}


def lose(node, at="30m", lasts=""):
    return f"{{at: {at}, outage: {{node: {node}, reboot: true{lasts and f', lasts: {lasts}'}}}}}"


@pytest.mark.parametrize("at", ["10m", "65m"])
@pytest.mark.parametrize("node", ["n-0", "n-1", "n-2"])
def test_a_spare_takes_the_place_of_a_lost_node(node, at):
    run = story(3, [MEMBER, job("a", "replicas: 1, runs_for: 5h")], [BOOK, lose(node, at)]).run()
    assert run.reservation("r").state == "accepted"
    assert run.starts()["m"] == 3600
    assert run.job("m").ended <= 5200


def test_with_no_spare_one_moves_within_its_window_before_any_is_dropped():
    loose = (
        "{at: 0s, reserve: {name: loose, devices: 8, from: 1h, for: 30m, until: 3h, priority: 5}}"
    )
    run = story(3, [], [loose, BOOK, lose("n-0")]).run("40m")
    assert (run.reservation("r").start, run.reservation("loose").start) == (3600, 5400)
    assert run.reservation("loose").reason.startswith("moved to 1h30m: ")


@pytest.mark.parametrize("node", ["n-0", "n-1", "n-2"])
def test_then_the_least_important_is_dropped_and_its_jobs_join_their_queue(node):
    minor = "{at: 0s, reserve: {name: minor, devices: 8, from: 1h, for: 30m, priority: -1}}"
    run = story(3, [job("j", "reservation: minor, runs_for: 1m")], [minor, BOOK, lose(node)]).run()
    assert (run.reservation("r").state, run.reservation("minor").state) == ("accepted", "dropped")
    assert f"capacity was lost on {node}" in run.reservation("minor").reason
    assert run.starts()["j"] < 1900


def test_a_ten_minute_outage_leaves_next_months_booking_alone():
    run = story(2, [], [BOOK.replace("from: 1h", "from: 30d"), lose("n-0", lasts="10m")]).run("1d")
    assert [type(each).__name__ for each in run.events if isinstance(each, ReservationEvent)] == [
        "ReservationBooked"
    ]
    assert sum(isinstance(each, ReviewSet) for each in run.events) == 1


def test_one_that_was_dropped_is_restored_when_the_node_returns():
    run = story(2, [], [BOOK, lose("n-0", lasts="10m")])
    assert run.run("35m").reservation("r").state == "dropped"
    assert run.run().reservation("r").state == "accepted"
    assert run.checker.plan.ready == {"1": True}


def test_neither_a_reset_nor_a_cordon_under_its_own_job_drops_it():
    events = [
        BOOK,
        "{at: 62m, fault: {node: n-0, device: 1, code: xid-79, heals: true}}",
        "{at: 70m, cordon: {node: n-1}}",
        "{at: 72m, uncordon: {node: n-1}}",
    ]
    run = story(2, [MEMBER], events).run()
    assert (run.reservation("r").state, run.reservation("r").reason) == ("accepted", None)


def test_a_recurring_one_loses_only_the_occurrence_that_has_no_room():
    run = story(
        2, [], [BOOK.replace("for:", "every: 1d, for:"), lose("n-0", lasts="2h")], "until: 26h"
    ).run()
    assert run.reservation("r").reason.startswith("skipped until 1d1h: capacity was lost on n-0")
    assert run.checker.plan.ready == {"1": True}


def test_extending_it_while_it_runs_leaves_its_jobs_alone_and_deleting_it_frees_them():
    events = [BOOK, "{at: 80m, rebook: {name: r, for: 2h}}", "{at: 2h, unreserve: {name: r}}"]
    jobs = [
        job("m", "replicas: 2, reservation: r, runs_for: 2h"),
        job("later", "reservation: r, runs_for: 1m"),
    ]
    run = story(4, jobs, events).run()
    assert run.history("m") == [(3600, 10800, "finished")]
    assert run.starts()["later"] == 7200
    assert sum(isinstance(each, ReservationBegan) for each in run.events) == 1
