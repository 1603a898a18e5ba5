"""What each release stored still opens. docs/storage.md says what to do if it does not."""

import contextlib
import json

import msgspec
import pytest

from gangline import stored
from gangline.agent.launcher import LaunchOptions
from gangline.agent.ledger import Ledger
from gangline.agent.node import Node
from gangline.audit.source import read_steps
from gangline.core.records import Pool
from gangline.core.state import Changes, State
from gangline.core.step import step
from gangline.model.requests import CancelJob
from gangline.processors import snapshots, store
from gangline.processors.tenure import Tenure
from gangline.reports.usage.ledger import Ledger as UsageLedger
from gangline.wire.codec import Unreadable
from tests.stored.samples import facts_of, folded


def facts_in(release):
    return json.loads((release / "facts.json").read_text())


def test_the_journal_folds_to_what_was_so_and_the_core_goes_on_from_it(release):
    state, _ = folded(release)
    assert facts_of(state) == facts_in(release)
    outcomes = {job["outcome"] for job in facts_in(release)["jobs"].values()}
    assert outcomes == {None, "succeeded", "failed", "cancelled"}
    step(state, state.pool.time + 1, [CancelJob("new", "ada", "1")])
    assert state.jobs["1"].outcome == "cancelled"


def test_the_export_gives_the_same(release):
    state = State(Pool(0))
    state.changes = Changes()
    for each in read_steps(release / "export.avro"):
        each.apply(state)
    assert facts_of(state) == facts_in(release)


def test_a_snapshot_is_the_journals_state_or_is_not_used(release):
    state, cursor = folded(release)
    with contextlib.suppress(Unreadable, msgspec.DecodeError):
        saved, at = snapshots.unpack((release / "snapshot").read_bytes())
        assert (saved.tables(), saved.pool, at) == (state.tables(), state.pool, cursor)


def test_the_views_are_the_journals_state_or_are_not_used(release):
    state, cursor = folded(release)
    with contextlib.closing(store.Store(release / "views", keep_finished=True)) as views:
        if saved := views.load():
            assert (saved[0].tables(), saved[1]) == (state.tables(), cursor)
            finished = [job for job in state.changes.jobs.values() if job.ended is not None]
            assert [views.finished_job(job.serial) for job in finished] == finished != []


def test_a_release_with_a_later_format_uses_neither(release, monkeypatch):
    for module in (store, snapshots):
        monkeypatch.setattr(module, "FORMAT", module.FORMAT + 1)
    with pytest.raises(Unreadable):
        snapshots.unpack((release / "snapshot").read_bytes())
    with contextlib.closing(store.Store(release / "views", keep_finished=True)) as views:
        assert views.load() is None


def test_an_older_database_is_emptied_so_that_it_is_filled_again(tmp_path):
    earlier = stored.USAGE._replace(version=stored.USAGE.version - 1)
    tables = "CREATE TABLE meters (pool, saved, gone); INSERT INTO meters VALUES (0, 'old', 1)"
    stored.open_database(tmp_path / "usage", earlier, tables).close()
    with contextlib.closing(UsageLedger(tmp_path / "usage")) as ledger:
        assert ledger.saved_meter(0) == b""
        ledger.save_meter(0, b"new")
    with contextlib.closing(UsageLedger(tmp_path / "usage")) as ledger:
        assert ledger.saved_meter(0) == b"new"


def test_the_monitor_keeps_its_counts_of_faults(release):
    rows = json.loads((release / "monitor.json").read_text())
    tenure = Tenure("next", [(key.encode(), bytes.fromhex(row)) for key, row in rows.items()])
    row = tenure.watch.rows["n-0"]
    assert (row.faults["3/xid-79"].count, row.fault_offset) == (3, 2)
    assert row.heartbeat.replicas[0].launch == "1.0.0"


def test_the_agent_keeps_its_place_and_an_exit_that_it_has_yet_to_report(release):
    node = Node(release / "agent", LaunchOptions(), Ledger("n-0", "boot", 0))
    assert (node.offset, node.ledger.last_command, node.ledger.wants_resync) == (12, 2, False)
    assert node.ledger.held["1.0.0"].status.exit_code == 7
