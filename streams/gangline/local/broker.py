"""Configure a single-node Kafka that needs a secret and flushes every record to disk."""

import base64
import subprocess
import uuid
from pathlib import Path
from typing import NamedTuple

from gangline.local.home import Home, ensure_secret, write_private
from gangline.local.kafka import find_jars, find_java
from gangline.local.ports import LOOPBACK, Address, endpoint
from gangline.local.tls import Certificate
from gangline.model.base import Refused
from gangline.wire.principals import MECHANISM
from gangline.wire.settings import Settings

OWNER, AGENT = "gangline", "agent"

_LOGGING = """\
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1}: %m%n
"""


class Sharing(NamedTuple):
    """A listener for enrolled hosts. Loopback then has TLS too, as the host has other users."""

    address: Address
    port: int
    on_loopback: Certificate
    for_hosts: Certificate


class Broker(NamedTuple):
    host: str
    port: int
    controller_port: int
    owner_secret: Path
    agent_secret: Path
    sharing: Sharing | None = None

    @classmethod
    def private(cls, home: Home, port: int, controller_port: int) -> "Broker":
        secrets = [home.folder() / f"kafka-{user}.secret" for user in (OWNER, AGENT)]
        return cls(LOOPBACK, port, controller_port, secrets[0], secrets[1])

    def settings(self, user: str) -> Settings:
        secret = ensure_secret(self.owner_secret if user == OWNER else self.agent_secret)
        address = f"{self.host}:{self.port}"
        authority = str(self.sharing.on_loopback.authority_file) if self.sharing else ""
        return Settings(
            address, sasl_username=user, sasl_password_file=str(secret), tls_ca_file=authority
        )


def prepare_broker(home: Home, broker: Broker) -> list[str]:
    """Return the command that runs it."""
    java, jars, folder = find_java(), find_jars(), home.folder("kafka")
    properties, logging = folder / "server.properties", folder / "log4j2.properties"
    config = _config(home, broker)
    if broker.sharing:
        config |= _sharing_config(folder, broker.sharing, config)
    lines = [f"{key}={_escaped(str(value))}" for key, value in config.items()]
    only_ipv4 = not (broker.sharing and ":" in broker.sharing.address.bind)
    write_private(properties, "\n".join(lines) + "\n")
    logging.write_text(_LOGGING)
    jvm = [
        java,
        "-Xmx512m",
        "-XX:+UseSerialGC",
        "-XX:+ExitOnOutOfMemoryError",
        f"-Djava.net.preferIPv4Stack={str(only_ipv4).lower()}",
        f"-Dlog4j2.configurationFile={logging.as_uri()}",
        "-cp",
        f"{jars}/*",
    ]
    if not (folder / "data" / "meta.properties").exists():
        cluster_id = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        command = [
            *jvm,
            "-XX:TieredStopAtLevel=1",  # it ends before better code would pay
            "kafka.tools.StorageTool",
            "format",
            "-t",
            cluster_id,
            "-c",
            str(properties),
        ]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise Refused(
                f"Kafka could not format {folder}:", (result.stdout + result.stderr)[-2000:]
            )
    return [*jvm, "kafka.Kafka", str(properties)]


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with backslash escapes of UTF-16 units."""
    units = memoryview(value.encode("utf-16-le")).cast("H")
    return "".join(chr(u) if 32 <= u < 127 and chr(u) != "\\" else f"\\u{u:04x}" for u in units)


def _sharing_config(folder: Path, sharing: Sharing, base: dict[str, object]) -> dict[str, object]:
    from gangline.local.authority import keystore_text

    stores = {"client": sharing.on_loopback, "hosts": sharing.for_hosts}
    for listener, certificate in stores.items():
        write_private(folder / f"{listener}.pem", keystore_text(certificate))
    bound, advertised = (endpoint(host, sharing.port) for host in sharing.address)
    return {
        "listeners": f"{base['listeners']},HOSTS://{bound}",
        "advertised.listeners": f"{base['advertised.listeners']},HOSTS://{advertised}",
        "listener.security.protocol.map": (
            "CLIENT:SASL_SSL,HOSTS:SASL_SSL,CONTROLLER:SASL_PLAINTEXT"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": sharing.on_loopback.authority_file,
        **{
            f"listener.name.{each}.ssl.keystore.location": folder / f"{each}.pem" for each in stores
        },
        # Only hosts have SCRAM users, so the owner's password is of no use from outside.
        "listener.name.hosts.sasl.enabled.mechanisms": MECHANISM,
        f"listener.name.hosts.{MECHANISM.lower()}.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
    }


def _config(home: Home, broker: Broker) -> dict[str, object]:
    owner, agent = (broker.settings(user).password() for user in (OWNER, AGENT))
    client, controller = f"{broker.host}:{broker.port}", f"{LOOPBACK}:{broker.controller_port}"
    login = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required"
        f' username="{OWNER}" password="{owner}" user_{OWNER}="{owner}"'
    )
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "log.dirs": home.folder("kafka") / "data",
        "listeners": f"CLIENT://{client},CONTROLLER://{controller}",
        "advertised.listeners": f"CLIENT://{client}",
        "controller.quorum.voters": f"1@{controller}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "CLIENT",
        "listener.security.protocol.map": "CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": f'{login} user_{AGENT}="{agent}";',
        "listener.name.controller.plain.sasl.jaas.config": f"{login};",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:{OWNER}",
        "auto.create.topics.enable": "false",
        # With no replica to count on, only the disk can keep what was acknowledged.
        "log.flush.interval.messages": 1,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 2000,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        # After a crash the broker waits this long for its old registration to lapse.
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 400,
        "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
        "log.index.size.max.bytes": 1024 * 1024,
    }
