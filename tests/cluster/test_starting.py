"""The ways of starting a cluster, and of failing to."""

import contextlib
import json
import re
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from gangline.local.accounts import own_account
from gangline.local.broker import OWNER, Broker, prepare_broker
from gangline.local.home import Home
from tests.support.cluster import Cluster, eventually, free_port

pytestmark = pytest.mark.kafka
ROOT = Path(__file__).parents[2]


def test_the_demo_resumes_its_training_and_leaves_nothing(tmp_path):
    cluster = Cluster(tmp_path, TMPDIR=str(tmp_path))
    result = cluster.json("demo", "--journal", tmp_path / "journal")
    assert cluster.json("audit verify", "--from", tmp_path / "journal")["ok"]
    assert (result["retries_used"], result["resumed_at_step"] >= 100) == (0, True)
    assert (cluster.processes(), list(tmp_path.glob("gangline-demo-*"))) == ([], [])


@pytest.mark.system
def test_ctrl_c_in_the_demo_leaves_nothing(tmp_path):
    cluster = Cluster(tmp_path, TMPDIR=str(tmp_path))
    with cluster.background(
        "demo", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as demo:
        assert any("Submitted 'train'" in line for line in demo.stdout)
        demo.send_signal(signal.SIGINT)
        assert "Traceback" not in demo.stdout.read()
        assert demo.wait() == 130
    assert (cluster.processes(), list(tmp_path.glob("gangline-demo-*"))) == ([], [])


def test_missing_or_old_java_is_named(tmp_path):
    cluster = Cluster(tmp_path / "home", PATH=str(tmp_path), JAVA_HOME="")
    assert "Java was not found" in cluster.call("up", "--detach", status=1).stderr
    (java := tmp_path / "java").write_text("#!/bin/sh\necho 'openjdk version \"11.0.2\"' >&2\n")
    java.chmod(0o755)
    assert "is Java 11.0.2; install Java 17" in cluster.call("up", status=1).stderr


@pytest.mark.parametrize("flag", ["--port", "--broker-port"])
def test_a_taken_port_is_named(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = Cluster(tmp_path).call("up", f"{flag}={port}", status=1).stderr
    assert f"port {port}: address already in use; choose another with {flag}" in said


def test_a_failed_download_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        offline = {
            "https_proxy": proxy,
            "no_proxy": "",
            "NO_PROXY": "",
            "XDG_CACHE_HOME": str(tmp_path),
        }
        said = Cluster(tmp_path / "home", HOME=str(tmp_path), **offline).call("up", status=1).stderr
    assert "could not download Kafka" in said


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.system
def test_up_uses_an_existing_kafka_over_tls_and_sasl(tmp_path):
    key, cert, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kafka"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    (tmp_path / "both.pem").write_text(key.read_text() + cert.read_text())
    theirs = Home(tmp_path / "theirs")
    broker = Broker.private(theirs, port, free_port())
    command = prepare_broker(theirs, broker)
    properties = Path(command[-1])
    properties.write_text(
        properties.read_text().replace("CLIENT:SASL_PLAINTEXT", "CLIENT:SASL_SSL")
        + f"ssl.keystore.type=PEM\nssl.keystore.location={tmp_path}/both.pem\n"
        + f"ssl.truststore.type=PEM\nssl.truststore.location={cert}\n"
    )
    access = {
        "GANGLINE_CLUSTER": "team-a",
        "GANGLINE_SASL_USERNAME": OWNER,
        "GANGLINE_SASL_PASSWORD_FILE": str(broker.owner_secret),
        "GANGLINE_TLS_CA_FILE": str(cert),
    }
    cluster, brokers = Cluster(tmp_path / "ours", **access), f"--brokers=127.0.0.1:{port}"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as kafka:
        try:
            cluster.call("init", brokers, "--wait=60")
            untrusting = Cluster(
                tmp_path / "other", **access | {"GANGLINE_TLS_CA_FILE": "", "GANGLINE_TLS": "true"}
            )
            assert "cannot connect" in untrusting.call("up", brokers, status=1).stderr
            with cluster.up(brokers):
                assert "broker" not in [part["name"] for part in cluster.json("status")["parts"]]
                assert cluster.call("run", "--", "echo", "hello").stdout == "hello\n"
                assert cluster.json("audit verify")["ok"]
        finally:
            kafka.kill()


@pytest.mark.system
def test_the_commands_of_the_compose_file_make_a_working_cluster(tmp_path):
    """With each container's paths, host name and port mapped onto this machine."""
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    ports = {"9092": str(free_port()), "8420": str(free_port())}

    def local(text, name):
        text = re.sub(r"(?<=--host )\S+|(?<=--address )\S+|^kafka(?=:)", "127.0.0.1", text)
        text = re.sub("9092|8420", lambda match: ports[match[0]], text)
        mounts = dict(volume.split(":")[1::-1] for volume in services[name]["volumes"])
        for path, volume in mounts.items():
            (tmp_path / "volumes" / volume).mkdir(parents=True, exist_ok=True)
            text = text.replace(path, str(tmp_path / "volumes" / volume))
        return text.replace("/state", str(tmp_path / name))

    def container(name):
        env = {
            key: local(value, name) for key, value in services[name].get("environment", {}).items()
        }
        if "GANGLINE_OWNER" in env:
            env["GANGLINE_OWNER"] = own_account()
        return Cluster(local("/state", name), **env)

    def command(name):
        return shlex.split(local(services[name]["command"], name))[1:]

    with contextlib.ExitStack() as running:
        running.enter_context(container("kafka").background(*command("kafka")))
        health = [local(word, "kafka") for word in services["kafka"]["healthcheck"]["test"][1:]]
        eventually(lambda: subprocess.run(health).returncode == 0)
        container("init").call(*command("init"))
        for name in services.keys() - {"kafka", "init"}:
            running.enter_context(container(name).background(*command(name)))
        api = container("api")
        eventually(lambda: len(json.loads(api.call("nodes", "--json", status=None).stdout)) == 2)
        assert (
            api.call("run", "--replicas=2", "--devices=8", "--", "printenv", "GANGLINE_NODE").stdout
            == "node-0\n"
        )
