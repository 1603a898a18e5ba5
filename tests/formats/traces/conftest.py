import json
from pathlib import Path

import pytest

from gangline.formats.traces import TraceOptions, read_trace
from gangline.model.base import Refused


@pytest.fixture
def write(tmp_path):
    """Saves bytes, text, or a list as JSON objects one after another."""

    def write(content):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        path = tmp_path / "trace"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    return lambda content, **options: read_trace(write(content), TraceOptions(**options))


@pytest.fixture
def refusal(read, tmp_path):
    """The message, with the file called `trace`."""

    def refusal(content, **options):
        with pytest.raises(Refused) as caught:
            read(content, **options)
        return str(caught.value).replace(str(tmp_path / "trace"), "trace")

    return refusal


@pytest.fixture
def shapes():
    """Replicas, devices, CPU and memory of each role of a job."""
    return lambda job: [(r.replicas, r.devices, r.cpu_milli, r.memory_mib) for r in job.spec.roles]


@pytest.fixture
def shared_data():
    folder = Path(__file__).resolve().parents[4] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public traces are not beside this checkout")
    return folder
