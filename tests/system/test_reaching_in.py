"""Logs, terminals and ports between real accounts over TLS, and while parts die."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.cluster.test_terminals import Screen, running
from tests.support.cluster import Cluster, eventually, free_port
from tests.support.outsider import decode, read_all
from tests.system import test_hosts_and_users as hosts

pytestmark = hosts.pytestmark
site = hosts.site
PIPE = subprocess.PIPE


@contextlib.contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def forwarding(shell, job, port):
    with shell.popen("forward", job, f"0:{port}", "--json", stdout=PIPE, stderr=PIPE) as client:
        try:
            yield json.loads(client.stdout.readline())["local"], client
        finally:
            client.terminate()


def fetch(shell, port):
    script = f"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(99))"
    return subprocess.check_output([*shell.python, "-c", script], text=True, cwd="/").strip()


def test_a_user_reaches_their_own_port_and_nobody_elses(site):
    ann, ben = site.ann, site.ben
    server = (
        "import os, socket; server = socket.create_server(('127.0.0.1', 8888)); print('up')\n"
        "while True: server.accept()[0].send(os.environ['USER'].encode())"
    )
    bens = ben.json("run", "-d", "--replicas=2", "--devices=2", "--", ben.python[-1], "-c", server)
    anns = ann.start("idle", "sleep 600")
    eventually(lambda: ben.json("show", bens["id"])["state"] == "running")
    eventually(lambda: all(each["output"] for each in ben.json("logs", bens["id"], "--all")))
    assert f"only {ben.user}" in ann.call("forward", bens["id"], "0:8888", status=1)
    with forwarding(ben, bens["id"], 8888) as (local, client):
        assert (fetch(ben, local), fetch(ann, local)) == (f"b'{ben.user}'", "b''")
        assert "another account" in client.stderr.readline()
    with forwarding(site.head, bens["id"], 8888) as (local, _):
        assert fetch(site.head, local) == f"b'{ben.user}'"
    with forwarding(ann, anns, 8888) as (local, client):
        assert fetch(ann, local) == "b''"
        assert "no process of replica 0 listens" in client.stderr.readline()
    ann.call("cancel", anns)
    ben.call("cancel", bens["id"])
    assert ann.call("run", "-i", "--", "sh", given="id -un") == f"{ann.user}\n"


def test_shared_output_is_read_with_the_owners_rights_through_any_node_or_none(site):
    ann, home = site.ann, Path(site.ann.folder)
    spec = {"name": "talk", "command": ["echo", "hello"], "output": "out.log"}
    (home / "job.json").write_text(json.dumps(spec))
    (row,) = ann.json("submit", "job.json", "--wait")
    own = site.agents[list(hosts.HOSTS).index(row["attempts"][0]["nodes"][0])]
    for down in ([], [own], site.agents):
        with frozen(*down):
            assert ann.call("logs", "talk") == "hello\n"
    eventually(lambda: {each["state"] for each in ann.json("nodes")} == {"ready"})
    (private := site.base / "private").write_text("root's alone\n")
    private.chmod(0o640)
    (home / "out.log").unlink()
    (home / "out.log").symlink_to(private)
    assert "Permission denied" in site.head.call("logs", "talk", status=1)
    for down in ([], [own], site.agents):
        with frozen(*down):
            assert "Permission denied" in ann.call("logs", "talk", status=1)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("home")).up("--nodes=1", "--devices=2") as cluster:
        yield cluster


def agent_of(cluster):
    return next(
        each["name"] for each in cluster.json("status")["parts"] if "node-0" in each["name"]
    )


def test_a_ticket_on_the_bus_is_useless_without_the_nodes_key(cluster):
    job = running(cluster)
    with contextlib.ExitStack() as stack:
        with frozen(cluster.part(agent_of(cluster))["pid"]):
            client = stack.enter_context(cluster.background("exec", job, "--", "pwd", stdout=PIPE))
            records = eventually(lambda: read_all(cluster.kafka("agent"), "log-requests"))
            url = decode("log-request", records[-1].value())["reply_to"].replace("http", "ws", 1)
            for headers in ({}, {"Authorization": "Bearer guess"}):
                with pytest.raises(InvalidStatus, match="401"):
                    connect(url, additional_headers=headers, proxy=None)
        assert client.wait() == 0


def test_a_second_api_replica_is_dialled_back_itself(cluster, tmp_path):
    job, second = running(cluster, "echo here; sleep 600"), cluster.neighbour(tmp_path)
    with second.background("serve", "api", f"--port={free_port()}"):
        eventually((tmp_path / "api.url").exists)
        assert second.call("exec", job, "--", "echo", "inside").stdout == "inside\n"
        assert second.call("logs", job).stdout == "here\n"


def test_following_outlives_every_part_and_a_shell_outlives_kafka(cluster, tmp_path):
    script = f"n=0; until [ -e {tmp_path}/stop ]; do echo $((n += 1)); sleep 0.05; done; echo end"
    job = running(cluster, script)
    with cluster.background("logs", "-f", job, stdout=PIPE, text=True) as following:
        with Screen(cluster, "exec", job, "-it", "--", "sh") as screen:
            screen.await_shell()
            cluster.kill("broker")
            screen.await_shell()
            cluster.kill("api")
            screen.expect("was lost")
            assert screen.ends() == 1
        cluster.kill(agent_of(cluster))
        (tmp_path / "stop").touch()
        *numbers, last = following.stdout.read().split()
        assert (numbers, last) == ([str(n + 1) for n in range(len(numbers))], "end")
        assert following.wait() == 0


def test_a_terminal_job_is_not_restarted_and_says_what_stopped_it(cluster):
    with Screen(cluster, "run", "-it", "--name=drained", "--", "bash") as screen:
        screen.await_shell()
        cluster.call("drain", "node-0", "--reason=cabling")
        screen.expect("the terminal was closed: ")
        screen.expect("node-0")
        assert screen.ends() == 1
    cluster.call("uncordon", "node-0")
    row = cluster.json("show", "drained")
    assert (row["state"], len(row["attempts"])) == ("cancelled", 1)


def test_a_terminal_job_frees_its_devices_with_no_client_api_or_agent(cluster):
    with Screen(cluster, "run", "-it", "--name=orphan", "--devices=2", "--", "bash") as screen:
        screen.await_shell()
        with frozen(screen.process.pid):
            cluster.kill("api")
            assert "129" in cluster.reach("orphan", "failed")["reason"]
    with Screen(cluster, "run", "-it", "--name=cut", "--devices=2", "--", "bash") as screen:
        screen.await_shell()
        cluster.kill(agent_of(cluster))
        screen.expect("the connection to node-0 was lost")
        assert screen.ends() == 1
    eventually(lambda: cluster.node("node-0")["free_devices"] == 2)
