import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """node-0 and node-2 are in pool 0, and node-1 in pool 1. Each has two devices."""
    with Cluster(tmp_path_factory.mktemp("home")).up(
        "--nodes=3", "--devices=2", "--pools=2"
    ) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    for job in shared_cluster.json("jobs", "--finished=0"):
        shared_cluster.call("cancel", job["id"], status=None)


@pytest.fixture
def own_cluster(tmp_path):
    with Cluster(tmp_path / "home").up("--nodes=2", "--devices=2") as cluster:
        yield cluster
