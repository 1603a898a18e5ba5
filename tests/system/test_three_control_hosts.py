"""The layout of docs/operating.md on loopback, each part with only the ACLs of docs/security.md."""

import contextlib
import json
import re
import socket
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import admin as kafka

from gangline.local.accounts import own_account
from gangline.local.authority import keystore_text, own_certificate
from gangline.local.home import Home, write_private
from gangline.local.kafka import find_jars, find_java
from tests.support.cluster import Cluster, eventually, free_port

pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]
DOCS = Path(__file__).parents[2] / "docs"
PARTS = ("monitor", "decider", "notifier", "api", "audit")
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


def start_broker(folder, number, ports, certificate):
    (port, controller), users = ports[number], ("root", *PARTS)
    login = f'{PLAIN} username="root" password="root-secret" '
    login += " ".join(f'user_{user}="{user}-secret"' for user in users) + ";"
    (folder / "keystore.pem").write_text(keystore_text(certificate))
    voters = ",".join(f"{n}@127.0.0.1:{each[1]}" for n, each in enumerate(ports))
    (properties := folder / "server.properties").write_text(f"""
        process.roles=broker,controller
        node.id={number}
        log.dirs={folder}/data
        listeners=CLIENT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
        controller.quorum.voters={voters}
        controller.listener.names=CONTROLLER
        inter.broker.listener.name=CLIENT
        listener.security.protocol.map=CLIENT:SASL_SSL,CONTROLLER:SASL_PLAINTEXT
        sasl.enabled.mechanisms=PLAIN
        sasl.mechanism.inter.broker.protocol=PLAIN
        sasl.mechanism.controller.protocol=PLAIN
        listener.name.client.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
        listener.name.client.scram-sha-256.sasl.jaas.config={SCRAM}
        listener.name.client.plain.sasl.jaas.config={login}
        listener.name.controller.plain.sasl.jaas.config={login}
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:root
        ssl.keystore.type=PEM
        ssl.keystore.location={folder}/keystore.pem
        ssl.truststore.type=PEM
        ssl.truststore.location={certificate.authority_file}
        offsets.topic.num.partitions=3
        transaction.state.log.num.partitions=3
        log.cleaner.dedupe.buffer.size=16777216
    """)
    java = [find_java(), "-Xmx384m", "-XX:TieredStopAtLevel=1", "-cp", f"{find_jars()}/*"]
    formatting = ["kafka.tools.StorageTool", "format", "-t", "A" * 20 + "gA", "-c", properties]
    subprocess.run([*java, *formatting], check=True)
    return subprocess.Popen([*java, "kafka.Kafka", properties])


def documented_acls():
    kinds, allow = kafka.ResourceType, kafka.AclPermissionType.ALLOW

    def rule(part, kind, name, operation):
        pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
        return kafka.AclBinding(
            kind, name.rstrip("*"), pattern, f"User:{part}", "*", operation, allow
        )

    for part in PARTS:
        row = re.search(rf"(?im)^\| `?{part}`? \|(.*)\|", (DOCS / "security.md").read_text())
        *topics, other = row[1].split("|")
        for operation, cell in zip(("READ", "WRITE"), topics, strict=True):
            for topic in re.findall("`(.+?)`", cell):
                yield rule(part, kinds.TOPIC, f"gangline.{topic}", operation)
        for group in re.findall("group `(.+?)`", other):
            yield rule(part, kinds.GROUP, f"gangline.{group}", "READ")
        for prefix in re.findall("transactional ids `(.+?)`", other):
            yield rule(part, kinds.TRANSACTIONAL_ID, f"gangline.{prefix}", "WRITE")
        if "Describe on all" in other:
            yield rule(part, kinds.TOPIC, "gangline.*", "DESCRIBE")
        if "Alter on the cluster" in other:
            yield rule(part, kinds.BROKER, "kafka-cluster", "ALTER")


def test_any_replica_serves_any_token_and_the_cluster_outlives_a_control_host(tmp_path):
    certificate = own_certificate(tmp_path, ["127.0.0.1"])
    ports, authority = [(free_port(), free_port()) for _ in range(3)], certificate.authority_file
    brokers = ",".join(f"127.0.0.1:{port}" for port, _ in ports)

    def home(user, number=0):
        (secret := tmp_path / f"{user}.secret").write_text(f"{user}-secret")
        return Cluster(
            tmp_path / f"{user}-{number}",
            GANGLINE_BROKERS=brokers,
            GANGLINE_SASL_USERNAME=user,
            GANGLINE_SASL_PASSWORD_FILE=str(secret),
            GANGLINE_TLS_CA_FILE=str(authority),
        )

    with contextlib.ExitStack() as running:
        hosts = [[], [], []]
        for number, host in enumerate(hosts):
            folder = Home(tmp_path).folder(f"kafka-{number}")
            host.append(running.enter_context(start_broker(folder, number, ports, certificate)))
            running.callback(host[0].kill)
        admin = kafka.AdminClient(
            {
                "bootstrap.servers": brokers,
                "security.protocol": "SASL_SSL",
                "ssl.ca.location": str(authority),
                "sasl.mechanism": "PLAIN",
                "sasl.username": "root",
                "sasl.password": "root-secret",
                "log_level": 0,
            }
        )
        eventually(lambda: len(admin.list_topics(timeout=120).brokers) == 3)
        home("root").call("init")
        for created in admin.create_acls(list(documented_acls())).values():
            created.result()
        urls = []
        pager = running.enter_context(socket.create_server(("127.0.0.1", 0)))
        pager.settimeout(60)
        hook = {"url": f"http://127.0.0.1:{pager.getsockname()[1]}", "format": "slack"}
        hook |= {"owners": [own_account()], "events": ["job.succeeded"]}
        for number in range(2):
            folder = Home(home("notifier", number).home).folder()
            write_private(folder / "webhooks.yaml", json.dumps({"webhooks": {"pager": hook}}))
        for number, host in enumerate(hosts[:2]):
            urls.append(f"https://127.0.0.1:{(port := free_port())}")
            api = [f"--port={port}", *certificate.flags(), f"--host-brokers={brokers}"]
            api.append(f"--host-brokers-ca={authority}")
            for part, flags in {"monitor": [], "decider": [], "notifier": [], "api": api}.items():
                serving = home(part, number).background("serve", part, *flags)
                host.append(running.enter_context(serving))
        first, second = home("api", 0), home("api", 1)
        for api in (first, second):
            eventually(lambda api=api: api.call("status", status=None).returncode == 0)

        node, user = Cluster(tmp_path / "node"), Cluster(tmp_path / "user")
        join = first.json("token create", "--role=join")["token"]
        line = ["--join", urls[1], "--token", join, "--name=gpu1", "--devices=1"]
        line.append(f"--owner={own_account()}")
        running.enter_context(node.background("agent", *line))
        made = first.json("token create")
        user.call("login", urls[1], "--token", made["token"])
        assert user.call("run", "--devices=1", "--", "echo", "three").stdout == "three\n"
        with pager.accept()[0] as notice:
            assert notice.recv(4) == b"POST"
        first.call("token", "revoke", made["id"])
        assert "revoked" in user.call("jobs", status=1).stderr

        for process in hosts[0]:
            process.kill()
        eventually(lambda: second.call("token", "create", status=None).returncode == 0, 180)
        assert second.call("run", "--devices=1", "--", "echo", "two").stdout == "two\n"
        assert [process.poll() for process in hosts[1]] == [None] * 5
        second.call("hosts", "revoke", "gpu1")
        assert json.loads(home("audit").call("audit", "verify", "--json").stdout)["ok"]
