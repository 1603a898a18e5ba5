"""A replica that fills the disk of its agent."""

import os
import subprocess

import pytest

from gangline.agent.sessions.switchboard import Switchboard
from tests.agent.host import Host

pytestmark = pytest.mark.system


@pytest.fixture
def small_host(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "none", tmp_path]
    if os.getuid() or subprocess.run(mount).returncode:
        pytest.skip("needs the right to mount")
    yield Host(tmp_path)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_its_exit_code_is_kept(small_host):
    status = small_host.run("head -c 2M /dev/zero; exit 3")
    assert (status.exit_code, status.message) == (3, "")


def test_the_next_agent_keeps_its_key(small_host):
    digest = Switchboard(None, small_host.folder).key_digest
    small_host.run("head -c 2M /dev/zero")
    subprocess.run("head -c 2M /dev/zero > rest", shell=True, cwd=small_host.folder)
    assert Switchboard(None, small_host.folder).key_digest == digest
