"""The files of a backup. tests/system/test_restore.py runs a cluster from one."""

import pytest

from gangline import stored
from gangline.local.backup import back_up, restore
from gangline.local.home import Home
from gangline.model.base import Refused


def contents(home):
    files = (each for each in home.path.rglob("*") if each.is_file() and "locks" not in each.parts)
    return {str(each.relative_to(home.path)): each.read_text() for each in files}


def home_with(path, text, *more):
    home = Home(path)
    for name in ("kafka/data/meta.properties", "kafka/data/t-0/0.log", "token", *more):
        home.folder(*name.split("/")[:-1])
        (path / name).write_text(text)
    return home


def test_a_restore_keeps_what_it_replaces(tmp_path):
    saved = home_with(tmp_path / "a", "old", "secrets/KEY", "kafka/data/t-0/0.index", "logs/api")
    back_up(saved, file := tmp_path / "backup")
    assert file.stat().st_mode & 0o777 == 0o600
    home = home_with(tmp_path / "b", "new", "decider/table", "agents/n/ledger.json")
    aside = Home(restore(home, file))
    kept = {name: text for name, text in contents(home).items() if aside.path.name not in name}
    both = ["kafka/data/meta.properties", "kafka/data/t-0/0.log", "token"]
    others = {"agents/n/ledger.json": "new", "restored": ""}
    assert kept == dict.fromkeys([*both, "secrets/KEY"], "old") | others
    assert contents(aside) == dict.fromkeys([*both, "decider/table"], "new")
    with pytest.raises(Refused, match="exists already"):
        back_up(saved, file)


def test_a_damaged_or_newer_backup_changes_nothing(tmp_path, monkeypatch):
    saved, home = home_with(tmp_path / "a", "old"), home_with(tmp_path / "b", "new")
    back_up(saved, file := tmp_path / "backup")
    with monkeypatch.context() as patch:
        patch.setattr(stored, "BACKUP", stored.BACKUP._replace(version=99))
        back_up(saved, tmp_path / "newer")
    good, before = file.read_bytes(), contents(home)
    for data, cause in [
        (good[:-20], "cannot be unpacked"),
        (good[:-8] + bytes(8), "cannot be unpacked"),
        (b"text", "cannot be unpacked"),
        ((tmp_path / "newer").read_bytes(), "format 99"),
    ]:
        file.write_bytes(data)
        with pytest.raises(Refused, match=cause):
            restore(home, file)
        assert contents(home) == before
