import csv
import io

import pytest

from tests.support.cluster import Cluster
from tests.support.journals import simulate
from tests.support.story import workload_of


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    story = r"""
        nodes: [{name: n, labels: {"=1+1": "", "@cmd": "\e[31m"}}]
        jobs: [{name: j, at: 1m, runs_for: 1m, priority: 40, env: {HIPPO_GROUPID: " -2+3"}}]
    """
    simulate(workload_of(story), path := tmp_path_factory.mktemp("report") / "story.avro")
    return path


@pytest.fixture
def printed(journal, tmp_path):
    return lambda *args: Cluster(tmp_path).call("report", *args, "--from", journal).stdout


def test_in_csv_formulas_are_text_and_negative_numbers_are_numbers(printed):
    (node,) = csv.DictReader(io.StringIO(printed("nodes", "--format=csv")))
    assert (node["slave_text"], node["slave_isoffline"]) == ("'=1+1;'@cmd=\\x1b[31m", "false")
    (request,) = csv.DictReader(io.StringIO(printed("requests", "--format=csv", "--at=90s")))
    assert (request["req_groupid"], request["req_priority"]) == ("' -2+3", "-8")
    assert (request["cluster_id"], request["update_at"]) == ("story", "90.0")


def test_a_table_shows_escapes_as_text(printed):
    assert "@cmd=\\x1b[31m" in (table := printed("nodes")) and "\x1b" not in table


def test_an_empty_report_keeps_its_columns(printed):
    assert printed("slots", "--format=csv").startswith("slot_slotid,slot_resourcetag,")
    assert printed("slots", "--json") == printed("slots", "--format=json") == "[]\n"
