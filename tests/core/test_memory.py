import gc
from collections.abc import Sized

from gangline.core import evolve
from gangline.processors import snapshots
from gangline.wire.journal import Cursor
from tests.support.rig import Rig, exited, spec


def entries_in(root):
    """Of every container that it leads to, indexes and caches included."""
    seen, stack, total = set(), [root], 0
    while stack:
        if id(each := stack.pop()) not in seen and not callable(each):
            seen.add(id(each))
            total += len(each) if isinstance(each, Sized) and not isinstance(each, str) else 0
            stack += gc.get_referents(each)
    return total


def test_nothing_in_the_state_grows_with_the_jobs_that_have_ended(monkeypatch):
    monkeypatch.setattr(evolve, "MOST_ANSWERS", 50)
    rig, sizes = Rig(4), {}
    rig.state.changes = None
    for number in range(1, 1201):
        job = spec(f"job-{number}", devices=1 + number % 8, time_limit_ms=60_000 + number)
        ((node, command),) = rig.step(rig.submit(job), at=number).items()
        rig.step(rig.says(node, exited(command.start[0].launches[0].id, 0)))
        if number % 400 == 0:
            sizes[number] = entries_in(rig.state)
    assert rig.state.jobs == {}
    assert sizes[1200] < sizes[400] + 100


def test_a_busy_pool_remembers_only_its_latest_answers_restored_or_not(monkeypatch):
    monkeypatch.setattr(evolve, "MOST_ANSWERS", 10)
    rig, restored = Rig(), Rig()
    for second in range(20):
        requests = [rig.cancel("0") for _ in range(4)]
        restored.state, _ = snapshots.unpack(snapshots.pack(restored.state, Cursor()))
        for each in (rig, restored):
            each.step(*requests, at=second)
        assert rig.state.answers == restored.state.answers
    assert len(rig.state.answers) == 12
    assert requests[0].request in rig.state.answers
