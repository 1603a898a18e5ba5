"""A head and two enrolled hosts, each in a network namespace, and two real Unix users."""

import contextlib
import json
import os
import pty
import pwd
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import SimpleNamespace

import fastavro
import psutil
import pytest

from tests.support.cluster import eventually

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(
        os.geteuid() != 0 or not all(map(shutil.which, ["ip", "useradd", "setpriv"])),
        reason="needs root, iproute2, useradd and setpriv",
    ),
]
ROOT = Path(__file__).parents[2]
HEAD, HOSTS = "10.77.0.1", {"gpu1": "10.77.0.11", "gpu2": "10.77.0.12"}
LIBRARIES = f"{ROOT}:{ROOT / 'streams'}:{sysconfig.get_path('purelib')}"


def system(line):
    subprocess.run(line.split(), check=True, capture_output=True)


class Shell:
    """Runs `gangline` as one account on one machine."""

    def __init__(self, namespace, python=sys.executable, user=None, **variables):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        self.python = [shutil.which("ip"), "netns", "exec", namespace, *become, python]
        self.user, self.folder = user, pwd.getpwnam(user or "root").pw_dir
        self.env = {"PATH": os.environ["PATH"], "HOME": self.folder, "PYTHONPATH": LIBRARIES}
        self.env |= {key: str(value) for key, value in variables.items()}

    def popen(self, *args, **options):
        command = [*self.python, "-m", "gangline", *map(str, args)]
        return subprocess.Popen(command, env=self.env, cwd=self.folder, text=True, **options)

    def call(self, *args, status=0, given=""):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = self.popen(*args, **pipes)
        out, errors = process.communicate(given)
        assert (process.returncode, "Traceback" in errors) == (status, False), out + errors
        return errors if status else out

    def json(self, command, *args):
        return json.loads(self.call(*command.split(), "--json", *args))

    def start(self, name, script, *flags):
        job = self.json("run", "-d", "--name", name, *flags, "--", "sh", "-c", script)["id"]
        eventually(lambda: self.json("show", job)["state"] == "running")
        return job


def lay_network(undo, tag):
    names = {each: f"{tag}-{each}" for each in ("head", *HOSTS)}
    for name in names.values():
        system(f"ip netns add {name}")
        undo.callback(system, f"ip netns delete {name}")
        system(f"ip -n {name} link set lo up")
    head = f"ip -n {names['head']}"
    system(f"{head} link add switch type bridge")
    system(f"{head} address add {HEAD}/24 dev switch")
    system(f"{head} link set switch up")
    for host, address in HOSTS.items():
        system(f"{head} link add {host} type veth peer name eth0 netns {names[host]}")
        system(f"{head} link set {host} master switch up")
        system(f"ip -n {names[host]} address add {address}/24 dev eth0")
        system(f"ip -n {names[host]} link set eth0 up")
    return names


def python_for(user):
    """This one may be in a folder that only root enters."""
    for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            probe = [python, "-c", "import gangline, msgspec"]
            subprocess.run(probe, user=user, env={"PYTHONPATH": LIBRARIES}, check=True)
            return python
    pytest.skip("needs a Python and a checkout that other accounts can read")


def end_everything_in(namespace):
    """Replicas outlive their agents. Only this test has started anything in there."""
    for pid in subprocess.check_output(["ip", "netns", "pids", namespace]).split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), 9)


@pytest.fixture(scope="module")
def site():
    from gangline.local.kafka import find_jars

    find_jars()  # the namespaces reach nothing
    tag = f"gl{secrets.token_hex(3)}"
    with contextlib.ExitStack() as undo:
        base = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix=tag)))
        base.chmod(0o755)
        users = [f"{tag}ann", f"{tag}ben"]
        for user in users:
            system(f"useradd --user-group --create-home --home-dir {base / user} {user}")
            undo.callback(system, f"userdel --force {user}")
        python, namespaces = python_for(users[0]), lay_network(undo, tag)
        for namespace in namespaces.values():
            undo.callback(end_everything_in, namespace)
        socket = {"GANGLINE_SOCKET": base / "run" / "api.sock"}
        head = Shell(namespaces["head"], GANGLINE_HOME=base / "head", **socket)
        head.call("up", "--detach", "--listen", HEAD, "--nodes=0")
        undo.callback(head.call, "down")
        join = head.json("token create", "--role=join")
        hosts, agents = {}, {}
        for name, address in HOSTS.items():
            hosts[name] = Shell(namespaces[name], python, GANGLINE_HOME=base / name)
            line = ["--join", join["url"], "--token", join["token"], "--name", name]
            line += ["--address", address, "--devices=2", "--heartbeat=1s"]
            agents[name] = hosts[name].popen("agent", *line, "--scratch", base / f"{name}-jobs")
            undo.callback(agents[name].wait)
            undo.callback(agents[name].terminate)
        eventually(lambda: [row["state"] for row in head.json("nodes")] == ["ready", "ready"])
        ann, ben = (Shell(namespaces["head"], python, user, **socket) for user in users)
        laptop = Shell(namespaces["gpu1"], python, users[0], GANGLINE_HOME=f"{ann.folder}/laptop")
        pids = [agent.pid for agent in agents.values()]
        yield SimpleNamespace(
            agents=pids,
            base=base,
            head=head,
            hosts=hosts,
            ann=ann,
            ben=ben,
            laptop=laptop,
            join=join,
        )


@pytest.fixture
def gang(site):
    script = 'echo "$GANGLINE_NODE $(id -un) $(hostname -I)"; sleep 600'
    job = site.ann.start("gang", script, "--replicas=2", "--devices=2", "--env=FLAVOUR=quince")
    yield job
    site.head.call("cancel", job)
    eventually(lambda: site.head.json("show", job)["state"] == "cancelled")


def type_into(shell, job, replica, keys):
    ours, theirs = pty.openpty()
    line = ["exec", "-it", job, f"--replica={replica}", "--", "sh"]
    with shell.popen(*line, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = os.read(ours, 4096)  # the prompt
        os.write(ours, keys.encode())
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return process.returncode, shown.decode()


def test_a_gang_runs_across_both_hosts_and_is_followed_and_entered(site, gang):
    token = site.ann.call("token", "create")
    site.laptop.call("login", site.join["url"], given=token)
    seen = {}
    for replica, shell in enumerate([site.ann, site.laptop]):
        follow = ["logs", "--follow", gang, f"--replica={replica}"]
        with shell.popen(*follow, stdout=subprocess.PIPE) as following:
            node, user, seen[node] = following.stdout.readline().split()
            following.terminate()
        assert user == site.ann.user
        status, shown = type_into(
            shell, gang, replica, "tty; echo $(id -un)@$GANGLINE_NODE; exit 7\n"
        )
        assert (status, "/dev/pts/" in shown, f"{user}@{node}" in shown) == (7, True, True), shown
    assert seen == HOSTS


def test_revoking_a_token_closes_its_terminal(site, gang):
    made = site.ann.json("token create")
    site.laptop.call("login", made["url"], given=made["token"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with site.laptop.popen("exec", gang, "--", "sh", "-c", "echo in; sleep 600", **pipes) as inside:
        assert inside.stdout.readline() == "in\n"
        site.ann.call("token", "revoke", made["id"])
        assert inside.wait(60) != 0


def test_users_sign_in_by_account_and_cannot_touch_each_others_jobs(site, gang, tmp_path):
    ann, ben = site.ann, site.ben
    assert [shell.json("whoami")["user"] for shell in (ann, ben)] == [ann.user, ben.user]
    bens = ben.start("bens", "sleep 600", "--env=FLAVOUR=quince")
    for owner, other, job in [(ann, ben, gang), (ben, ann, bens)]:
        for line in (
            ["cancel", job],
            ["update", job, "--time-limit=1s"],
            ["hold", job],
            ["requeue", job],
            ["logs", job],
            ["exec", job, "--", "true"],
        ):
            assert f"only {owner.user} or an administrator" in other.call(*line, status=1)
        assert "quince" in owner.call("show", "--json", job)
        for line in (["show", job], ["why", job], ["jobs"]):
            assert "quince" not in other.call(*line, "--json")
    assert "needs the role admin" in ben.call("cordon", "gpu1", status=1)
    ben.call("update", bens, "--time-limit=1h")
    ben.call("cancel", bens)
    assert ann.json("show", gang)["state"] == "running"

    site.head.call("audit", "export", "--to", tmp_path / "journal.avro")
    with (tmp_path / "journal.avro").open("rb") as file:
        records = [each["record"] for each in fastavro.reader(file, return_record_name=True)]
    inputs = [each["message"] for record in records for each in record["inputs"]]
    deeds = {(kind.rpartition(".")[2], fields.get("user")) for kind, fields in inputs}
    assert {kind for kind, user in deeds if user == ben.user} == {
        "SubmitJob",
        "UpdateJob",
        "CancelJob",
    }
    assert {("SubmitJob", ann.user), ("IssueToken", "root")} <= deeds


def test_a_shared_cluster_runs_no_job_as_root(site):
    assert "root" in site.head.call("run", "--retries=0", "--", "true", status=1)


# Keeps one connection open, and writes to each topic that it is told on standard input.
WRITER = """
import json, sys
from confluent_kafka import Producer
given = json.load(open(sys.argv[1]))["settings"]
producer = Producer({
    "bootstrap.servers": given["brokers"], "security.protocol": "SASL_SSL",
    "ssl.ca.location": given["tls_ca_file"], "sasl.mechanism": given["sasl_mechanism"],
    "sasl.username": given["sasl_username"], "log_level": 0, "message.timeout.ms": 5000,
    "sasl.password": open(given["sasl_password_file"]).read(),
})
for topic in sys.stdin:
    tell = lambda error, _: print(error.name() if error else "written", flush=True)
    producer.produce("gangline." + topic.strip(), b"x", partition=0, on_delivery=tell)
    producer.flush()
"""


@contextlib.contextmanager
def writing_as(site, name):
    host, membership = site.hosts[name], site.base / name / "enrolment" / name / "membership.json"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*host.python, "-c", WRITER, membership], env=host.env, **pipes
    ) as writer:

        def write(topic):
            print(topic, file=writer.stdin, flush=True)
            return writer.stdout.readline().strip()

        yield write


def test_a_host_cannot_ask_for_work_and_is_cut_off_when_revoked(site):
    head, denied = site.head, "TOPIC_AUTHORIZATION_FAILED"
    assert [row["name"] for row in head.json("hosts")] == list(HOSTS)
    assert not any(site.join["token"] in psutil.Process(pid).cmdline() for pid in site.agents)
    with writing_as(site, "gpu2") as write:
        assert [write(each) for each in ("jobs", "admin", "commands", "journal")] == [denied] * 4
        assert write("faults") == "written"
        head.call("hosts", "revoke", "gpu2")
        assert write("faults") == denied
    with writing_as(site, "gpu2") as write:
        assert write("faults") == "_MSG_TIMED_OUT"
    assert [row["name"] for row in head.json("hosts")] == ["gpu1"]
    assert site.ann.call("run", "--devices=2", "--", "printenv", "GANGLINE_NODE") == "gpu1\n"
    again = ["agent", "--join", site.join["url"], "--devices=2", "--token"]
    assert "revoked" in site.hosts["gpu2"].call(*again, site.join["token"], "--name=new", status=1)
    fresh = head.json("token create", "--role=join")["token"]
    assert "another host" in site.hosts["gpu2"].call(*again, fresh, "--name=gpu1", status=1)
