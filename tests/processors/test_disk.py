"""A store whose disk fills up, rots or is wiped."""

import random
import shutil

import msgspec
import pytest
from rocksdict import Options, Rdict, WriteBatch

from gangline.processors import disk, snapshots, store
from gangline.processors.disk import Damaged, Disk
from gangline.processors.listing import JobFilter
from gangline.processors.store import LAST_SERIAL, Store
from gangline.processors.table_folder import choose_store
from gangline.stored import NewerFormat
from gangline.wire.journal import Cursor
from tests.support.rig import Rig, spec


@pytest.fixture
def space(monkeypatch):
    """While `space.full`, RocksDB fails as it does on a full disk. tools/chaos fills a real one."""

    class Failing:
        full = False

        def __init__(self, path, options, access_type):
            self._db = Rdict(path, options, access_type=access_type)

        def write(self, batch):
            if self.full:
                raise Exception("IO error: No space left on device: While appending to file")
            self._db.write(batch)

        def __getattr__(self, name):
            return getattr(self._db, name)

    monkeypatch.setattr(disk, "Rdict", Failing)
    monkeypatch.setattr(disk, "RETRY_S", 0)
    return Failing


def saved_rig(tables, nodes=0):
    rig = Rig(nodes)
    rig.state.changes = None
    tables.save(rig.state, Cursor())
    return rig


def finish_a_job(rig, tables):
    rig.step(rig.submit(spec()))
    rig.step(rig.cancel(str(rig.state.pool.submissions)))
    tables.save(rig.state, Cursor(rig.state.pool.step))


def finished(tables):
    return [serial for serial, _ in tables.candidates(JobFilter(), LAST_SERIAL)]


def test_tables_answer_from_memory_while_the_disk_is_full_and_then_catch_up(tmp_path, space):
    rig = saved_rig(tables := Store(tmp_path, keep_finished=True))
    rig.step(rig.submit(spec("ends-on-a-full-disk")))
    finish_a_job(rig, tables)
    space.full = True
    rig.step(rig.cancel("1"))
    finish_a_job(rig, tables)
    assert finished(tables) == [3, 2, 1]
    assert tables.finished_job(3).id == "3"
    space.full = False
    finish_a_job(rig, tables)
    tables.close()
    state, cursor = (tables := Store(tmp_path, keep_finished=True)).load()
    assert (state.jobs, state.pool, cursor.offset) == ({}, rig.state.pool, rig.state.pool.step)
    assert finished(tables) == [4, 3, 2, 1]


@pytest.mark.parametrize("keep_finished", [False, True])
def test_a_folder_wiped_in_use_is_written_whole_or_given_up(tmp_path, space, keep_finished):
    rig = saved_rig(tables := Store(tmp_path / "db", keep_finished=keep_finished), nodes=2)
    space.full = True
    finish_a_job(rig, tables)
    shutil.rmtree(tmp_path / "db")
    space.full = False
    if keep_finished:
        with pytest.raises(Damaged):
            finish_a_job(rig, tables)
    else:
        for _ in range(2):
            finish_a_job(rig, tables)
        assert tables.load()[0].nodes == rig.state.nodes


@pytest.mark.parametrize("seed", range(12))
def test_a_corrupt_checkpoint_is_whole_or_is_replaced(tmp_path, seed):
    rig, draw = (
        saved_rig(tables := Store(tmp_path, keep_finished=False), nodes=60),
        random.Random(seed),
    )
    tables.close()
    assert tables.load()  # which moves the rows from the log to a table
    tables.close()
    files = sorted(each for each in tmp_path.iterdir() if each.stat().st_size)
    with draw.choice(files + 6 * list(tmp_path.glob("*.sst"))).open("r+b") as file:
        file.seek(draw.randrange(file.seek(0, 2)))
        file.write(draw.randbytes(16))
    if (tables := Store(tmp_path, keep_finished=True)).load() is None:
        tables.clear()
        rig.state.changes = None
        tables.save(rig.state, Cursor())
    assert tables.load()[0].nodes == rig.state.nodes


def test_a_manifest_on_which_rocksdb_would_loop_for_ever_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "OPEN_CPU_S", 1)
    saved_rig(tables := Store(tmp_path, keep_finished=False))
    tables.close()
    with next(tmp_path.glob("MANIFEST-*")).open("ab") as file:
        file.write(bytes(6) + b"\x05" + bytes(20))  # a record of the kind that recycled logs have
    assert Store(tmp_path, keep_finished=False).load() is None


def test_a_corrupt_partition_of_the_monitors_table_is_dropped(tmp_path):
    for name in ("nodes-0.db", "nodes-1.db"):
        db = Rdict(str(tmp_path / name), Options(raw_mode=True))
        db[b"key"] = b"row"
        db.close()
    with next((tmp_path / "nodes-1.db").glob("*.sst")).open("r+b") as file:
        file.write(b"rot")
    assert choose_store(tmp_path) == "rocksdb://"
    assert [each.name for each in tmp_path.iterdir()] == ["nodes-0.db"]
    assert choose_store(tmp_path / "nodes-0.db" / "CURRENT" / "unwritable") == "memory://"


def test_what_a_newer_release_stored_is_refused_and_kept(tmp_path, monkeypatch):
    head, rows = msgspec.msgpack.encode({"format": store.FORMAT + 1}), Disk(tmp_path)
    rows.write(WriteBatch(raw_mode=True), {b"h": head})
    rows.close()
    tables = Store(tmp_path, keep_finished=True)
    with pytest.raises(NewerFormat):
        tables.load()
    tables.close()
    assert list(rows.scan(b"")) == [(b"h", head)]

    monkeypatch.setattr(snapshots, "FORMAT", store.FORMAT + 1)
    with pytest.raises(NewerFormat):
        snapshots.unpack(snapshots.pack(Rig().state, Cursor()))
