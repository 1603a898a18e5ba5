"""A head node is lost and restored from a backup, while its agent and jobs run on."""

import json
import shutil
import subprocess

import psutil
import pytest

from tests.support.cluster import Cluster, eventually
from tests.support.upgrades import agent_beside, pid_of

pytestmark = pytest.mark.system


def test_a_restore_with_jobs_running(tmp_path):
    head, file = Cluster(tmp_path / "head"), tmp_path / "backup.tar.gz"
    with head.up("--nodes=0"), agent_beside(head, tmp_path / "host"):
        head.call("run", "--name=done", "--", "true")
        first, ended = pid_of(head, "first"), pid_of(head, "ends-meanwhile")
        load = tmp_path / "load.json"
        load.write_text(json.dumps([{"name": "held", "command": ["true"], "held": True}] * 2000))
        with head.background("submit", load, stdout=subprocess.DEVNULL) as submitting:
            head.call("backup", file)
            assert submitting.wait() == 0
        assert "run `gangline down` first" in head.call("restore", file, status=1).stderr
        head.cancel("ends-meanwhile")
        head.call("down")
        shutil.rmtree(head.home)
        head.call("restore", file)
        head.call("up", "--detach", "--nodes=0")

        assert head.json("show", "done")["state"] == "succeeded"
        assert not psutil.pid_exists(ended)
        # Its cancelling was lost with the head node, so it runs again, at no cost.
        assert head.reach("ends-meanwhile", "running", attempts=2)["retries_used"] == 0
        assert head.call("run", "--name=next", "--", "echo", "fresh").stdout == "fresh\n"
        assert head.call("exec", "first", "--", "echo", "in").stdout == "in\n"
        assert len(head.json("show", "first")["attempts"]) == 1 and psutil.pid_exists(first)
        head.call("audit", "verify")
        for job in ("first", "ends-meanwhile"):
            head.cancel(job)


def test_no_id_of_the_lost_time_is_used_again(tmp_path):
    head, file = Cluster(tmp_path / "head"), tmp_path / "backup.tar.gz"
    with head.up("--nodes=0"), agent_beside(head, tmp_path / "host"):
        spec = {"name": "known", "command": ["printenv", "GANGLINE_LAUNCH"], "held": True}
        (job := tmp_path / "job.json").write_text(json.dumps(spec))
        head.call("submit", job)
        head.call("backup", file)
        ids, launches = [], []
        for restores_left in (2, 1, 0):
            head.call("unhold", "known")
            head.reach("known", "succeeded")
            launches.append(head.call("logs", "known").stdout)
            ids.append(head.call("run", "--", "sh", "-c", "echo $GANGLINE_JOB_ID").stdout)
            if restores_left:
                stray = pid_of(head, "stray")
                head.call("down")
                head.call("restore", file)
                head.call("up", "--detach", "--nodes=0")
                eventually(lambda stray=stray: not psutil.pid_exists(stray))
        assert len(set(ids)) == len(set(launches)) == 3
        head.call("audit", "verify")
