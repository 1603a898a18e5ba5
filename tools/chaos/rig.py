"""A cluster of separate processes on loopback, each with a home of its own."""

import contextlib
import getpass
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
from confluent_kafka.admin import AdminClient

from gangline.local.kafka import find_jars, find_java

GANGLINE = [sys.executable, "-m", "gangline"]
USER = "gangline"
CLUSTER_ID = "A" * 20 + "gA"
STATE_DISK = "192m"
# Set when the rig is taken down, so that no thread waits for it or starts a part again.
CLOSING = threading.Event()


class Stuck(Exception):
    """Something that should have happened did not."""


def wait_for(what, found, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        if time.monotonic() > deadline or CLOSING.wait(0.05):
            raise Stuck(f"waited {seconds} s for {what}")
    return value


def free_port():
    """Below the range that Linux gives to clients, which could take it while its part is dead."""
    while True:
        with contextlib.suppress(OSError):
            port = 20_000 + secrets.randbelow(12_000)
            socket.create_server(("127.0.0.1", port)).close()
            return port


class Part:
    def __init__(self, rig, kind, name, command, port):
        self.kind, self.name, self.port, self._command = kind, name, port, command
        self.home, self.log = rig.folder / name, rig.folder / f"{name}.log"
        self._ready = rig.folder / f"{name}.ready"
        self._env = rig.env | {
            "GANGLINE_HOME": str(self.home),
            "GANGLINE_READY_FILE": str(self._ready),
        }
        self.home.mkdir(exist_ok=True)
        self.wanted, self.process, self.lock = False, None, threading.RLock()

    def start(self):
        with self.lock, self.log.open("ab") as output:
            if CLOSING.is_set():
                raise Stuck("the rig is being taken down")
            self._ready.unlink(missing_ok=True)
            self.process = subprocess.Popen(
                self._command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # so that Ctrl-C reaches only the rig
            )
            self.wanted = True
        return self

    def end(self, number=signal.SIGKILL):
        with self.lock:
            self.wanted = False
            self.process.send_signal(number)
        try:
            self.process.wait(60)
        except subprocess.TimeoutExpired:
            raise Stuck(f"{self.name} did not stop") from None

    def await_ready(self):
        wait_for(f"{self.name} to be ready", self._ready.exists)
        return self


class Rig(contextlib.ExitStack):
    """Restarts a part that ends unasked, as systemd would, and notes that in `exits`."""

    def __init__(self, folder, *, small_disks=False, **variables):
        super().__init__()
        self.folder, self.small_disks = folder, small_disks
        self.parts, self.exits, self._ever = [], [], []
        self.password, self.token = secrets.token_hex(16), secrets.token_hex(32)
        (folder / "secret").write_text(self.password)
        (folder / "token").write_text(self.token)
        self.env = {key: value for key, value in os.environ.items() if "GANGLINE_" not in key}
        self.env |= variables | {
            "GANGLINE_HOME": str(folder / "client"),
            "GANGLINE_OWNER": getpass.getuser(),
            "GANGLINE_SASL_USERNAME": USER,
            "GANGLINE_SASL_PASSWORD_FILE": str(folder / "secret"),
            "GANGLINE_TOKEN_FILE": str(folder / "token"),
        }
        self._disks = self.enter_context(contextlib.ExitStack())
        self.callback(self._end_all)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self._tender = threading.Thread(target=self._tend)
        self._tender.start()

    @property
    def kafka(self):
        """Settings for confluent-kafka."""
        return {
            "bootstrap.servers": self.env["GANGLINE_BROKERS"],
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": self.password,
            "log_level": 0,
        }

    def of_kind(self, kind):
        return [part for part in self.parts if part.kind == kind]

    def call(self, *args):
        return subprocess.run([*GANGLINE, *args], env=self.env, capture_output=True, text=True)

    def serve(self, kind):
        port = free_port() if kind == "api" else None
        flags = [f"--port={port}"] if port else []
        part = self.add(kind, [*GANGLINE, "serve", kind, *flags], port)
        if self.small_disks:
            options = f"size={STATE_DISK},mode=700"
            subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", part.home], check=True)
            self._disks.callback(subprocess.run, ["umount", "--lazy", part.home])
        return part.start()

    def add(self, kind, command, port=None):
        number = sum(each.kind == kind for each in self._ever)
        self._ever.append(part := Part(self, kind, f"{kind}-{number}", command, port))
        self.parts.append(part)
        return part

    def start_kafka(self, count, pools):
        ports = [(free_port(), free_port()) for _ in range(count)]
        self.env["GANGLINE_BROKERS"] = ",".join(f"127.0.0.1:{port}" for port, _ in ports)
        java = [find_java(), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        java += ["-Dlog4j2.level=WARN", "-cp", f"{find_jars()}/*"]
        for number in range(count):
            file = self.folder / f"broker-{number}.properties"
            broker = self.add("broker", [*java, "kafka.Kafka", file])
            file.write_text(_broker_config(number, ports, broker.home, self.password))
            formatting = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", file]
            subprocess.run([*java, *formatting], check=True, capture_output=True)
            broker.start()
        self.admin = AdminClient(self.kafka)
        wait_for("the brokers", lambda: len(self.admin.list_topics(timeout=180).brokers) == count)
        self.call("init", f"--pools={pools}", "--wait=60").check_returncode()

    def _tend(self):
        while not CLOSING.wait(0.25):
            for part in list(self.parts):
                with part.lock, contextlib.suppress(Stuck):
                    if part.wanted and (status := part.process.poll()) is not None:
                        said = part.log.read_text(errors="replace").strip().splitlines()[-1:]
                        self.exits.append(f"{part.name} ended with {status}: {said}"[:300])
                        part.start()

    def _end_all(self):
        CLOSING.set()
        self._tender.join()
        for part in self._ever[::-1]:
            with part.lock:
                if part.process:
                    part.end()
        # Replicas outlive their agents, and are known by running in this folder.
        for process in psutil.process_iter(["cwd"]):
            if (process.info["cwd"] or "").startswith(f"{self.folder}/agent-"):
                with contextlib.suppress(psutil.Error):
                    process.kill()


def _broker_config(number, ports, home, password):
    (port, controller), count = ports[number], len(ports)
    login = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required"
        f' username="{USER}" password="{password}" user_{USER}="{password}";'
    )
    config = {
        "process.roles": "broker,controller",
        "node.id": number,
        "log.dirs": home / "data",
        "listeners": f"CLIENT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
        "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{p[1]}" for n, p in enumerate(ports)),
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "CLIENT",
        "listener.security.protocol.map": "CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": login,
        "listener.name.controller.plain.sasl.jaas.config": login,
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": count,
        "offsets.topic.num.partitions": count,
        "transaction.state.log.replication.factor": count,
        "transaction.state.log.min.isr": min(count, 2),
        "transaction.state.log.num.partitions": count,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "broker.session.timeout.ms": 4000,
        "broker.heartbeat.interval.ms": 500,
        "log.cleaner.dedupe.buffer.size": 16 << 20,
        "log.index.size.max.bytes": 1 << 20,
    }
    if count == 1:
        config["log.flush.interval.messages"] = 1  # as under `gangline up`
    return "".join(f"{key}={value}\n" for key, value in config.items())
