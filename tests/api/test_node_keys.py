"""Nobody else gets to answer for a node of the head itself."""

from types import SimpleNamespace

import pytest

from gangline.agent.sessions.switchboard import Switchboard
from gangline.api.caller import Caller
from gangline.api.http import Failure
from gangline.api.node_keys import key_digest_of
from gangline.api.routes.hosts import _check_claim
from gangline.model.access import Clearance


@pytest.fixture
def backend(tmp_path):
    (tmp_path / "agents" / "head").mkdir(parents=True)
    own = Switchboard(None, tmp_path / "agents" / "head").key_digest
    return SimpleNamespace(folder=tmp_path / "api" / "0", grants={}, host_brokers="head:1", own=own)


def test_a_heartbeat_does_not_replace_its_key(backend):
    node = SimpleNamespace(name="head", registration=SimpleNamespace(key_digest="forged"))
    assert key_digest_of(backend, node) == backend.own


def test_no_host_enrols_under_its_name(backend):
    joining = Caller("ann", Clearance.JOIN)
    _check_claim(backend, joining, "gpu1", "0" * 64)
    with pytest.raises(Failure, match="head is a node of the head itself"):
        _check_claim(backend, joining, "head", "0" * 64)
