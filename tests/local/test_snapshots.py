import subprocess
import time
from pathlib import Path

import pytest

from gangline.local.snapshots import checkout, copies
from gangline.local.snapshots.jobs import snapshot_jobs
from gangline.model.base import Refused
from gangline.model.jobs import JobSpec, Role
from gangline.model.programs import Container, Mount, Program


class Api:
    url, busy = "cluster", ()

    def request(self, *path, body):
        return [folder for folder in body["folders"] if folder in self.busy]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "my llama"
    files = {".gitignore": "data/\nruns/\n.venv/\nckpt/*\n!.gitkeep\n", "ckpt/.gitkeep": ""}
    write(root, files | {"train.py": "v1", "src/lib.py": "v1", "data/set": "big", "gone.py": ""})
    subprocess.run("git init -q && git add -A && rm gone.py", shell=True, cwd=root, check=True)
    write(root, {"new.py": "v1"})
    return root


def freeze(*programs, api=None):
    specs = [JobSpec("j", [Role(name="r", program=each)]) for each in programs]
    return [spec.roles[0].program for spec in snapshot_jobs(specs, api or Api(), print)]


def test_code_is_frozen_while_data_and_results_stay_shared(root):
    (root / "alias.py").symlink_to(root / "train.py")
    first, second = freeze(Program(["x", "--out=runs/a"], str(root)), Program([], f"{root}/src"))
    copy, code = Path(first.workdir), ["train.py", "src/lib.py", "new.py", "alias.py"]
    write(root, dict.fromkeys([*code, "data/set"], "v2"))
    write(copy, {"ckpt/1": "", "runs/a/1": ""})
    assert [(copy / name).read_text() for name in [*code, "data/set"]] == 4 * ["v1"] + ["v2"]
    assert (root / "ckpt/1").exists() and (root / "runs/a/1").exists()
    assert second.workdir == f"{copy}/src" and copy.parent == root.parent
    assert copy.stat().st_mode & 0o777 == 0o700


def test_only_paths_to_code_move(root):
    kept = [f"{root}/data/set", f"--out={root}/new", f"{root}2/train.py", f"/x{root}/train.py"]
    command = [f"{root}/train.py", f"cd '{root}' && python '{root}/new.py'", *kept]
    write(root, {".venv/lib/python3.11/site-packages/_llama.pth": f"{root}/src\n"})
    given = Program(command, str(root), {"PYTHONPATH": f"/opt:{root}"}, output=f"{root}/o.log")
    (moved,) = freeze(given)
    copy = moved.workdir
    assert moved.command == [f"{copy}/train.py", f"cd '{copy}' && python '{copy}/new.py'", *kept]
    assert (moved.env["PYTHONPATH"], moved.output) == (f"/opt:{copy}:{copy}/src", given.output)


def test_a_container_sees_the_copy_and_what_its_links_lead_to(root):
    mounts = [Mount(str(root), "/code", True), Mount(f"{root}/data", "/data")]
    (moved,) = freeze(Program([], "/code", container=Container("i", mounts)))
    (copy,) = root.parent.glob(".*snapshot*")
    assert moved.workdir == "/code"
    assert set(moved.container.mounts) == {
        Mount(str(copy), "/code", True),
        Mount(str(root), str(root), True),
        mounts[1],
    }


def test_a_checkout_under_a_read_only_mount_stays_read_only(root):
    shared = Mount(str(root.parent), str(root.parent), True)
    (moved,) = freeze(Program([], str(root), container=Container("i", [shared])))
    assert Mount(moved.workdir, moved.workdir, True) in moved.container.mounts
    assert all(mount.read_only for mount in moved.container.mounts)


def test_what_cannot_be_frozen_is_refused_and_leaves_nothing(root, monkeypatch):
    with pytest.raises(Refused, match="in no git checkout"):
        freeze(Program([], str(root.parent)))
    write(root, {"weights/a": "x" * 2000})
    monkeypatch.setattr(checkout, "MOST_BYTES", 1000)
    with pytest.raises(Refused, match="largest part is weights"):
        freeze(Program([], str(root)))
    assert list(root.parent.iterdir()) == [root]


def test_old_code_is_removed_but_never_what_is_used_or_was_written(root, monkeypatch):
    api, program = Api(), Program([], str(root))
    used, idle, written = (Path(freeze(program)[0].workdir) for _ in range(3))
    write(written, {"src/model.pt": "weights", "train.py": "edited"})
    write(idle, {"src/__pycache__/lib.pyc": ""})
    api.busy = [str(used)]
    freeze(program, api=api)
    assert (idle / "train.py").exists()
    later = time.time() + copies.KEPT_UNUSED_S + 1
    monkeypatch.setattr(time, "time", lambda: later)
    freeze(program, api=api)
    assert (used / "train.py").exists() and not idle.exists() and (root / "data/set").exists()
    assert {each.name for each in written.rglob("*")} == {"src", "model.pt", "train.py"}
