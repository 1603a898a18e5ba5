"""Markup and terminal escapes in what users write show as text, in every command that shows it."""

import json
import os
import pty
import re
import subprocess

import pytest

from tests.support.cluster import GANGLINE

pytestmark = pytest.mark.kafka

HOSTILE = "[red]<b>\x1b]0;title\x07\x1b[2J\x9b31m\u202e\nFORGED"
OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]|^FORGED", re.MULTILINE)


def on_a_terminal(cluster, *args):
    ours, theirs = pty.openpty()
    child = subprocess.Popen([GANGLINE, *args], env=cluster.env, stdout=theirs, stderr=theirs)
    os.close(theirs)
    said = b""
    with (
        os.fdopen(ours, "rb", buffering=0) as screen,
        pytest.raises(OSError),
    ):  # how a terminal ends
        while True:
            said += screen.read(65536)
    child.wait()
    return said.decode().replace("\r\n", "\n")


def test_reasons_messages_notes_and_logs_show_as_text(cluster):
    line = HOSTILE.replace("\n", "")
    cluster.call("run", "--name=loud", "--", "sh", "-c", 'echo "$0"; exit 3', line, status=1)
    cluster.call("token", "create", "--note", HOSTILE, status=None)
    fault = ("fault", "node-2", "--code=odd", "--severity=0", "--message", HOSTILE)
    cluster.call(*fault)
    shown = {"cordon": on_a_terminal(cluster, "cordon", "node-2", "--reason", HOSTILE)}
    try:
        for command in (
            "logs loud",
            "logs loud --all",
            "logs loud --json",
            "show loud",
            "show loud --json",
            "nodes",
            "nodes node-2",
            "nodes --json",
            "audit state",
            "audit history --node node-2",
            "tail faults",
            "tail admin --json",
        ):
            shown[command] = on_a_terminal(cluster, *command.split())
        assert json.loads(shown["nodes --json"])[2]["reason"] == HOSTILE
    finally:
        cluster.call("uncordon", "node-2")
        cluster.call(*fault, "--clear")
    assert [command for command, text in shown.items() if "[red]<b>" not in text] == []
    shown["token list"] = on_a_terminal(cluster, "token", "list")
    shown["a job's name"] = on_a_terminal(cluster, "run", "--name", line, "--", "true")
    shown["an unknown job"] = on_a_terminal(cluster, "show", line)
    assert [command for command, text in shown.items() if OBEYED.search(text)] == []
