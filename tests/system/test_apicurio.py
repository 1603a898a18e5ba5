"""Against a real registry. APICURIO_JAR names the runner jar in Maven Central's archive
io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all."""

import contextlib
import os
import subprocess

import httpx
import pytest

from tests.support import registry_story as story
from tests.support.cluster import Cluster, eventually, free_port
from tests.support.registry import Serdes

pytestmark = [pytest.mark.system, pytest.mark.kafka]


@pytest.fixture
def apicurio(tmp_path):
    if not (jar := os.environ.get("APICURIO_JAR")):
        pytest.skip("APICURIO_JAR is not set")
    port = free_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    flags = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]

    def answers():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url}/subjects").is_success

    with subprocess.Popen(
        ["java", "-XX:TieredStopAtLevel=1", *flags, "-jar", jar], cwd=tmp_path
    ) as server:
        try:
            eventually(answers, 150)
            yield url
        finally:
            server.terminate()


def test_the_framing_is_read_and_written(apicurio, tmp_path):
    with Cluster(tmp_path / "home", GANGLINE_REGISTRY_URL=apicurio).up(
        "--nodes=1", "--devices=1"
    ) as cluster:
        serdes = Serdes(apicurio)
        assert "gangline.journal-gangline.JournalRecord" in serdes.client.get_subjects()
        story.serializers_and_cluster_understand_each_other(cluster, serdes)
