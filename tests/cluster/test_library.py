"""The client library, its examples and `tail`, on a real cluster."""

import json
import signal
import subprocess
import sys
import uuid
from functools import partial
from itertools import islice
from pathlib import Path

import pytest
from confluent_kafka import Producer

from gangline.cli import tail
from gangline.client import Device, Refused, Registration, StartReplica, StopReplica, connect
from gangline.model.requests import SubmitJob
from gangline.wire.topics import Topic
from tests.support.cluster import eventually
from tests.support.outsider import commands_for, encode, heartbeat, send

pytestmark = pytest.mark.kafka

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = "\x1b[2J\x9b31m\u202eowned\nsecond line"


@pytest.fixture
def gl(shared_cluster):
    with connect(home=shared_cluster.home) as cluster:
        yield cluster


def example(cluster, name, *args):
    command = [sys.executable, "-X", "dev", EXAMPLES / name, *args]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell's background job ignores SIGINT, and would hand that down.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, env=cluster.env, text=True, preexec_fn=heed, **pipes)


def output_of(process):
    out, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    assert "Traceback" not in errors and "Unclosed" not in errors, errors
    return out


def offer(only, devices=1):
    chips = [Device(index) for index in range(devices)]
    return Registration("127.0.0.1", 4000, 4096, chips, dedicated=[only], heartbeat_ms=30_000)


def test_the_examples(shared_cluster, gl, tmp_path):
    runner = example(shared_cluster, "run_commands.py")
    try:
        events = example(shared_cluster, "node_events.py")
        watched = output_of(example(shared_cluster, "submit_and_watch.py"))
        assert "is succeeded" in watched and watched.endswith("I am 0\nI am 1\n")
        states = [line.split()[2] for line in output_of(events).splitlines()]
        assert states == ["ready:", "degraded:", "ready:"]
        command = ["sh", "-c", "echo from the job; exit 3"]
        job = gl.submit(name="mine", command=command, dedicated=["example"], retries=0)
        assert gl.wait(job, timeout=60).first_failure.exit_code == 3
    finally:
        runner.send_signal(signal.SIGINT)
    assert output_of(runner) == "starting rank 0 of mine\nfrom the job\n"

    audited = output_of(example(shared_cluster, "auditor.py", tmp_path / "bookmark"))
    assert "SubmitJob by" in audited and "pool 1: all" in audited
    gl.cancel(gl.submit(name="later", command=["true"], held=True))
    steps = gl.journal(after=(tmp_path / "bookmark").read_text())
    asked = [each.message for step in steps for each in step.inputs]
    assert [each.spec.name for each in asked if isinstance(each, SubmitJob)] == ["later"]


def test_a_node_skips_aborted_repeated_and_superseded_commands_and_survives_a_restart(
    shared_cluster, gl, tmp_path
):
    state, kafka = tmp_path / "state.json", shared_cluster.kafka()
    job = {"command": ["train"], "devices": 1, "dedicated": ["lib"]}
    with gl.join("lib-0", offer("lib", 2), state_file=state) as node:
        first = gl.submit(job, name="first")
        start = node.next_order(60)
        assert (start.start.job, start.again) == (first.id, False)
        assert [member.node for member in start.members] == ["lib-0"]
    unseen = gl.submit(job, name="unseen")
    eventually(lambda: gl.job(unseen).state == "starting")
    gl.cancel(unseen)

    latest = commands_for(kafka, "lib-0")[-1]
    forged = latest | {"sequence": latest["sequence"] + 1, "stop": [], "shut_down": "forged"}
    forger = Producer(kafka | {"transactional.id": "forger", "partitioner": "murmur2_random"})
    forger.init_transactions()
    forger.begin_transaction()
    forger.produce("gangline.commands", encode("command", forged), "lib-0")
    forger.flush()
    forger.abort_transaction()
    saved = json.loads(state.read_text())
    state.write_text(json.dumps(saved | {"offset": 0}))  # so that everything comes again

    with gl.join("lib-0", offer("lib", 2), state_file=state) as node:
        again = node.next_order(60)
        assert (again.launch, again.again) == (start.launch, True)
        node.started(start.launch.id)
        assert gl.wait(unseen, timeout=60).state == "cancelled"
        assert (node.next_order(0), node.shut_down) == (None, None)
    assert all(each.value.shut_down is None for each in gl.read("commands", node="lib-0"))

    gl.cancel(first)
    state.write_text(json.dumps(json.loads(state.read_text()) | {"offset": None}))  # a gap
    with gl.join("lib-0", offer("lib", 2), state_file=state) as node:
        stop = node.next_order(60)
        assert isinstance(stop, StopReplica) and node.launches == [stop.launch.id]
        node.exited(stop.launch.id, 143)
        assert len(gl.wait(first, timeout=60).attempts) == 1
        node.leave()
        assert list(node.orders()) == []


def test_a_large_gang_comes_whole(gl):
    nodes = [gl.join(f"big-{n}", offer("big")) for n in range(17)]
    job = gl.submit(name="big", command=["train"], replicas=17, devices=1, dedicated=["big"])
    for node in nodes:
        order = node.next_order(60)
        assert isinstance(order, StartReplica) and order.start.gang_offset is not None
        assert {member.node for member in order.members} == {each.name for each in nodes}
        node.exited(order.launch.id)
    assert gl.wait(job, timeout=60).state == "succeeded"


def test_what_would_be_a_dead_letter_is_refused_at_once(gl):
    with pytest.raises(Refused, match=r"not a valid FaultEvent.*severity"):
        gl.publish_fault("node-0", "xid-1", severity=9)
    with pytest.raises(Refused, match=r"not a valid Heartbeat.*node"):
        gl.join("no spaces", offer("x"))
    with pytest.raises(Refused, match="replicaz"):
        gl.submit(name="a", command=["true"], replicaz=2)
    with pytest.raises(Refused, match="hash chain of pool 0 breaks"):
        list(gl.journal(after=f"0:0:{'0' * 64}"))


def test_the_last_records_are_those_that_a_whole_reading_ends_with(shared_cluster, gl):
    producer = Producer(shared_cluster.kafka())
    for number in range(700):
        key, partition = "rare" if number % 97 == 0 else "usual", number * number % 5
        producer.produce("gangline.log-requests", b"%d" % number, key, partition=partition)
        producer.flush() if number % 50 == 0 else None
    producer.flush()
    for key, last in [("rare", 3), ("rare", 50), ("usual", 1), ("usual", 200)]:
        whole = [each.timestamp for each in gl.read("log-requests", key=key)]
        assert len(whole) == {"rare": 8, "usual": 692}[key]
        found = [each.timestamp for each in gl.read("log-requests", key=key, last=last)]
        assert found == sorted(whole)[-last:]


def test_tail_shows_what_cannot_be_read_and_keeps_hostile_text_as_text(shared_cluster, gl):
    cluster, name = shared_cluster, f"tailed-{uuid.uuid4().hex[:6]}"
    flags = ["tail", "faults", "--from-start", "-f", "--json", f"--key={name}"]
    with cluster.background(*flags, stdout=subprocess.PIPE, text=True) as following:
        send(cluster.kafka(), "faults", HOSTILE.encode(), name)
        assert json.loads(following.stdout.readline())["remains"]["text"] == HOSTILE
        gl.publish_fault(name, "xid-1", kind="once", message=HOSTILE)
        (line,) = islice(following.stdout, 1)
    assert line.isascii() and json.loads(line)["value"]["message"] == HOSTILE

    unreadable, fault = cluster.call("tail", "fault", f"--node={name}").stdout.splitlines()
    assert "UNREADABLE: not Avro" in unreadable and "kind=once" in fault
    assert (unreadable + fault).isprintable() and (unreadable + fault).isascii()

    send(cluster.kafka(), "heartbeats", heartbeat(name, 1, {"heartbeat_ms": 1}), name)
    eventually(lambda: len(list(gl.read("dead-letters", node=name))) == 2)
    letters = cluster.call("tail", "dead-letters", f"--node={name}").stdout
    assert "Expected `int` >= 100" in letters and "it reads as Heartbeat {node: tailed" in letters
    assert "did you mean journal?" in cluster.call("tail", "jornal", status=1).stderr


def test_every_topic_can_be_printed(shared_cluster, gl):
    gl.wait(gl.submit(name="printed", command=["true"]), timeout=60)
    for topic in Topic:
        for message in gl.read(topic, last=1):
            assert json.loads(tail._json(message))["offset"] == message.offset
            assert tail._line(message).isprintable()
    (row,) = gl.read("monitor-nodes-changelog", last=1, node="node-0")
    assert row.key.startswith("node-0") and row.problem is None
