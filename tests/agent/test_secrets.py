"""The `secret` commands, and what a replica then gets."""

import json

import pytest
from typer.testing import CliRunner

from gangline.cli.secrets import app
from gangline.model.base import Refused


@pytest.fixture
def secret(host, monkeypatch):
    monkeypatch.setenv("GANGLINE_HOME", str(host.folder))
    (folder := host.folder / "secrets").mkdir()
    host.options.secrets = folder
    return lambda *words, value=None: (
        CliRunner().invoke(app, words, input=value, catch_exceptions=False).stdout
    )


def test_a_value_is_kept_privately_delivered_and_forgotten(host, secret):
    said = secret("set", "TEST_KEY", value="two\nlines\n") + secret("list")
    assert "TEST_KEY" in said and "lines" not in said
    assert (host.folder / "secrets" / "TEST_KEY").stat().st_mode & 0o777 == 0o600
    host.run('echo "[$TEST_KEY]"', secrets=["TEST_KEY"])
    assert host.output == "[two\nlines]\n"
    secret("delete", "TEST_KEY")
    assert "TEST_KEY" not in [each["name"] for each in json.loads(secret("list", "--json"))]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("KEY=hush", "x", "never an argument"),
        ("../KEY", "x", "named like a variable"),
        ("KEY", "\n", "is empty"),
        ("KEY", "hush".encode("utf-16"), "UTF-16"),
        ("KEY", b"\xff", "not UTF-8"),
        pytest.param("KEY", "x" * 60_001, "longer than 60000", id="long"),
    ],
)
def test_what_cannot_be_a_variable_is_refused(host, secret, name, value, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        secret("set", name, value=value)
    assert "hush" not in str(refusal.value)
    assert not any((host.folder / "secrets").iterdir())


def test_a_later_command_gets_what_the_replica_got(host, secret):
    async def act():
        await host.launch("echo up; exec sleep 60", secrets=["GONE", "CHANGED"])
        secret("delete", "GONE")
        secret("set", "CHANGED", value="new")
        entered = await host.enter("echo $GONE $CHANGED")
        await host.node.abort_all("is done", 0)
        return entered

    secret("set", "GONE", value="sésame")
    secret("set", "CHANGED", value="old")
    assert host.with_agent(act) == (0, "sésame old\n")
