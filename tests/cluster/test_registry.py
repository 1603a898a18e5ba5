"""A schema registry's framing, with confluent-kafka's serializers as the other party."""

import contextlib

import pytest

from tests.support import registry_story as story
from tests.support.cluster import Cluster
from tests.support.registry import MockRegistry, Serdes

pytestmark = pytest.mark.kafka


def test_the_framing_is_read_and_written(tmp_path):
    (password := tmp_path / "password").write_text("sesame\n")
    with MockRegistry(b"ops:sesame") as registry, contextlib.ExitStack() as stack:
        cluster = Cluster(
            tmp_path / "home",
            GANGLINE_REGISTRY_URL=registry.url,
            GANGLINE_REGISTRY_USERNAME="ops",
            GANGLINE_REGISTRY_PASSWORD_FILE=str(password),
        )
        stack.enter_context(cluster.up("--nodes=1", "--devices=1"))
        serdes = Serdes(registry.url, **{"basic.auth.user.info": "ops:sesame"})
        assert {"gangline.jobs-gangline.SubmitJob", "gangline.jobs-gangline.CancelJob"} < (
            registry.subjects
        )
        story.serializers_and_cluster_understand_each_other(cluster, serdes)
        assert "sesame" not in cluster.call("tail", "registry").stdout
