"""Automatic repair with real processes, on emulated rings. The resets only touch files."""

import contextlib
import itertools
import json

import pytest

from tests.support.cluster import Cluster, eventually

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def ring_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rings")
    (folder / "policy.yaml").write_text("ring_strategy: ringRecover\n")
    with Cluster(folder / "home").up("--nodes=0") as cluster:
        cluster.call("policy", "apply", folder / "policy.yaml")
        yield cluster


class RingNode:
    """Two rings of four. Its reset is noted, waits for the file `go`, and ends with `status`."""

    def __init__(self, cluster, folder, name, status):
        self.cluster, self.folder, self.name, self._status = cluster, folder, name, status
        self.jobs = []

    @contextlib.contextmanager
    def agent(self):
        script = (
            f"cd {self.folder}; echo $(date +%s.%N) $GANGLINE_DEVICES >> resets; "
            f"until [ -e go ]; do sleep 0.05; done; exit {self._status}"
        )
        with self.cluster.background(
            "agent",
            f"--name={self.name}",
            "--devices=8",
            "--model=module",
            "--cpu=64",
            "--memory=1Ti",
            "--heartbeat=1s",
            f"--reset-command=sh -c '{script}'",
            "--repair-timeout=60s",
            f"--status-file={self.folder}/status.json",
        ) as process:
            yield process

    def start_jobs(self, *sizes):
        """Smaller than a ring, they fill one before they begin the next."""
        eventually(lambda: self.cluster.node(self.name)["state"] == "ready")
        for size in sizes:
            self.jobs.append(job := f"{self.name}-{len(self.jobs)}")
            script = f"cd {self.folder}; echo $GANGLINE_DEVICES >> {job}; "
            script += "until [ -e done ]; do sleep 0.1; done"
            self.cluster.start(job, script, f"--devices={size}")
            eventually(lambda: self.lines(self.jobs[-1]))

    def finish_jobs(self):
        (self.folder / "done").touch()
        return [
            [each["cause"] for each in self.cluster.reach(job, "succeeded")["attempts"]]
            for job in self.jobs
        ]

    def lines(self, name):
        return (
            (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []
        )

    def statuses(self):
        return sorted(each["Status"] for each in json.loads(self.lines("status.json")[0]) or [])

    def break_first_job(self):
        device = self.lines(self.jobs[0])[0].split(",")[0]
        self.cluster.call("fault", self.name, f"--device={device}", "--code=xid-48")


@pytest.fixture
def ring_node(ring_cluster, tmp_path):
    made = []

    def make(name, status):
        made.append(name)
        return RingNode(ring_cluster, tmp_path, name, status)

    yield make
    for name in ("go", "done"):
        (tmp_path / name).touch()
    ring_cluster.call("cordon", *made)


def test_a_fault_pauses_both_jobs_of_its_ring_and_one_reset_resumes_them(ring_node):
    node = ring_node("cured", status=0)
    with node.agent():
        node.start_jobs(2, 2, 4)
        node.break_first_job()
        (reset,) = eventually(lambda: node.lines("resets"))
        assert node.statuses() == ["paused", "paused", "running"]
        shared = ",".join(node.lines(job)[0] for job in node.jobs[:2])
        assert sorted(reset.split()[1].split(",")) == sorted(shared.split(","))
        (node.folder / "go").touch()
        eventually(lambda: node.statuses() == ["running"] * 3)
        assert node.finish_jobs() == [["fault", "finished"]] * 2 + [["finished"]]
        assert [len(set(node.lines(job))) for job in node.jobs] == [1, 1, 1]
        assert (node.lines("resets"), node.cluster.node("cured")["state"]) == ([reset], "ready")


@pytest.mark.system
def test_a_reset_that_keeps_failing_ends_in_isolation_whatever_is_killed(ring_node):
    node = ring_node("stubborn", status=1)
    cluster = node.cluster
    with node.agent() as agent:
        node.start_jobs(2, 2)
        (broken,) = node.lines(node.jobs[0])
        (node.folder / "go").touch()
        node.break_first_job()
        eventually(lambda: "failed" in json.dumps(cluster.node("stubborn")))
        (node.folder / "go").unlink()
        eventually(lambda: len(node.lines("resets")) == 2)
        agent.kill()
    with node.agent():
        cluster.kill("decider")
        assert (len(node.lines("resets")), node.statuses()) == (2, ["paused"] * 2)
        (node.folder / "go").touch()
        eventually(lambda: node.statuses() == ["running"] * 2)
        times = [float(line.split()[0]) for line in node.lines("resets")]
        assert len(times) == 3
        assert all(later - earlier >= 10 for earlier, later in itertools.pairwise(times))
        assert node.finish_jobs() == [["fault", "finished"]] * 2
        assert not any(broken[0] in node.lines(job)[1] for job in node.jobs)
        row = cluster.node("stubborn")
        assert row["free_devices"] == 7 and "3 resets did not cure xid-48" in json.dumps(row)
        cluster.call("release", "stubborn")
        eventually(lambda: cluster.node("stubborn")["free_devices"] == 8)
        assert len(node.lines("resets")) == 3
    assert cluster.json("audit verify")["ok"]


def test_a_failing_check_keeps_work_off_its_node_until_it_passes(ring_cluster, tmp_path):
    cluster, fit = ring_cluster, tmp_path / "fit"
    flags = ["--name=checked", "--devices=1", f"--check=fan=test -e {fit}", "--check-every=1s"]
    with cluster.background("agent", *flags):
        eventually(lambda: cluster.node("checked")["state"] == "unhealthy")
        assert [each["code"] for each in cluster.node("checked")["faults"]] == ["check-fan"]
        assert cluster.start("patient", "true", "--devices=1")["state"] == "pending"
        fit.touch()
        assert cluster.reach("patient", "succeeded", 1)["attempts"][0]["nodes"] == ["checked"]
