import json
import random
from datetime import datetime

import msgspec
import pytest
from msgspec.structs import replace

from gangline.audit.source import Step
from gangline.audit.usage import usage_in
from gangline.core.records import ABANDONED
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.model.units import DAY, HOUR
from gangline.reports.usage.meter import Meter, Tab
from gangline.reports.usage.periods import read_period
from gangline.sim.failures import draw_faults
from gangline.sim.simulation import Simulation
from gangline.sim.stage import Costs
from gangline.sim.torture.workloads import random_ailing_workload
from tests.support.cluster import Cluster
from tests.support.journals import simulate
from tests.support.story import workload_of


class Integral:
    hours = time = devices = 0

    def change(self, now, holdings):
        self.hours += self.devices * (now - self.time) / HOUR
        self.devices = sum(len(each.devices) * each.share for each in holdings if each.job) / 1000
        self.time = now


class History:
    def __init__(self, workload, costs=None):
        self.simulation, self.steps = Simulation(workload, costs or Costs()), []
        self.alive, self.held = Integral(), Integral()
        self.simulation.world.observers.append(self._observe)
        self.simulation.run()
        self._observe([], [], [])

    def _observe(self, inputs, events, commands):
        world, books = self.simulation.world, self.simulation.witness.checker._nodes
        self.steps.append(Step(0, 0, world.now, [], list(events)))
        uses = [use for book in books.values() for use in book.uses.values()]
        self.alive.change(world.now, uses)
        replicas = [each for node in world.state.nodes.values() for each in node.replicas.values()]
        self.held.change(world.now, [each for each in replicas if each.phase is not ABANDONED])

    def rows(self, by="user", start=None, end=None):
        return {row[by]: row for row in usage_in(self.steps, by, start, end, "UTC")[1]}

    def total(self, column="device_hours", *query):
        return sum(row[column] for row in self.rows(*query).values())

    def witnessed_hours(self):
        held = self.simulation.witness.accounts.held_ms.values()
        return sum(devices for devices, _ in held) / 1000 / HOUR


def test_a_month_equals_the_checkers_books_however_it_is_cut():
    chance = random.Random(8)

    def job(number):
        spec = w.gang_spec(f"j{number}", chance.choice([1, 2, 4]), chance.choice([1, 4, 8]))
        spec = replace(spec, priority=chance.randrange(3), project=chance.choice("pq"))
        at, work = chance.randrange(30 * DAY), chance.randrange(HOUR, 2 * DAY)
        return w.SimJob(spec, at, work, user=chance.choice(["ada", "bo", "cy"]))

    nodes = [w.SimNode(f"n{number}", 8) for number in range(12)]
    workload = w.Workload(nodes, list(map(job, range(200))), until_ms=30 * DAY)
    workload.happenings = draw_faults(workload, w.FailureModel(0.1), 8)
    month = History(workload, Costs(HOUR, 300_000))
    assert month.total() == pytest.approx(month.alive.hours, abs=1e-5)
    assert month.simulation.witness.checker.violations == []
    for by in ("user", "queue", "project"):
        assert month.total("device_hours", by) == pytest.approx(month.witnessed_hours(), abs=1e-5)
    for column in ("device_hours", "lost_to_faults", "lost_to_preemption"):
        halves = [(None, "1970-01-11"), ("1970-01-12", None)]
        parts = [month.total(column, "user", *half) for half in halves]
        assert all(parts) and sum(parts) == pytest.approx(month.total(column), abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_goes_wrong_the_total_holds_and_losses_are_part_of_it(seed):
    history = History(random_ailing_workload(seed))
    rows = history.rows().values()
    assert sum(row["device_hours"] for row in rows) == pytest.approx(history.held.hours, abs=1e-5)
    assert history.witnessed_hours() == pytest.approx(history.held.hours)
    for row in rows:
        assert row["lost_to_faults"] + row["lost_to_preemption"] <= row["device_hours"] + 1e-5


def fault_story(**changes):
    spec = replace(w.gang_spec("a", 1, 8), **{"checkpoint_ms": HOUR} | changes)
    jobs = [w.SimJob(replace(spec, restart_cost_ms=HOUR // 4), 0, 4 * HOUR)]
    happenings = [w.Join(HOUR, w.SimNode("m", 8)), w.Fault(5 * HOUR // 2, "n", None, "xid-79")]
    return w.Workload([w.SimNode("n", 8)], jobs, [], happenings)


def test_a_fault_loses_the_work_since_the_checkpoint_and_the_restart():
    history = History(fault_story())
    (row,) = history.rows().values()
    assert (row["device_hours"], row["lost_to_faults"]) == (8 * 4.75, 8 * 0.75)
    assert history.total("lost_to_faults", "user", "135m", "160m") == pytest.approx(8 * 25 / 60)


def test_with_no_checkpoint_interval_only_the_restart_counts_and_the_gap_is_shown():
    (row,) = History(fault_story(checkpoint_ms=None), Costs(None)).rows().values()
    assert (row["lost_to_faults"], row["unknown_losses"]) == (8 * 0.25, 1)


def test_a_preemption_is_charged_to_its_victim():
    workload = fault_story()
    urgent = replace(w.gang_spec("b", 1, 8), priority=5)
    workload.happenings = []
    workload.jobs.append(w.SimJob(urgent, 3 * HOUR // 2, HOUR, user="bo"))
    rows = History(workload).rows()
    assert [rows[user]["lost_to_preemption"] for user in ("default", "bo")] == [8 * 0.75, 0]


def test_an_array_counts_as_its_members():
    workload = workload_of("""
        nodes: [{name: n, devices: 8}]
        jobs:
          - {name: a, devices: 4, runs_for: 3h}
          - {name: sweep, devices: 0.5, runs_for: 1h, array: 0-5, queue: small}
    """)
    rows = History(workload).rows("queue")
    hours = {queue: row["device_hours"] for queue, row in rows.items()}
    assert hours == {"default": 12, "small": 3} and rows["small"]["jobs"] == 6


def test_a_meter_that_is_stored_after_every_step_measures_the_same(monkeypatch):
    history, observe = History(random_ailing_workload(3)), Meter.observe
    expected = history.rows()

    def forgetful(meter, events):
        meter.tabs = msgspec.msgpack.decode(msgspec.msgpack.encode(meter.tabs), type=dict[str, Tab])
        return observe(meter, events)

    monkeypatch.setattr(Meter, "observe", forgetful)
    assert history.rows() == expected != {}


NOW = round(1000 * datetime.fromisoformat("2027-04-10T12:00Z").timestamp())


@pytest.mark.parametrize(
    ("start", "end", "shown"),
    [
        ("2027-03", "March 2027", "03-01T00:00:00+01:00 04-01T00:00:00+02:00"),
        ("Last Month", "yesterday", "03-01T00:00:00+01:00 04-10T00:00:00+02:00"),
        ("2027/1/5", "Jan 31, 2027", "01-05T00:00:00+01:00 02-01T00:00:00+01:00"),
        ("5 jan 2027 9:30", "2027-01-05T18:00Z", "01-05T09:30:00+01:00 01-05T19:00:00+01:00"),
        ("2d ago", "1:15 pm", "04-08T14:00:00+02:00 04-10T13:15:00+02:00"),
        (None, "2030", "04-01T00:00:00+02:00 04-10T14:00:00+02:00"),
    ],
)
def test_dates_as_people_type_them(start, end, shown):
    period = read_period(start, end, "europe/berlin", NOW)
    assert period.shown() == tuple(f"2027-{each}" for each in shown.split())


@pytest.mark.parametrize(
    ("start", "end", "zone", "cause"),
    [
        ("01/02/2027", None, None, "which is the day"),
        ("2027-02-30", None, None, "not a date"),
        ("2027-02-03", "2027-01", None, "before it begins"),
        (None, None, "Mars", "is unknown"),
    ],
)
def test_a_period_that_is_unclear_is_refused(start, end, zone, cause):
    with pytest.raises(Refused, match=cause):
        read_period(start, end, zone, NOW)


def test_the_command_reads_a_journal_file_and_keeps_a_formula_as_text(tmp_path):
    workload = fault_story()
    workload.jobs = [replace(workload.jobs[0], user="=1+1")]
    simulate(workload, journal := tmp_path / "run.avro")
    flags = ("report", "usage", "--journal", journal, "--timezone=UTC", "--to=1h")
    assert Cluster(tmp_path).call(*flags, "--format=csv").stdout.splitlines() == [
        "user,jobs,device_hours,lost_to_faults,lost_to_preemption,unknown_losses,from,to",
        "'=1+1,1,8.0,0.0,0.0,0,1970-01-01T00:00:00+00:00,1970-01-01T01:00:00+00:00",
    ]
    assert json.loads(Cluster(tmp_path).call(*flags, "--json").stdout)[0]["user"] == "=1+1"
