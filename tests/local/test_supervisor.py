"""The supervisor's own duties, with a stand-in for a part."""

import errno
import shutil
import sys

from gangline.local import supervisor
from gangline.local.home import Home
from gangline.local.parts import recorded_parts
from gangline.local.plan import UpOptions
from tests.support.cluster import eventually


def test_a_full_disk_does_not_end_the_supervisor(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def tended():
        chief.tend()
        return True

    chief = supervisor.Supervisor(home := Home(tmp_path), UpOptions())
    chief._run("part", [sys.executable, "-c", "print('x' * 99, flush=True); input()"], None)
    chief._own.state, (_, first) = "running", recorded_parts(home)
    with monkeypatch.context() as patch:
        patch.setattr(supervisor, "record_parts", full)
        patch.setattr(shutil, "copyfile", full)
        patch.setattr(supervisor, "LOG_BYTES", 10)
        eventually(lambda: tended() and chief._children["part"].part.pid != first.pid)
    chief.tend()
    assert recorded_parts(home)[1].pid != first.pid
    chief._children["part"].process.wait()
