import contextlib
import os
import signal

import pytest

from tests.support.cluster import Cluster, eventually
from tests.support.doctor import PATIENT, failures

pytestmark = pytest.mark.system


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "home").up("--nodes=1") as cluster:
        yield cluster


@contextlib.contextmanager
def suspended(cluster, part):
    os.kill(pid := cluster.part(part)["pid"], signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_parts_that_hang_or_die_are_named(cluster, tmp_path):
    with suspended(cluster, "decider"):
        assert "decider is suspended" in failures(cluster, PATIENT)["parts"]
        for home in (cluster, cluster.neighbour(tmp_path / "other")):
            eventually(lambda home=home: "no decider" in failures(home, PATIENT).get("lag", ""))
    with suspended(cluster, "broker"):
        assert "no answer within 3 s" in failures(cluster, "--timeout=3")["kafka"]
    for part in ("supervisor", "api"):
        os.kill(cluster.part(part)["pid"], signal.SIGKILL)
    found = failures(cluster, PATIENT)
    assert ("api is dead" in found["parts"], "cannot reach" in found["api"]) == (True, True)
