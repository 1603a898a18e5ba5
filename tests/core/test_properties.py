import pytest

from gangline.core.evolve import begin_step, evolve
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.processors import snapshots
from gangline.sim.torture.booked import random_booked_workload
from gangline.sim.torture.workloads import (
    random_ailing_workload,
    random_related_workload,
    random_shared_workload,
    random_workload,
)
from gangline.wire.journal import Cursor
from tests.support.story import Story


@pytest.mark.parametrize(
    "make",
    [
        random_workload,
        random_shared_workload,
        random_ailing_workload,
        random_related_workload,
        random_booked_workload,
    ],
)
@pytest.mark.parametrize("seed", [*range(15), 588])
def test_any_history_keeps_the_invariants_and_is_rebuilt_by_its_events_alone(seed, make):
    story, folded = Story(make(seed)), State(Pool(0))

    def fold(inputs, events, commands):
        begin_step(folded, story.state.pool.step, story.state.pool.time)
        for event in events:
            evolve(folded, event)

    story.world.observers.append(fold)
    story.run()
    assert folded.jobs == story.state.jobs
    assert folded.reservations == story.state.reservations
    assert folded.nodes == story.state.nodes
    assert snapshots.unpack(snapshots.pack(folded, Cursor()))[0].pool == story.state.pool
    for machine in story.world.stage.machines.values():
        assert machine.ledger.held == {}
        assert story.state.nodes[machine.name].replicas == {}
    for job in story.state.jobs.values():
        assert story.why(job.spec.name).reason
    held = [
        amount for amounts in story.state.usage.accounts.values() for amount in amounts.values()
    ]
    assert not any(held)
