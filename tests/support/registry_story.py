"""What must hold with any registry."""

import json

from tests.support.cluster import eventually
from tests.support.outsider import read_all, send

WRITTEN = ["heartbeats", "faults", "jobs", "node-changes", "journal", "commands", "log-requests"]


def submission(serdes, name, /, **extra_field):
    role = {"name": "main", "program": {"command": ["echo", name]}}
    request = {"request": name, "user": "eve", "spec": {"name": name, "roles": [role]}}
    return serdes.write("jobs", "submit-job", request, **extra_field)


def has_job(cluster, name):
    return any(row["name"] == name for row in cluster.json("jobs"))


def serializers_and_cluster_understand_each_other(cluster, serdes):
    kafka = cluster.kafka()
    assert cluster.call("run", "--name=ours", "--", "echo", "hi").stdout == "hi\n"
    send(kafka, "jobs", submission(serdes, "theirs"), partition=0)
    fault = {"celsius": 91.5, "id": "hot", "node": "node-0", "device": 0, "code": "xid-63"}
    newer = serdes.write("faults", "fault-event", fault, name="celsius", type="double", default=0)
    send(kafka, "faults", newer, "node-0")
    eventually(lambda: [each["code"] for each in cluster.node("node-0")["faults"]] == ["xid-63"])
    eventually(lambda: has_job(cluster, "theirs"))

    read = {topic: [*map(serdes.read, read_all(kafka, topic))] for topic in WRITTEN}
    assert all(read.values())
    assert read["commands"][0]["node"] == "node-0"
    assert [each["spec"]["name"] for each in read["jobs"]] == ["ours", "theirs"]

    send(kafka, "faults", b"\x00\x00\x0f\x00\x00 no such id", "node-0")
    (letter,) = map(serdes.read, eventually(lambda: read_all(kafka, "dead-letters")))
    assert letter["reason"] == "the schema registry has no schema 983040"
    lines = cluster.call("tail", "faults", "--json").stdout.splitlines()
    assert [json.loads(line)["type"] for line in lines] == ["FaultEvent", None]
    assert cluster.json("audit verify")["ok"]
