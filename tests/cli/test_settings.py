import json
import os
import re

import pytest

from gangline.cli.settings import apply_settings, withhold
from gangline.cli.settings.known import general, of_commands
from gangline.model.base import Refused
from gangline.wire.settings import Settings
from tests.support.cluster import Cluster
from tests.support.pages import ROOT


@pytest.fixture
def applied(tmp_path, monkeypatch):
    def apply(text="", **variables):
        (tmp_path / "settings.yaml").write_bytes(text.encode())
        named = {f"GANGLINE_{name}": value for name, value in variables.items()}
        monkeypatch.setattr(os, "environ", {"GANGLINE_HOME": str(tmp_path)} | named)
        return apply_settings()

    return apply


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    def offered(*flags, **variables):
        found = Cluster(tmp_path, **variables).json("agent --inspect", *flags)
        return len(found["devices"]), found["labels"]["rack"]

    (tmp_path / "settings.yaml").write_text("agent: {devices: 1, label: {rack: r1}}")
    variables = {"GANGLINE_AGENT_DEVICES": "2", "GANGLINE_AGENT_LABEL": "'note=a b' rack=r2"}
    assert offered() == (1, "r1")
    assert offered(**variables) == (2, "r2")
    assert offered("--devices=3", **variables) == (3, "r2")


def test_the_connection_comes_from_the_file_as_people_save_it(applied, tmp_path):
    text = "\ufeffBrokers: [a:1, b:2]\r\n\r\nTLS: Yes\r\ncluster: x\r\ntls-ca-file: ca.pem\r\n"
    applied(text, CLUSTER="y")
    expected = Settings("a:1,b:2", "y", tls=True, tls_ca_file=str(tmp_path / "ca.pem"))
    assert Settings.from_environment() == expected
    assert Settings.from_environment(brokers="c:3").brokers == "c:3"


def test_an_empty_variable_hides_the_file_and_so_does_withholding(applied):
    text = "up: {detach: true}\nserve: {api: {host: 0.0.0.0}}\nagent: {owner: root, cpu: 4}"
    assert applied(text, OWNER="")["agent"] == {"cpu": "4"}
    withhold("up.", "serve.api.")
    assert apply_settings() == {"agent": {"cpu": "4"}}


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("brokres: a:1", {}, "settings.yaml: brokres: is not a known key; did you mean brokers?"),
        ("agnet: {cpu: 1}", {}, "did you mean agent?"),
        ("serve: {api: {prot: 1}}", {}, "serve.api.prot: is not a known key; did you mean port?"),
        ("listen: head", {}, "listen: is in the wrong place; did you mean up.listen?"),
        ("up: {brokers: a}", {}, "up.brokers: is in the wrong place; did you mean brokers?"),
        ("up: {nodes: many}", {}, "settings.yaml: up.nodes: "),
        ("up: {nodes: [1]}", {}, "up.nodes: must be a single value"),
        ("up: 4", {}, "up: must be a mapping"),
        ("tls: maybe", {}, "tls: must be true or false"),
        ("- a", {}, "must be a mapping"),
        ("tls: on\n---\ntls: off", {}, "holds 2 documents"),
        ("", {"UP_PORT": "70000"}, "GANGLINE_UP_PORT: "),
        ("", {"AGENT_CHECK": "'a"}, "GANGLINE_AGENT_CHECK: No closing quotation"),
        ("", {"BROKER": "a:1"}, "GANGLINE_BROKER is not a setting; did you mean GANGLINE_BROKERS?"),
        ("", {"HOEM": "/x"}, "did you mean GANGLINE_HOME?"),
        ("", {"AGENT_SCRATCH": "/x"}, "did you mean GANGLINE_SCRATCH?"),
        ("", {"SETTINGS_FILE": "/no/such.yaml"}, "/no/such.yaml: No such file"),
    ],
)
def test_a_slip_is_refused_with_its_place_and_the_nearest_setting(
    applied, text, variables, message
):
    with pytest.raises(Refused, match=re.escape(message)):
        applied(text, **variables)


def test_no_other_variable_of_ours_is_taken_for_a_setting_or_a_slip(applied):
    sources = "".join(file.read_text() for file in (ROOT / "streams").rglob("*.py"))
    names = set(re.findall(r"GANGLINE_([A-Z_]*[A-Z])\b", sources))
    names -= {each.variable.removeprefix("GANGLINE_") for each in general() + of_commands()}
    assert {"JOB", "RANK", "DEVICES", "NODES", "CHECK"} < names
    from_kubernetes = {"BROKER_PORT", "BROKER_SERVICE_HOST", "BROKER_SERVICE_PORT"}
    others = (names | from_kubernetes) - {"JOB", "HOME", "SETTINGS_FILE"}
    assert applied(**dict.fromkeys(others, "1")) == {}
    assert applied(JOB="train", BROKER="the job's own") == {}


def test_settings_shows_each_source_and_no_secret_and_neither_does_the_help(tmp_path):
    (file := tmp_path / "settings.yaml").write_text(
        "api: https://ann:hunter2@head\n"
        "agent: {token: hunter2, container_options: --env API_KEY=hunter2, pool: 1}"
    )
    home = Cluster(tmp_path, GANGLINE_AGENT_POOL="2", GANGLINE_POOLS="2", GANGLINE_OWNER="")
    shown = home.call("settings", "--json")
    assert {
        row["key"]: (row["value"], row["source"]) for row in json.loads(shown.stdout)["settings"]
    } == {
        "api": ("https://***@head", str(file)),
        "agent.token": ("***", str(file)),
        "agent.pool": ("2", "GANGLINE_AGENT_POOL"),
        "agent.container_options": ("--env API_KEY=***", str(file)),
    }
    assert "GANGLINE_POOLS is set, but is not a setting" in shown.stderr
    assert "hunter2" not in home.call("agent", "--help").stdout
