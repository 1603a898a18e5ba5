import time

from gangline.processors.clock import Clock
from gangline.processors.listing import JobFilter
from gangline.processors.store import LAST_SERIAL, Store
from gangline.sim.torture.workloads import random_workload
from gangline.wire.journal import Cursor
from tests.support.story import Story


def test_rows_saved_step_by_step_restore_the_state_and_keep_finished_jobs(tmp_path):
    story, store = Story(random_workload(3)), Store(tmp_path, keep_finished=True)

    def save_and_compare(*_):
        store.save(story.state, Cursor(story.state.pool.step, b"digest"))
        state, cursor = store.load()
        assert cursor == Cursor(story.state.pool.step, b"digest")
        for part in ("pool", "jobs", "nodes"):
            assert getattr(state, part) == getattr(story.state, part)
        assert dict(state.answers) == dict(story.state.answers)

    story.world.observers.append(save_and_compare)
    story.run()
    serials = [serial for serial, _ in store.candidates(JobFilter(), LAST_SERIAL)]
    assert serials == sorted(serials, reverse=True)
    assert len(serials) + len(story.state.jobs) == len(story.workload.jobs)
    assert [job.name for _, job in store.candidates(JobFilter(name="j1"), LAST_SERIAL)] == ["j1"]
    assert list(store.candidates(JobFilter(name="j"), LAST_SERIAL)) == []


def test_a_damaged_store_reads_as_empty(tmp_path):
    story, store = Story(random_workload(3)).run(), Store(tmp_path, keep_finished=False)
    store.save(story.state, Cursor())
    store.close()
    (tmp_path / "CURRENT").write_text("nonsense")
    assert store.load() is None


def test_a_slow_clock_carries_on_from_the_journals_time():
    ahead = int(time.time() * 1000) + 3_600_000
    clock = Clock(ahead)
    time.sleep(0.05)
    assert ahead + 45 <= clock.now() < ahead + 60_000
