"""The checker must catch a core that is broken on purpose."""

import pytest

from gangline.core import step
from gangline.core.jobs import lifecycle
from gangline.core.jobs.gang import Gang
from gangline.core.placement import fit, free, waiting
from gangline.model.events import JobRequeued
from gangline.model.jobs import Cause
from tests.support.journals import simulate
from tests.support.story import workload_of

STORY = """
    nodes: [{name: n, count: 4, cpu: 8}]
    jobs:
      - {name: a, replicas: 2, devices: 8, runs_for: 10m, stops_in: 20s, restart: replica}
      - {name: b, at: 1s, replicas: 3, devices: 1, cpu: 4, runs_for: 10m}
      - {name: c, at: 2s, replicas: 3, devices: 6, runs_for: 10m}
    events:
      - {at: 2m, drain: {node: n-0}}
      - {at: 3m, fault: {node: n-2, device: 0, code: xid-79}}
      - {at: 4m, outage: {node: n-1, lasts: 5m, reboot: true}}
"""


def vacancy_with_every_device(node, vacancy=free.vacancy):
    found = vacancy(node)
    return found and (found[0], list(range(8)))


def demand_of_any_size(job, gang, demand_of=waiting.demand_of):
    return tuple(need._replace(least=1) for need in demand_of(job, gang))


def charge_for_everything(turn, job, attempt):
    turn.emit(JobRequeued(job.id, job.retries_used + (attempt.cause is not Cause.FINISHED), None))


@pytest.mark.parametrize(
    ("module", "name", "broken", "verdict"),
    [
        (free, "vacancy", vacancy_with_every_device, "also held by"),
        (free, "faulty_devices", lambda node: set(), "known to be bad"),
        (free, "accepts_work", lambda node: True, "out of service"),
        (fit, "copies", lambda need, room: room.devices // need.devices, "over its CPU"),
        (waiting, "demand_of", demand_of_any_size, "and needs 3"),
        (Gang, "stopping", 0, "before the one before had stopped"),
        (lifecycle, "_retry_or_fail", charge_for_everything, "was charged"),
        (step, "schedule", lambda turn: None, "still waits"),
        (lifecycle, "_watch", lambda *_: None, "never finished"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_core_is_caught(monkeypatch, module, name, broken, verdict):
    assert simulate(workload_of(STORY)).violations == []
    monkeypatch.setattr(module, name, broken)
    assert any(verdict in each.what for each in simulate(workload_of(STORY)).violations)
