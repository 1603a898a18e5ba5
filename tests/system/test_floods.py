"""Floods, and the largest legal input, on a real cluster."""

import json

import pytest
from confluent_kafka import KafkaError, Producer
from msgspec.structs import replace

from gangline.formats.jobs import brief_document
from gangline.model import limits
from gangline.model.faults import FaultEvent
from gangline.model.requests import SubmitJob
from gangline.processors.watch import TICK_MS
from gangline.wire.codec import encode
from tests.support import largest
from tests.support.cluster import Cluster, eventually
from tests.support.outsider import decode, read_all, send
from tests.support.rig import beat
from tools import floods

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("home")).up("--nodes=0") as cluster:
        pids = [part["pid"] for part in cluster.json("status")["parts"]]
        yield cluster
        assert [part["pid"] for part in cluster.json("status")["parts"]] == pids


def test_a_noisy_node_reaches_the_decider_only_at_its_rate(cluster):
    print(result := floods.noisy_node(cluster))
    times = [each.timestamp()[1] for each in read_all(cluster.kafka(), "faults") if each.key()]
    seconds = (max(times) - min(times)) / 1000 + 5
    rate = limits.NODE_CHANGES_PER_S + 1000 / TICK_MS
    assert result["passed_on"] < limits.NODE_CHANGES_AT_ONCE + rate * seconds < result["sent"]

    def tally():
        reports = read_all(cluster.kafka(), "node-changes")
        last = [each for each in reports if each.key() == floods.NOISY.encode()][-1]
        return decode("node-report", last.value())["faults"][0]

    eventually(lambda: tally()["count"] == tally()["cleared"] == result["sent"] // 4)


def test_a_user_does_not_queue_behind_anothers_flood(cluster):
    print(result := floods.noisy_user(cluster))
    assert list(result["statuses"]) == [200]
    assert result["flooded"]["median_s"] < result["floods_own_wait_s"] / 3


def test_any_codec_is_read_and_none_gets_round_the_limit(cluster):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        config = cluster.kafka("agent") | {"compression.type": codec, "message.max.bytes": 10**8}
        word = encode(beat(codec, unhealthy="a" * 1000))
        assert send(config, "heartbeats", word, codec) is None
        eventually(lambda codec=codec: cluster.node(codec)["state"])
        error = send(config, "heartbeats", bytes(2 * limits.MESSAGE_BYTES), codec)
        assert error.code() == KafkaError.MSG_SIZE_TOO_LARGE


def test_the_wordiest_node(cluster):
    config = cluster.kafka("agent") | {"message.max.bytes": 10**7}
    word = encode(beat("wordy", offer=largest.wordiest_offer(125)))
    assert send(config, "heartbeats", word, "wordy") is None
    producer = Producer(config | {"partitioner": "murmur2_random", "batch.size": 500_000})
    for fault in [*largest.wordiest_faults("wordy"), FaultEvent("more", "wordy", 0, "one-more")]:
        producer.produce("gangline.faults", encode(fault), "wordy")
    producer.flush()
    eventually(lambda: len(cluster.node("wordy").get("faults", ())) == limits.FAULT_KINDS_PER_NODE)
    (letter,) = eventually(lambda: read_all(cluster.kafka(), "dead-letters"))
    assert b"512 uncleared faults, which is the limit" in letter.value()
    assert "starting again" not in (cluster.home / "logs" / "monitor.log").read_text()
    for topic in ("node-changes", "monitor-nodes-changelog"):
        eventually(lambda topic=topic: longest(cluster, topic) > 5 * limits.MESSAGE_BYTES)


def longest(cluster, topic):
    return max(len(each.value() or b"") for each in read_all(cluster.kafka(), topic))


def test_the_largest_job_and_the_largest_command(cluster, tmp_path):
    (file := tmp_path / "job.json").write_text(
        json.dumps(brief_document(largest.largest_job()) | {"workdir": ""})
    )
    row, *_ = cluster.json("submit", file)
    cluster.call("cancel", row["id"])

    job = largest.longest_program()
    rules = replace(job.roles[0].rules, nodes=["full"])
    job = replace(job, roles=[replace(job.roles[0], rules=rules)])
    producer = Producer(cluster.kafka())
    for n in range(limits.REPLICAS_PER_NODE):
        producer.produce("gangline.jobs", encode(SubmitJob(f"{n}", "ada", job)), partition=0)
    producer.flush()
    eventually(lambda: len(cluster.json("jobs", "--user=ada")) == limits.REPLICAS_PER_NODE)
    assert send(cluster.kafka(), "heartbeats", encode(beat("full")), "full") is None
    eventually(lambda: cluster.node("full")["state"])
    assert longest(cluster, "commands") > limits.REPLICAS_PER_NODE * limits.PROGRAM_BYTES
    cluster.call("audit", "verify")
