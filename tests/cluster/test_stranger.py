"""Programs that know only schemas/ and the docs. Nothing here imports Gangline."""

import json
import time

import avro.schema
import pytest
from confluent_kafka import Producer

from tests.support import outsider
from tests.support.cluster import eventually
from tests.support.outsider import commands_for, decode, encode, heartbeat, read_all, send

pytestmark = pytest.mark.kafka


def test_a_stranger_registers_is_given_work_publishes_a_fault_and_is_told_to_stop(cluster):
    node, agent = "stranger", cluster.kafka("agent")
    offer = {"devices": [{"index": n, "model": "npu"} for n in range(4)], "heartbeat_ms": 60_000}

    def say(counter, **fields):
        assert send(agent, "heartbeats", heartbeat(node, counter, offer, **fields), node) is None

    def command(sequence):
        return eventually(lambda: commands_for(agent, node)[sequence - 1 :])[0]

    say(1)
    role = {"name": "main", "program": {"command": ["train"]}, "devices": 4}
    request = {"request": "stranger-1", "user": "eve", "spec": {"name": "theirs", "roles": [role]}}
    send(cluster.kafka(), "jobs", encode("submit-job", request), partition=0)

    first = command(1)
    assert (first["sequence"], first["boot_id"], first["start"][0]["name"]) == (
        1,
        "boot-1",
        "theirs",
    )
    (launch,) = first["start"][0]["launches"]
    assert launch["devices"] == [0, 1, 2, 3]
    say(2, last_command=1, replicas=[{"launch": launch["id"], "state": "running"}])
    cluster.reach("theirs", "running")

    fault = {"id": "f-1", "node": node, "device": 2, "code": "xid-79"}
    assert send(agent, "faults", encode("fault-event", fault), node) is None
    (stop,) = command(2)["stop"]
    assert (stop["launch"], stop["grace_ms"], stop["pause"]) == (launch["id"], 30_000, False)
    assert stop["reason"] == "xid-79 on stranger device 2"
    say(3, last_command=2, replicas=[{"launch": launch["id"], "state": "exited", "exit_code": 143}])
    assert command(3)["forget"] == [launch["id"]]
    say(4, last_command=3, leaving=True)

    job = cluster.json("show", "theirs")
    assert (job["attempts"][0]["cause"], job["retries_used"], job["user"]) == ("fault", 0, "eve")
    journal = [
        decode("journal-record", each.value()) for each in read_all(cluster.kafka(), "journal")
    ]
    assert any(event.get("cause") == "fault" for record in journal for event in record["events"])


def test_a_record_on_the_wrong_partition_is_forwarded(cluster):
    for partition in range(8):
        beat = heartbeat(f"lost-{partition}", 1, leaving=True)
        send(cluster.kafka(), "heartbeats", beat, partition=partition)
    eventually(lambda: sum(row["name"].startswith("lost-") for row in cluster.json("nodes")) == 8)


def test_a_writer_with_a_newer_schema_is_understood_once_it_has_published_it(cluster):
    newer = json.loads((outsider.SCHEMAS / "fault-event.avsc").read_text())
    newer["fields"].insert(0, {"name": "temperature", "type": "double", "default": 0})
    writer, agent = avro.schema.parse(json.dumps(newer)), cluster.kafka("agent")
    send(
        agent,
        "schemas",
        encode("published-schema", {"text": json.dumps(newer)}),
        writer.fingerprint().hex(),
    )
    fault = {"temperature": 91.5, "id": "hot", "node": "node-1", "device": 0, "code": "xid-63"}
    send(agent, "faults", encode(writer, fault), "node-1")
    eventually(lambda: [each["code"] for each in cluster.node("node-1")["faults"]] == ["xid-63"])


def test_nodes_with_wrong_clocks_are_alive_while_they_beat_and_lost_when_they_stop(
    cluster, tmp_path
):
    (policy := tmp_path / "policy.yaml").write_text("node_timeout: 2s")
    cluster.call("policy", "apply", policy)
    producer = Producer(cluster.kafka("agent") | {"partitioner": "murmur2_random"})
    skews = {"fast": 3600, "slow": -3600}

    def states():
        return {row["state"] for row in cluster.json("nodes") if row["name"] in skews}

    for _ in range(20):
        for node, skew in skews.items():
            beat = heartbeat(node, 1, {"heartbeat_ms": 800, "cpu_milli": 1, "pool": 1})
            producer.produce(
                "gangline.heartbeats", beat, node, timestamp=int(1000 * (time.time() + skew))
            )
        producer.flush()
        time.sleep(0.25)
    assert states() == {"ready"}
    eventually(lambda: states() == {"lost"}, 15)
    policy.write_text("{}")
    cluster.call("policy", "apply", policy)


def test_garbage_on_every_input_topic_is_set_aside_and_stops_nothing(cluster):
    config, before = cluster.kafka(), cluster.json("status")["parts"]
    topics = ["heartbeats", "faults", "jobs", "admin", "node-changes"]
    truncated = heartbeat("n", 1)[:-4]
    garbage = [b"\xff not avro", b"", None, b"\xc3\x01unknown!schema", truncated]
    for topic in topics:
        for value in garbage:
            send(config, topic, value, b"\xff garbage", partition=0)
    send(config, "heartbeats", heartbeat("far", 1, {"pool": 9}), "garbage")

    def letters():
        found = [decode("dead-letter", each.value()) for each in read_all(config, "dead-letters")]
        return len(found) >= 26 and found

    found = eventually(letters)
    sent = [(f"gangline.{topic}", value) for topic in topics for value in garbage]
    assert {(each["topic"], each["value"]) for each in found} > set(sent)
    assert any("pool 9, which does not exist" in each["reason"] for each in found)
    assert cluster.call("run", "--devices=1", "--", "echo", "alive").stdout == "alive\n"
    assert cluster.json("status")["parts"] == before


def test_an_aborted_transaction_reaches_no_agent_and_no_view(cluster, tmp_path):
    config, before = cluster.kafka(), cluster.json("status")["parts"]
    cluster.start("bystander", "sleep 600", "--queue=pool-1", "--devices=1")
    cluster.reach("bystander", "running")
    last = commands_for(config, "node-1")[-1]
    forged = last | {"sequence": last["sequence"] + 1, "shut_down": "aborted"}
    producer = Producer(config | {"transactional.id": "intruder", "partitioner": "murmur2_random"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("gangline.commands", encode("command", forged), "node-1")
    producer.produce("gangline.journal", b"would halt every reader", partition=1)
    cancel = {"request": "aborted", "user": "eve", "job": last["start"][0]["job"]}
    producer.produce("gangline.jobs", encode("cancel-job", cancel), partition=1)
    producer.flush()
    producer.abort_transaction()
    assert cluster.json("show", "bystander")["state"] == "running"
    assert (
        cluster.call("run", "--queue=pool-1", "--devices=1", "--", "echo", "after").stdout
        == "after\n"
    )
    assert len(cluster.reach("bystander", "running")["attempts"]) == 1
    assert cluster.json("status")["parts"] == before
    assert cluster.json("audit verify")["ok"]
