"""Containers, users and secrets on a real cluster."""

import json
import os
import subprocess
import sys
from pathlib import Path

import fastavro
import psutil
import pytest
from confluent_kafka.admin import AdminClient

from tests.support.cluster import GANGLINE, Cluster, eventually
from tests.support.outsider import read_all

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster(public, podman):
    engine, _ = podman
    with Cluster(
        public / "cluster",
        GANGLINE_SCRATCH=str(public / "scratch"),
        GANGLINE_CONTAINER_ENGINE=" ".join(engine.command),
        GANGLINE_CONTAINER_OPTIONS=" ".join(engine.options),
    ).up("--nodes=2", "--devices=2") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def ann(cluster, users):
    """The cluster as the first user sees it."""
    token = cluster.json("token create", "--user", users[0].pw_name)["token"]
    (file := cluster.home / "ann.token").write_text(token)
    return Cluster(cluster.home, GANGLINE_TOKEN_FILE=str(file))


def submit(caller, *flags, **job):
    (file := caller.home / "job.json").write_text(json.dumps(job))
    return caller.call("submit", *flags, file)


def containers(image):
    words = ["podman", "ps", "--all", "--quiet", f"--filter=ancestor={image}"]
    return set(subprocess.check_output(words, text=True).split())


def test_a_container_is_adopted_restarted_after_a_fault_and_stopped(cluster, ann, podman, users):
    _, image = podman
    script = "trap 'echo bye; exit' TERM; echo attempt $GANGLINE_ATTEMPT as $USER; sleep 600 & wait"
    submit(ann, name="boxed", image=image, devices=2, workdir="", command=["sh", "-c", script])
    (node,) = ann.reach("boxed", "running")["attempts"][0]["nodes"]
    eventually(lambda: ann.call("logs", "boxed").stdout == f"attempt 0 as {users[0].pw_name}\n")
    (first,) = containers(image)

    cluster.kill(f"agent-{node}")
    assert ann.call("exec", "boxed", "--", "id", "-u").stdout == f"{users[0].pw_uid}\n"
    assert containers(image) == {first}

    cluster.call("fault", node, "--device=0", "--code=xid-79")
    row = ann.reach("boxed", "running", attempts=2)
    assert (row["attempts"][0]["cause"], row["retries_used"]) == ("fault", 0)
    eventually(lambda: "attempt 1" in ann.call("logs", "boxed").stdout)
    assert len(containers(image) - {first}) == len(containers(image)) == 1

    ann.cancel("boxed")
    assert ann.call("logs", "boxed").stdout.endswith("bye\n")
    assert containers(image) == set()


def set_secret_as(user, name, value):
    """With the system's Python, since ours may be in a folder that the user cannot enter."""
    words = ["/usr/bin/python3", "-c", "from gangline.cli.main import main; main()"]
    ours = [each for each in sys.path if each and not each.startswith(sys.base_prefix)]
    env = {"HOME": user.pw_dir, "PYTHONPATH": os.pathsep.join(ours)}
    if subprocess.run([*words, "--version"], env=env, user=user.pw_uid, cwd="/").returncode:
        pytest.skip("needs a Python of our version, and our packages, that other users can read")
    subprocess.run(
        [*words, "secret", "set", name],
        input=value.encode(),
        env=env,
        user=user.pw_uid,
        cwd="/",
        check=True,
    )


def test_a_secret_reaches_its_job_and_is_nowhere_else(cluster, ann, podman, users):
    value = os.urandom(12).hex()
    set_secret_as(users[0], "HF_TOKEN", f"{value}\n")
    file = Path(users[0].pw_dir, ".config/gangline/secrets/HF_TOKEN")
    assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (users[0].pw_uid, 0o600)
    script = f'[ "$HF_TOKEN" = "$(cat {file})" ] && echo got it; sleep 600'
    job = {"secrets": ["HF_TOKEN"], "workdir": "/", "command": ["sh", "-c", script]}
    submit(ann, name="plain", **job)
    submit(ann, name="inside", image=podman[1], **job)
    for name in ("plain", "inside"):
        ann.reach(name, "running")
        eventually(lambda name=name: ann.call("logs", name).stdout == "got it\n")
    seen = [
        " ".join(each.info["cmdline"] or []).encode() for each in psutil.process_iter(["cmdline"])
    ]
    for name in ("plain", "inside"):
        ann.cancel(name)

    cluster.call("audit", "export", "--to", cluster.home / "export.avro")
    for topic in AdminClient(cluster.kafka()).list_topics(timeout=20).topics:
        if topic.startswith("gangline."):
            records = read_all(cluster.kafka(), topic.removeprefix("gangline."))
            seen += [record.value() or b"" for record in records]
    with (cluster.home / "export.avro").open("rb") as export:
        seen += [repr(record).encode() for record in fastavro.reader(export)]
    for folder in (cluster.home, cluster.home.with_name("scratch")):
        small = (each for each in folder.rglob("*") if each.is_file() and each.stat().st_size < 1e7)
        seen += [each.read_bytes() for each in small]
    assert any(b"HF_TOKEN" in each for each in seen)
    assert not any(value.encode() in each for each in seen)


def test_the_owner_sets_lists_and_deletes_a_secret(cluster):
    subprocess.run([GANGLINE, "secret", "set", "KEY"], input=b"sesame", env=cluster.env, check=True)
    assert "KEY" in [each["name"] for each in cluster.json("secret list")]
    job = {"secrets": ["KEY"], "command": ["sh", "-c", "echo ${#KEY}"]}
    submit(cluster, "--wait", name="with", **job)
    assert cluster.call("logs", "with").stdout == "6\n"
    cluster.call("secret", "delete", "KEY")
    submit(cluster, name="without", **job)
    assert "gangline secret set KEY" in cluster.reach("without", "failed")["reason"]
