"""Two releases on one cluster. The later is a copy of the package, with changed messages."""

import psutil
import pytest

from tests.support.cluster import Cluster, eventually, free_port
from tests.support.outsider import read_all
from tests.support.upgrades import agent_beside, later_release, pid_of

pytestmark = pytest.mark.system


def new_field(file, record):
    """After its last field."""
    body = rf"(class {record}\(.*?)(\n\n\n|\n\n    (?:def|@)|\n\Z)"
    return f"model/{file}.py", body, r'\1\n    added: Annotated[list[str], "New."] = []\2'


def schemas_on(cluster, topic, key=None):
    records = read_all(cluster.kafka(), topic)
    return {each.value()[:10] for each in records if key in (None, each.key())}


def test_an_old_agent_under_a_newer_control_plane_and_then_its_own_upgrade(tmp_path):
    later = later_release(
        tmp_path / "later",
        *(new_field("commands", each) for each in ("Command", "Launch", "Stop", "GangChunk")),
        *(new_field("nodes", each) for each in ("Heartbeat", "Registration")),
        new_field("programs", "Program"),
        new_field("housekeeping", "LogRequest"),
    )
    head = Cluster(tmp_path / "head")
    with head.up("--nodes=0"):
        with agent_beside(head, tmp_path / "host") as agent:
            first = pid_of(head, "first")
            head.call("down")
            head.env |= later
            head.call("up", "--detach", "--nodes=0")

            second = pid_of(head, "second")
            head.call("run", "--replicas=20", "--", "true")
            assert head.call("exec", "first", "--", "echo", "in").stdout == "in\n"
            head.cancel("second")
            assert not psutil.pid_exists(second)
            assert agent.poll() is None
            assert len(schemas_on(head, "commands")) == len(schemas_on(head, "journal")) == 2
            assert len(schemas_on(head, "heartbeats", b"gpu")) == 1

        with agent_beside(head, tmp_path / "host", **later):
            eventually(lambda: len(schemas_on(head, "heartbeats", b"gpu")) == 2)
            assert head.call("run", "--", "echo", "new").stdout == "new\n"
            assert len(head.json("show", "first")["attempts"]) == 1 and psutil.pid_exists(first)
            head.cancel("first")
        head.call("audit", "verify")
        assert read_all(head.kafka(), "dead-letters") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("model/journal.py", r"\nFORMAT = \d+", r"\nFORMAT = 99"), "wrote it in format 99"),
        (("**/*.py", r"\bJobEnded\b", "JobArchived"), "this release does not know"),
    ],
    ids=["format", "event"],
)
def test_a_newer_journal_halts_old_readers_who_write_nothing(tmp_path, change, cause):
    head = Cluster(tmp_path / "head", **later_release(tmp_path / "later", change))
    with head.up("--nodes=1", "--devices=1"):
        head.call("run", "--", "true")
        old, before = head.neighbour(tmp_path / "old"), len(read_all(head.kafka(), "journal"))
        for command in ("serve decider", f"serve api --port={free_port()}", "audit verify"):
            said = old.call(*command.split(), status=1)
            assert cause in said.stdout + said.stderr
        assert len(read_all(head.kafka(), "journal")) == before
        head.call("run", "--", "true")
