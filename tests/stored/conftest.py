import tarfile

import pytest

from tests.stored.samples import RELEASES


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda file: file.name)
def release(request, tmp_path):
    """A folder with what one release stored."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "release", filter="data")
    return tmp_path / "release"
