from gangline.core import evolve
from gangline.processors import snapshots
from gangline.wire.journal import Cursor
from tests.support.rig import Rig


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
