import ipaddress

import httpx
import psutil
import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource

from gangline.api.routing import endpoints
from tests.support.outsider import read_all, send

pytestmark = pytest.mark.kafka


def listening(cluster):
    return {
        (part["name"], *connection.laddr)
        for part in cluster.json("status")["parts"]
        for connection in psutil.Process(part["pid"]).net_connections()
        if connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
    }


def test_only_the_broker_and_the_api_listen_and_only_on_loopback(cluster):
    sockets = listening(cluster)
    assert sorted(name for name, _, _ in sockets) == ["api", "broker", "broker"]
    assert all(ipaddress.ip_address(address).is_loopback for _, address, _ in sockets)


def test_neither_port_of_the_broker_answers_without_the_secret(cluster):
    for port in [port for name, _, port in listening(cluster) if name == "broker"]:
        address = {"bootstrap.servers": f"127.0.0.1:{port}", "log_level": 0}
        for config in (address, cluster.kafka() | address | {"sasl.password": "wrong"}):
            with pytest.raises(KafkaException):
                AdminClient(config).list_topics(timeout=1)


@pytest.mark.parametrize("token", [None, "wrong", ""])
def test_no_route_answers_without_the_token(cluster, token):
    headers = {} if token is None else {"Authorization": f"Bearer {token}".strip()}
    with httpx.Client(
        base_url=cluster.json("status")["api"], headers=headers, trust_env=False
    ) as http:
        for method, path, *_ in endpoints():
            if path.startswith("/v1/") and path != "/v1/authority":
                assert http.request(method, path, json={}).status_code == 401, path


def test_an_agents_credential_cannot_ask_for_work_or_give_commands(cluster):
    for topic in ("jobs", "admin", "commands", "journal", "node-changes"):
        error = send(cluster.kafka("agent"), topic, b"x", "key", partition=0)
        assert error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_an_agents_credential_does_not_even_see_the_journal(cluster):
    seen = set(AdminClient(cluster.kafka("agent")).list_topics(timeout=20).topics)
    assert {name.removeprefix("gangline.") for name in seen} == {
        *("commands", "gangs", "log-requests", "schemas", "registry"),
        *("heartbeats", "faults"),
    }


def test_secrets_are_in_private_files_and_nowhere_else(cluster):
    (cluster.home / "secrets" / "HF_TOKEN").write_text("hf-sesame-0123")
    job = cluster.home / "secret-job.yaml"
    job.write_text(
        "{name: s, secrets: [HF_TOKEN], command: [sh, -c, 'echo ${#HF_TOKEN}; env | grep -v ^HF']}"
    )
    cluster.call("submit", "--wait", job)
    output = cluster.call("logs", "s").stdout
    assert output.startswith("14\n")
    assert "SASL" not in output

    files = [cluster.home / "token", *cluster.home.glob("*.secret")]
    assert [file.stat().st_mode & 0o077 for file in files] == [0, 0, 0]
    public = [output.encode(), *(file.read_bytes() for file in cluster.home.glob("logs/*"))]
    public += [" ".join(process.cmdline()).encode() for process in cluster.processes()]
    for topic in ("jobs", "journal", "commands", "log-requests"):
        public += [record.value() or b"" for record in read_all(cluster.kafka(), topic)]
    for secret in [b"hf-sesame-0123", *(file.read_bytes() for file in files)]:
        assert not any(secret in text for text in public)


def test_topics_have_their_partitions_retention_and_flushing(cluster):
    admin = AdminClient(cluster.kafka())
    topics = admin.list_topics().topics

    def config(topic):
        (future,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {key: entry.value for key, entry in future.result().items()}

    for name, partitions, key, value in [
        ("journal", 2, "retention.ms", "-1"),
        ("jobs", 2, "message.timestamp.type", "LogAppendTime"),
        ("heartbeats", 8, "retention.ms", "3600000"),
        ("faults", 8, "retention.ms", str(365 * 86_400_000)),
        ("schemas", 1, "cleanup.policy", "compact"),
        ("snapshots", 2, "cleanup.policy", "compact"),
    ]:
        assert len(topics[f"gangline.{name}"].partitions) == partitions
        assert config(f"gangline.{name}")[key] == value
    unflushed = {name for name in topics if config(name)["flush.messages"] != "1"}
    assert unflushed == {"gangline.heartbeats", "gangline.log-requests"}
    assert "__transaction_state" in topics
