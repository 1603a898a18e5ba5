import contextlib
import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import termios
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.cluster import GANGLINE, eventually, free_port

pytestmark = pytest.mark.kafka
PIPE = subprocess.PIPE


class Screen:
    """`gangline` on a real pseudo-terminal."""

    def __init__(self, cluster, *args):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, (30, 100))
        self.modes, self.seen = termios.tcgetattr(self.slave), b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", GANGLINE, *args],
            env=cluster.env | {"TERM": "vt220"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        while text.encode() not in self.seen:
            assert select.select([self.master], [], [], 30)[0], self.seen.decode()
            self.seen += os.read(self.master, 65536)
        self.seen = self.seen.partition(text.encode())[2]

    def await_shell(self):
        self.type("echo ready$((1 + 1))\n")
        self.expect("ready2")

    def ends(self):
        status = self.process.wait(60)
        assert termios.tcgetattr(self.slave) == self.modes
        return status


def running(cluster, script="sleep 600", *flags):
    return cluster.reach(cluster.start("host", script, *flags)["id"], "running")["id"]


def submit(cluster, folder, **keys):
    (folder / "job.json").write_text(json.dumps({"name": "talker"} | keys))
    return cluster.json("submit", folder / "job.json")[0]["id"]


def test_exec_passes_bytes_and_status_and_puts_nothing_on_the_bus(cluster):
    job = running(cluster, "sleep 600", "--replicas=2")
    data = random.Random(1).randbytes(9_000_000)
    script = "cat; echo rank $GANGLINE_RANK >/dev/stderr; exit 7 # confidential-argument"
    command = [GANGLINE, "exec", job, "--replica=1", "--", "sh", "-c", script]
    done = subprocess.run(command, env=cluster.env, input=data, capture_output=True)
    assert (done.returncode, done.stderr, done.stdout == data) == (7, b"rank 1\n", True)
    assert "no-such" in cluster.call("exec", job, "--", "no-such", status=127).stderr
    assert "0 to 1" in cluster.call("exec", job, "--replica=2", "--", "id", status=1).stderr
    assert "runs 'sh' in replica 1 of" in (cluster.home / "logs" / "api.log").read_text()
    kept = [path for path in cluster.home.rglob("*.log") if path.is_file()]
    assert any("log-requests" in str(path) for path in kept)
    assert not any(b"confidential-argument" in path.read_bytes() for path in kept)

    # A client that leaves is noticed although neither direction can move.
    with open("/dev/zero") as zeros:  # noqa: PTH123
        stuck = ["exec", job, "--", "sh", "-c", "echo $$; exec yes"]
        with cluster.background(*stuck, stdin=zeros, stdout=PIPE) as client:
            pid = int(client.stdout.readline())
            client.terminate()
            client.wait()
    eventually(lambda: not psutil.pid_exists(pid))


def test_a_terminal_has_a_size_and_ctrl_c_and_is_always_restored(cluster):
    job = running(cluster)
    with Screen(cluster, "exec", job, "-it", "--", "bash", "--norc") as screen:
        screen.type("echo $TERM $(stty size)\n")
        screen.expect("vt220 30 100")
        termios.tcsetwinsize(screen.master, (40, 120))
        screen.type("until [ \"$(stty size)\" = '40 120' ]; do :; done; yes $((6 * 7))\n")
        screen.expect("42\r\n42\r\n")
        screen.type("\x03")
        screen.expect("^C")
        screen.type("sleep 600 & exit 5\n")
        screen.expect("exit")
        assert screen.ends() == 5
    with Screen(cluster, "exec", job, "-it", "--", "sh") as screen:
        screen.await_shell()
        screen.process.terminate()
        assert screen.ends() != 0
    with Screen(cluster, "exec", job, "-it", "--", "bash", "--norc") as screen:
        screen.await_shell()
        cluster.call("cancel", job)
        assert screen.ends() == 128 + signal.SIGHUP


def test_a_terminal_job_says_why_it_waits_and_ends_as_its_shell_or_client_does(cluster):
    def shell(name):
        return Screen(cluster, "run", "-it", "--devices=2", f"--name={name}", "--", "sh")

    hog = running(cluster, "sleep 600", "--replicas=2", "--devices=2")
    with shell("impatient") as gone, shell("patient") as screen:
        gone.expect("waits: ")
        gone.process.kill()
        assert cluster.reach("impatient", "cancelled")["attempts"] == []
        screen.expect("waits: ")
        cluster.call("cancel", hog)
        screen.type("echo devices=$GANGLINE_DEVICES; exit\n")
        screen.expect("devices=0,1")
        assert screen.ends() == 0
    assert cluster.json("show", "patient")["state"] == "succeeded"
    with shell("failing") as screen, shell("vanishing") as gone:
        screen.type("exit 3\n")
        gone.await_shell()
        gone.process.kill()
        cluster.reach("vanishing", "cancelled")
        assert screen.ends() == 1
    assert "code 3" in cluster.reach("failing", "failed")["reason"]


@contextlib.contextmanager
def forwarding(cluster, job, port):
    asked = ("forward", job, f"0:{port}", "--json")
    with cluster.background(*asked, stdout=PIPE, stderr=PIPE) as client:
        yield json.loads(client.stdout.readline())["local"], client


def test_forward_reaches_the_replicas_port_and_no_other(cluster, tmp_path):
    port, data = free_port(), random.Random(2).randbytes(3_000_000)
    (tmp_path / "file").write_bytes(data)
    job = running(cluster, f"{sys.executable} -m http.server -b 127.0.0.1 -d {tmp_path} {port}")
    eventually(lambda: "Serving" in cluster.call("logs", job).stdout)
    with forwarding(cluster, job, port) as (local, _), ThreadPoolExecutor(6) as pool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        urls = [f"http://127.0.0.1:{local}/file"] * 12
        assert all(pool.map(lambda url: direct.open(url).read() == data, urls))

    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        forwarding(cluster, job, other.getsockname()[1]) as (local, client),
        socket.create_connection(("127.0.0.1", local)),
    ):
        assert b"no process of replica 0 listens" in client.stderr.readline()
        assert select.select([other], [], [], 0)[0] == []


def test_following_goes_through_a_restart_and_prints_each_line_once(cluster, tmp_path):
    script = (
        "echo a$GANGLINE_ATTEMPT; [ $GANGLINE_ATTEMPT = 1 ] && { printf '\\033[2Jend'; exit; };"
        f" until [ -e {tmp_path}/$GANGLINE_RANK ]; do sleep 0.05; done; exit 1"
    )
    role = {"command": ["sh", "-c", script]}
    roles = {"local": role, "shared": role | {"output": f"{tmp_path}/every-attempt.log"}}
    job = submit(cluster, tmp_path, roles=roles, retries=1)
    with cluster.background("logs", job, "-f", "--all", stdout=PIPE, stderr=PIPE) as client:
        first = {client.stdout.readline(), client.stdout.readline()}
        assert first == {b"[0] a0\n", b"[1] a0\n"}
        (tmp_path / "1").touch()
        rest = sorted(line for line in client.stdout if b"gangline: stopping" not in line)
        assert rest == [b"[0] \x1b[2Jend\n", b"[0] a1\n", b"[1] \x1b[2Jend\n", b"[1] a1\n"]
        assert client.stderr.read().count(b"restarted as attempt 1") == 1
    assert (
        cluster.call("logs", job, "--all", "--tail=1").stdout == "[0] \x1b[2Jend\n[1] \x1b[2Jend\n"
    )
    with Screen(cluster, "logs", job) as screen:
        screen.expect("a1\r\n\\x1b[2Jend")


def test_shared_output_is_read_while_its_node_does_not_answer(cluster, tmp_path):
    pattern = "logs/{job}/{attempt}-{rank}.log"
    job = submit(cluster, tmp_path, command=["seq", "3"], output=f"{tmp_path}/{pattern}")
    node = cluster.reach(job, "succeeded")["attempts"][0]["nodes"][0]
    name = next(each["name"] for each in cluster.json("status")["parts"] if node in each["name"])
    agent = cluster.part(name)["pid"]
    os.kill(agent, signal.SIGSTOP)
    try:
        assert cluster.call("logs", job, "--tail=2").stdout == "2\n3\n"
    finally:
        os.kill(agent, signal.SIGCONT)
    eventually(lambda: cluster.node(node)["state"] == "ready")
    (log := tmp_path / "logs/talker/0-0.log").unlink()
    os.mkfifo(log)
    assert "Not a regular file" in cluster.call("logs", job, status=1).stderr
