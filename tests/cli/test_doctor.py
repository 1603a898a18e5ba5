"""With no Kafka. tests/cluster/test_doctor.py breaks a real cluster."""

import http.server
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from gangline.cli.doctor import host
from gangline.cli.doctor.kafka import judge_copies
from gangline.local.home import Home, write_record
from gangline.local.joining import Membership
from gangline.wire.settings import Settings
from tests.support.cluster import Cluster, free_port
from tests.support.doctor import failures


def test_with_nothing_up_it_names_missing_java_and_a_misspelt_key_and_writes_nothing(tmp_path):
    (tmp_path / "settings.yaml").write_text("brokres: x")
    found = failures(Cluster(tmp_path, PATH=str(tmp_path), JAVA_HOME=""))
    assert found.keys() == {"settings", "java"}
    assert "did you mean brokers?" in found["settings"]
    assert "Install Java 17" in found["java"]
    assert [each.name for each in tmp_path.iterdir()] == ["settings.yaml"]


def test_servers_that_never_answer_do_not_keep_it(tmp_path):
    (token := tmp_path / "token").write_text("x" * 20)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        variables = {"GANGLINE_BROKERS": address, "GANGLINE_API": f"http://{address}"}
        found = failures(Cluster(token.parent, **variables), "--timeout=0.5")
    assert all("no answer within 0.5 s" in found[check] for check in ("kafka", "api"))


def test_an_enrolled_host_hears_of_its_agent_its_broker_and_its_clock(tmp_path):
    class Slow(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.send_header("Date", self.date_time_string(time.time() - 600))
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url, brokers = f"http://127.0.0.1:{server.server_port}", f"127.0.0.1:{free_port()}"
        file = Home(tmp_path).folder("enrolment", "gpu07") / "membership.json"
        write_record(file, Membership(url, "", Settings(brokers)))
        found = failures(Cluster(tmp_path))
    assert found.keys() == {"agent", "kafka", "clock"}
    assert "no agent runs for gpu07" in found["agent"]
    assert f"cannot connect to Kafka at {brokers}" in found["kafka"]
    assert "s ahead of the API's" in found["clock"]


@pytest.mark.parametrize(("mib", "result"), [(100, "failed"), (1000, "warning"), (9000, "ok")])
def test_a_disk_that_fills(tmp_path, monkeypatch, mib, result):
    monkeypatch.setattr(host.shutil, "disk_usage", lambda _: SimpleNamespace(free=mib << 20))
    assert [each.result for each in host.check_disk(Home(tmp_path / "new"))] == [result]


def test_partitions_that_lack_a_leader_or_copies():
    def results(leader, isr, replicas):
        partitions = {"t": [{"leader": leader, "isr": isr, "replicas": replicas}]}
        return [each.result for each in judge_copies(partitions, 3)]

    assert results(1, [1, 2, 3], [1, 2, 3]) == []
    assert results(1, [1, 2], [1, 2, 3]) == results(1, [1], [1]) == ["warning"]
    assert results(-1, [], [1, 2, 3]) == ["failed"]
