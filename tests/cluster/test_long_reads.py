"""What the API leaves to other processes, and the short lists that spare it long ones."""

import psutil
import pytest

from tests.support.cluster import Cluster, eventually

pytestmark = pytest.mark.kafka


def test_a_new_historian_reads_on_from_the_ledger_and_counts_nothing_twice(shared_cluster):
    cluster = shared_cluster
    job = cluster.start("counted", "true", "--devices=1", "--project=counted")["id"]
    (attempt,) = cluster.reach(job, "succeeded")["attempts"]

    def hours():
        rows = cluster.json("report usage", "--by=project", "--from=1d ago")
        return next(row["device_hours"] for row in rows if row["project"] == "counted")

    first = hours()
    assert first == pytest.approx((attempt["end"] - attempt["start"]) / 3600, abs=1e-5)
    for historian in psutil.Process(cluster.part("api")["pid"]).children():
        historian.kill()
    assert hours() == first


def test_the_shell_completes_the_names_of_nodes(shared_cluster):
    asking = {"_GANGLINE_COMPLETE": "complete_bash", "COMP_WORDS": "gangline cordon no"}
    shell = Cluster(shared_cluster.home, COMP_CWORD="2", **asking)
    names = [row["name"] for row in shared_cluster.json("nodes")]
    # It offers nothing when the API is slow to answer.
    assert eventually(lambda: shell.call().stdout.split()) == names
