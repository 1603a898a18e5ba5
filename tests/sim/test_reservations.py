import json

import pytest
from msgspec.structs import replace

from gangline.audit.history import reservation_history
from gangline.audit.recorded import Recorded
from gangline.audit.source import read_steps
from gangline.audit.verify import verify_file
from gangline.audit.what_if import on_cluster
from gangline.formats.scenario import shorthand_cluster
from gangline.model import events as e
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.reservation_events import ReservationBooked, ReservationDropped
from gangline.model.units import DAY, HOUR
from gangline.sim.checker import Checker
from gangline.sim.inputs import Sources, assemble
from gangline.sim.simulation import Simulation
from gangline.sim.stage import Costs
from tests.support.journals import simulate
from tests.support.story import workload_of
from tools.reservations import with_teams

STORY = """
nodes: [{name: n, count: 2, devices: 8}]
jobs:
  - {name: lent, devices: 8, replicas: 2, runs_for: 2h}
  - {name: own, devices: 8, runs_for: 10m, reservation: r}
events:
  - {at: 0s, reserve: {name: r, replicas: 2, devices: 8, from: 1h, for: 30m}}
  - {at: 1m, reserve: {name: more, devices: 8, from: 1h, for: 30m}}
  - {at: 2m, reserve: {name: late, devices: 16, from: 5h, for: 30m}}
  - {at: 290m, outage: {node: n-0}}
"""


def states(outcome):
    return {row.name: row.state for row in outcome.reservations}


def test_the_outcome_lists_every_reservation_and_what_if_asks_for_each_again(tmp_path):
    simulate(workload_of(STORY), path := tmp_path / "journal.avro")
    assert verify_file(path)
    recorded = Recorded(read_steps(path), 0, Costs())
    expected = {"r": "accepted", "more": "rejected", "late": "dropped"}
    assert states(recorded.outcome) == expected
    assert states(Simulation(recorded.workload, Costs()).run()) == expected
    larger = Simulation(on_cluster(recorded.workload, shorthand_cluster("3x8")), Costs()).run()
    assert set(states(larger).values()) == {"accepted"}
    *_, dropped, _ = reservation_history(read_steps(path), "late")
    assert "is dropped: capacity was lost on n-0" in dropped["decisions"][0]["text"]
    assert "n-0 had been silent" in dropped["causes"][0]["text"]


def on_one_node(event):
    if type(event) is not ReservationBooked:
        return event
    return replace(event, slots=[replace(each, nodes={"n-0": 2}) for each in event.slots])


def booked_later(event):
    if type(event) is not ReservationBooked:
        return event
    return replace(event, slots=[replace(each, start=each.start + 1000) for each in event.slots])


@pytest.mark.parametrize(
    ("spoil", "verdict"),
    [
        (on_one_node, "reservation r over-commits n-0"),
        (booked_later, "job own started outside reservation r"),
        (lambda each: None if type(each) is ReservationDropped else each, "still counts on n-0"),
        (
            lambda each: None if type(each) in (e.StopOrdered, e.ReplicaEnded) else each,
            "began with others",
        ),
    ],
)
def test_the_checker_finds_a_broken_promise(spoil, verdict):
    simulation, checker = Simulation(workload_of(STORY), Costs()), Checker()
    world = simulation.world
    world.observers.append(
        lambda _, events, __: checker.observe(world.now, filter(None, map(spoil, events)))
    )
    assert simulation.run().violations == []
    assert any(verdict in each.what for each in checker.violations)


def test_a_story_with_a_recurring_reservation_needs_an_end(tmp_path):
    (path := tmp_path / "story.yaml").write_text(STORY.replace("from: 5h", "from: 5h, every: 1d"))
    with pytest.raises(Refused, match="give `until`"):
        assemble(Sources(path))


def test_a_synth_job_books_its_maps_and_then_its_reduces(tmp_path):
    tasks = [
        {"type": kind, "count": {"val": count}, "time": {"val": 60_000}}
        for kind, count in [("map", 6), ("reduce", 2)]
    ]
    kind = {
        "tasks": tasks,
        "duration": {"val": 120},
        "reservation": {"val": 1},
        "deadline_factor": {"val": 2},
    }
    mix = {"job_classes": [kind], "time_distribution": [{"time": 1, "weight": 1}]}
    (path := tmp_path / "synth.json").write_text(
        json.dumps({"num_nodes": 1, "num_jobs": 4, "rand_seed": 1, "workloads": [mix]})
    )
    outcome = Simulation(assemble(Sources(path)), Costs()).run()
    first = outcome.reservations[0]
    assert [(each.start, each.end, each.replicas) for each in first.slots] == [
        (1, 61, 6),
        (61, 121, 2),
    ]
    assert outcome.reservations[-1].state == "rejected"
    assert all(each.end for each in outcome.applications)
    assert outcome.violations == []


def test_on_a_busy_failing_cluster_promises_are_kept_at_little_cost():
    jobs = [
        w.SimJob(w.gang_spec(f"j{n}", 1 + n % 5, 8), n * HOUR, (4 + n * 7 % 13) * HOUR)
        for n in range(240)
    ]
    outages = [w.Outage(n * 11 * HOUR + 1, f"node-{n * 7 % 48}", DAY, True) for n in range(1, 20)]
    load = w.Workload(shorthand_cluster("48x8"), jobs, [], outages)
    booked, plain = (Simulation(each, Costs()).run().summary for each in with_teams(load, 0, 10))
    assert booked["reservations"]["whole at their start"] == booked["reservations"]["accepted"] >= 8
    assert abs(booked["allocation"] - plain["allocation"]) <= 0.02
    assert booked["violations"] == 0
