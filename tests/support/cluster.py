"""A real cluster, driven through the `gangline` command. Imports nothing from the package."""

import contextlib
import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

GANGLINE = str(Path(sys.executable).with_name("gangline"))


def eventually(found, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self, home, **variables):
        self.home = Path(home)
        clean = {key: value for key, value in os.environ.items() if not key.startswith("GANGLINE_")}
        self.env = (
            clean | {"GANGLINE_HOME": str(home), "GANGLINE_OWNER": getpass.getuser()} | variables
        )

    def call(self, *args, status=0):
        done = subprocess.run(
            [GANGLINE, *map(str, args)], env=self.env, capture_output=True, text=True
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, command, *args, status=0):
        return json.loads(self.call(*command.split(), "--json", *args, status=status).stdout)

    @contextlib.contextmanager
    def up(self, *flags):
        try:
            assert self.call("up", "--detach", *flags).stdout.endswith("ready\n")
            yield self
        finally:
            self.call("down")
        assert self.processes() == []

    @contextlib.contextmanager
    def background(self, *args, **options):
        process = subprocess.Popen([GANGLINE, *map(str, args)], env=self.env, **options)
        try:
            yield process
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait(60)

    def processes(self):
        """Everything that runs in the home, which is where parts and keepers start."""
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if process.info["cwd"] and Path(process.info["cwd"]).is_relative_to(self.home)
        ]

    def part(self, name):
        return next(
            each
            for each in json.loads((self.home / "parts.json").read_text())
            if each["name"] == name
        )

    def kill(self, name):
        """Returns once the supervisor has it working again."""
        os.kill(pid := self.part(name)["pid"], signal.SIGKILL)
        eventually(lambda: (part := self.part(name))["pid"] != pid and part["state"] == "running")

    def start(self, name, script, *flags):
        return self.json("run", "-d", "--name", name, *flags, "--", "sh", "-c", script)

    def reach(self, job, state, attempts=None):
        def reached():
            row = self.json("show", job)
            return row["state"] == state and attempts in (None, len(row["attempts"])) and row

        return eventually(reached)

    def node(self, name):
        return next((row for row in self.json("nodes") if row["name"] == name), {"state": None})

    def cancel(self, job):
        self.call("cancel", job)
        return self.reach(job, "cancelled")

    def kafka(self, user="gangline"):
        """Settings for confluent-kafka."""
        return {
            "bootstrap.servers": json.loads((self.home / "cluster.json").read_text())["settings"][
                "brokers"
            ],
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": (self.home / f"kafka-{user}.secret").read_text(),
            "log_level": 0,
        }

    def neighbour(self, home):
        """Another home that reaches this one's Kafka."""
        return Cluster(
            home,
            GANGLINE_BROKERS=self.kafka()["bootstrap.servers"],
            GANGLINE_SASL_USERNAME="gangline",
            GANGLINE_SASL_PASSWORD_FILE=str(self.home / "kafka-gangline.secret"),
        )
