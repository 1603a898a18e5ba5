import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.cluster import eventually
from tests.support.doctor import PATIENT, failures

pytestmark = pytest.mark.kafka


def test_a_healthy_cluster_passes_and_a_journal_that_would_expire_does_not(cluster):
    admin = AdminClient(cluster.kafka())

    def keep_journal(ms):
        entry = ConfigEntry("retention.ms", ms, incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("topic", "gangline.journal", incremental_configs=[entry])
        admin.incremental_alter_configs([change])[change].result()

    checks = cluster.json("doctor", PATIENT)["checks"]
    passed = {each["check"] for each in checks if each["result"] == "ok"}
    assert passed >= {"java", "parts", "kafka", "topics", "api", "clock", "lag", "nodes"}
    keep_journal("604800000")
    try:
        found = eventually(lambda: failures(cluster, PATIENT))
    finally:
        keep_journal("-1")
    assert found.keys() == {"topics"}
    assert "--topic gangline.journal --add-config retention.ms=-1" in found["topics"]


def test_another_home_is_told_of_missing_topics_and_of_a_wrong_password(cluster, tmp_path):
    other = cluster.neighbour(tmp_path)
    other.env["GANGLINE_CLUSTER"] = "other"
    assert "Run `gangline init`" in failures(other, PATIENT)["topics"]
    other.env["GANGLINE_SASL_USERNAME"] = "agent"
    assert "SASL" in failures(other, PATIENT)["kafka"]
