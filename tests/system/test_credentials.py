"""A shared cluster on loopback, with an agent of its own and two enrolled hosts."""

import base64
import contextlib
import json
import os
import secrets
import ssl
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from confluent_kafka.admin import AdminClient
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from gangline.model.access import digest, split_pin
from tests.support.cluster import GANGLINE, Cluster, eventually, free_port
from tests.support.outsider import decode, encode, read_all, send
from tests.support.receiver import SECRET, receiving
from tests.system.test_reaching_in import frozen

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to run jobs as `nobody`"),
]


@pytest.fixture(scope="module")
def site():
    with contextlib.ExitStack() as stack:
        (root := Path(stack.enter_context(tempfile.TemporaryDirectory()))).chmod(0o755)
        (vault := root / "vault").write_text(f"#!/bin/sh\necho {(value := secrets.token_hex(16))}")
        vault.chmod(0o755)
        shared = {
            "GANGLINE_SOCKET": str(root / "api.sock"),
            "GANGLINE_SCRATCH": str(root / "scratch"),
            "GANGLINE_SECRET_COMMAND": str(vault),
        }
        head, receiver = Cluster(root / "head", **shared), stack.enter_context(receiving())
        ports = (f"--port={free_port()}", f"--broker-port={free_port()}")
        stack.enter_context(head.up("--listen=127.0.0.1", "--nodes=1", "--devices=1", *ports))
        hook = {"url": f"{receiver.url}/{secrets.token_hex(16)}", "owners": ["*"]}
        receiver.configure(head.home / "webhooks.yaml", chat=hook)
        url, join = head.json("status")["api"], head.json("token create", "--role=join")["token"]
        agents = {"node-0": head.part("agent-node-0")["pid"]}
        for name in ("gpu1", "gpu2"):
            host = Cluster(root / name, **shared)
            log = stack.enter_context((root / f"{name}.log").open("w"))
            flags = (f"--join={url}", f"--token={join}", f"--name={name}", "--devices=1")
            agents[name] = stack.enter_context(host.background("agent", *flags, stderr=log)).pid
            eventually(lambda name=name: head.node(name)["state"])
        token = head.json("token create", "--user=nobody")["token"]
        user = Cluster(root / "laptop", GANGLINE_SOCKET=shared["GANGLINE_SOCKET"] + "-none")
        subprocess.run([GANGLINE, "login", url], input=token, text=True, env=user.env, check=True)
        yield SimpleNamespace(**locals())


def start_on(site, node):
    job = {"name": node, "nodes": node, "workdir": "/", "secrets": ["HF_TOKEN"]}
    job["command"] = ["sh", "-c", "echo ${#HF_TOKEN}; exec sleep 200"]
    (file := site.root / "job.json").write_text(json.dumps(job))
    site.user.call("submit", file)
    site.user.reach(node, "running")


def owners_kafka(site):
    authority = json.loads((site.head.home / "cluster.json").read_text())["settings"]["tls_ca_file"]
    return site.head.kafka() | {"security.protocol": "SASL_SSL", "ssl.ca.location": authority}


def hosts_kafka(site, name):
    membership = site.root / name / "enrolment" / name / "membership.json"
    settings = json.loads(membership.read_text())["settings"]
    return owners_kafka(site) | {
        "bootstrap.servers": settings["brokers"],
        "sasl.mechanism": settings["sasl_mechanism"],
        "sasl.username": settings["sasl_username"],
        "sasl.password": Path(settings["sasl_password_file"]).read_text(),
    }


def credentials_of(site):
    link = site.head.json("console")["url"]
    found = {"code": link[link.index("gl_") :], "join": site.join, "user": site.token}
    found |= {"webhook": SECRET, "webhook's URL": site.hook["url"].rpartition("/")[2]}
    for files in (
        "token",
        "*.secret",
        "agents/*/key.json",
        "enrolment/*/key",
        "enrolment/*/password",
    ):
        for file in (matches := list(site.root.glob(f"*/{files}"))):
            found[str(file)] = file.read_text().strip('"')
        assert matches, files
    keys = [
        each for each in (site.head.home / "tls").iterdir() if "PRIVATE KEY" in each.read_text()
    ]
    assert keys
    found |= {str(each): each.read_text().split("PRIVATE KEY-----")[1].split()[1] for each in keys}
    return {name: split_pin(value)[0][-40:] for name, value in found.items()}


def test_no_credential_is_in_a_log_an_argument_a_topic_or_a_jobs_environment(site):
    ours, variables = credentials_of(site), {}
    for node in site.agents:
        start_on(site, node)
        assert eventually(lambda node=node: site.user.call("logs", node).stdout) == "32\n"
        variables[f"exec on {node}"] = site.user.call("exec", node, "--", "env").stdout.encode()
    public = {}
    for process in psutil.process_iter(["cmdline", "environ"]):
        environ = process.info["environ"] or {}
        if str(site.root) in str(environ):
            public[f"arguments of {process.pid}"] = " ".join(process.info["cmdline"]).encode()
            if "HF_TOKEN" in environ:
                variables[f"variables of {process.pid}"] = str(environ).encode()
    assert len(variables) >= 2 * len(site.agents) and len(public) > 10
    for node in site.agents:
        site.user.cancel(node)
    # Refusals are where a credential is most easily repeated.
    site.head.call("token", "revoke", site.join.split("_")[1])
    late = Cluster(site.root / "late", GANGLINE_JOIN_TOKEN=site.join)
    public["refusal"] = late.call("agent", f"--join={site.url}", status=1).stderr.encode()
    eventually(lambda: site.receiver.calls)

    for topic in AdminClient(owners_kafka(site)).list_topics(timeout=20).topics:
        if topic.startswith("gangline."):
            records = read_all(owners_kafka(site), topic.removeprefix("gangline."))
            parts = [(each.key(), each.value(), str(each.headers()).encode()) for each in records]
            public[topic] = b"".join(part or b"" for each in parts for part in each)
    site.head.call("audit", "export", "--to", site.root / "export.log")
    public |= {str(file): file.read_bytes() for file in site.root.rglob("*.log") if file.is_file()}
    public |= {each: site.head.call(each, "--json").stdout.encode() for each in ("status", "hosts")}

    def leaks(credentials, places):
        return [
            (name, place)
            for name, value in credentials.items()
            for place, data in places.items()
            if value.encode() in data or base64.b64encode(value.encode())[:-4] in data
        ]

    assert leaks({"name": "HF_TOKEN"}, {"": public["gangline.commands"]})
    assert len(leaks({"value": site.value}, variables)) == len(variables)
    assert leaks(ours | {"the job's secret": site.value}, public) == []
    assert leaks(ours, variables) == []


@pytest.mark.parametrize("victim", ["gpu2", "node-0"], ids=["enrolled", "on the head node"])
def test_a_host_can_forge_anothers_heartbeat_but_not_answer_for_it(site, victim):
    start_on(site, victim)
    kafka, key = hosts_kafka(site, "gpu1"), "a key of gpu1's choosing"
    context = ssl.create_default_context(cafile=kafka["ssl.ca.location"])

    def last(topic, config):
        return [each for each in read_all(config, topic) if each.key() == victim.encode()][-1:]

    with frozen(site.agents[victim]):
        beat = decode("heartbeat", last("heartbeats", owners_kafka(site))[0].value())
        beat["counter"] += 1
        beat["registration"]["heartbeat_ms"] = 600_000  # so that it is not found silent meanwhile
        beat["registration"] |= {"key_digest": digest(key), "labels": {"forged": "yes"}}
        assert send(kafka, "heartbeats", encode("heartbeat", beat), victim) is None
        eventually(lambda: site.head.node(victim)["labels"] == {"forged": "yes"})
        before = [each.value() for each in last("log-requests", kafka)]
        with site.user.background("exec", victim, "--", "true"):
            (asked,) = eventually(
                lambda: [each for each in last("log-requests", kafka) if each.value() not in before]
            )
            url = decode("log-request", asked.value())["reply_to"].replace("http", "ws", 1)
            headers = {"Authorization": f"Bearer {key}"}
            with (
                pytest.raises(InvalidStatus, match="401"),
                connect(url, additional_headers=headers, ssl=context, proxy=None),
            ):
                pass
    site.user.cancel(victim)
