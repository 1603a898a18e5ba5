"""A schema registry's framing, with confluent-kafka's serializers as the other party."""

import contextlib
import json
from itertools import groupby

import pytest

from tests.support import registry_story as story
from tests.support.cluster import Cluster, eventually
from tests.support.outsider import read_all, send
from tests.support.registry import MockRegistry, Serdes

pytestmark = pytest.mark.kafka


def test_the_framing_is_read_and_written_through_an_outage_and_a_switch_each_way(tmp_path):
    (password := tmp_path / "password").write_text("sesame\n")
    with MockRegistry(b"ops:sesame") as registry, contextlib.ExitStack() as stack:
        cluster = Cluster(
            tmp_path / "home",
            GANGLINE_REGISTRY_URL=registry.url,
            GANGLINE_REGISTRY_USERNAME="ops",
            GANGLINE_REGISTRY_PASSWORD_FILE=str(password),
        )
        stack.enter_context(cluster.up("--nodes=1", "--devices=1"))
        kafka = cluster.kafka()
        serdes = Serdes(registry.url, **{"basic.auth.user.info": "ops:sesame"})
        assert {"gangline.jobs-gangline.SubmitJob", "gangline.jobs-gangline.CancelJob"} < (
            registry.subjects
        )
        story.serializers_and_cluster_understand_each_other(cluster, serdes)

        # Only a schema that is new to the cluster has to wait for the registry.
        known = story.submission(serdes, "known")
        newer = story.submission(serdes, "newer", name="note", type="string", default="")
        registry.down = True
        cluster.kill("decider")
        decider = cluster.part("decider")["pid"]
        send(kafka, "jobs", known, partition=0)
        eventually(lambda: story.has_job(cluster, "known"))
        before = registry.turned_away
        send(kafka, "jobs", newer, partition=0)
        eventually(lambda: registry.turned_away > before + 1)
        registry.down = False
        eventually(lambda: story.has_job(cluster, "newer"))
        assert cluster.part("decider")["pid"] == decider
        assert len(read_all(kafka, "dead-letters")) == 1

        def switch(name, **variables):
            """A decider that starts says which framing holds, even while it only stands by."""
            other = cluster.neighbour(tmp_path / name)
            other.env |= variables
            count = len(read_all(kafka, "registry"))
            with other.background("serve", "decider"):
                eventually(lambda: len(read_all(kafka, "registry")) > count)
            send(kafka, "jobs", story.submission(serdes, name), partition=0)
            eventually(lambda: story.has_job(cluster, name))

        def framings():
            return [lead for lead, _ in groupby(r.value()[0] for r in read_all(kafka, "journal"))]

        switch("off")
        eventually(lambda: cluster.start("plain", "true") and framings() == [0, 0xC3])
        cluster.call("init")
        cluster.kill("decider")
        assert framings() == [0, 0xC3, 0]

        registry.down = True
        stranger = cluster.neighbour(tmp_path / "auditor")
        assert stranger.json("audit verify")["ok"]
        stranger.call("audit", "export", "--to", file := tmp_path / "journal.avro")
        assert stranger.json("audit verify", "--from", file)["ok"]
        assert "sesame" not in json.dumps(stranger.json("tail registry", "-n1"))
