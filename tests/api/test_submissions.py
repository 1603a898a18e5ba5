from types import SimpleNamespace

import pytest

from gangline.api.routes.submissions import _admitted
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.formats.jobs import parse_jobs
from gangline.model.base import Refused


def test_a_missing_reservation_refuses_the_whole_file():
    state = State(Pool(0))
    backend = SimpleNamespace(policy=state.pool.policy, views=SimpleNamespace(states=[state]))
    jobs = [{"name": "a", "command": "x"}, {"name": "b", "command": "x", "reservation": "gone"}]
    specs = parse_jobs([jobs], "file", "")
    assert _admitted(backend, "ann", specs[:1]) == [(state, specs[0])]
    with pytest.raises(Refused, match="job b: reservation: none is named 'gone'"):
        _admitted(backend, "ann", specs)
