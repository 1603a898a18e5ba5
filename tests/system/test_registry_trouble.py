from itertools import groupby

import pytest

from tests.support import registry_story as story
from tests.support.cluster import Cluster, eventually
from tests.support.outsider import read_all, send
from tests.support.registry import MockRegistry, Serdes

pytestmark = [pytest.mark.system, pytest.mark.kafka]


def test_nothing_is_lost_through_an_outage_and_a_switch_each_way(tmp_path):
    with (
        MockRegistry() as registry,
        Cluster(tmp_path / "home", GANGLINE_REGISTRY_URL=registry.url).up("--nodes=1") as cluster,
    ):
        kafka, serdes = cluster.kafka(), Serdes(registry.url)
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
        assert read_all(kafka, "dead-letters") == []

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
