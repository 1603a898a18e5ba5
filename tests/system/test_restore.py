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


def test_jobs_that_a_backup_never_knew_are_not_taken_for_those_that_get_their_ids(tmp_path):
    head, file = Cluster(tmp_path / "head"), tmp_path / "backup.tar.gz"
    with head.up("--nodes=0"), agent_beside(head, tmp_path / "host"):
        head.call("backup", file)
        head.call("run", "--", "echo", "forgotten")
        stray = pid_of(head, "stray")
        head.call("down")
        head.call("restore", file)
        head.call("up", "--detach", "--nodes=0")
        for word in ("one", "two"):
            assert head.call("run", "--", "echo", word).stdout == f"{word}\n"
        eventually(lambda: not psutil.pid_exists(stray))
        head.call("audit", "verify")
