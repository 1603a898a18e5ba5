"""The checker must catch a core that is broken on purpose."""

import pytest
from msgspec.structs import replace

from gangline.core import schedule, step
from gangline.core.jobs import lifecycle
from gangline.core.placement import index, packer, room
from gangline.core.placement.demand import Demand
from gangline.core.placement.room import Hardware
from gangline.core.sharing.tree import QueueTree
from gangline.model.events import JobRequeued, ReplicaEnded
from gangline.model.jobs import Cause
from gangline.sim.checker import Checker
from tests.support.journals import simulate
from tests.support.story import Story, workload_of

STORY = """
    nodes: [{name: n, count: 5, cpu: 8}]
    policy: {order: greedy, risk: false, keep_nodes: false, queues: {small: {limit: 1}}}
    jobs:
      - {name: capped, queue: small, devices: 2, runs_for: 1m}
      - {name: a, replicas: 2, devices: 8, runs_for: 10m, stops_in: 20s, restart: replica}
      - {name: b, at: 1s, replicas: 3, devices: 1, cpu: 4, runs_for: 10m}
      - {name: c, at: 2s, replicas: 3, devices: 6, runs_for: 10m}
    until: 2h
    events:
      - {at: 2m, drain: {node: n-0}}
      - {at: 3m, fault: {node: n-2, device: 0, code: down}}
      - {at: 4m, outage: {node: n-1, lasts: 5m, reboot: true}}
"""


def beside_with_every_device_free(hardware, replicas, beside=Hardware.beside):
    return beside(hardware, replicas)[0], [1000] * 8


def halve_the_gang(state, line, changes):
    return Demand(
        [[replace(need, replicas=1, least=1) for need in each] for each in line.demand.roles]
    )


def charge_for_everything(turn, job, attempt):
    turn.emit(JobRequeued(job.id, job.retries_used + (attempt.cause is not Cause.FINISHED), None))


@pytest.mark.parametrize(
    ("module", "name", "broken", "verdict"),
    [
        (Hardware, "beside", beside_with_every_device_free, "also held by"),
        (room, "faulty_devices", lambda node: set(), "known to be bad"),
        (index, "accepts_work", lambda node: True, "out of service"),
        (packer, "_most_beside_devices", lambda need, room: need.replicas, "over its cpu"),
        (schedule, "within_limits", halve_the_gang, "and needs 3"),
        (QueueTree, "ceilings", lambda *_: [], "over its limit"),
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


def test_an_attempt_that_begins_before_the_last_has_stopped_is_caught():
    checker = Checker()
    checker.observe(
        0, [each for each in Story(STORY).run().events if type(each) is not ReplicaEnded]
    )
    assert any("before the one before had stopped" in each.what for each in checker.violations)
