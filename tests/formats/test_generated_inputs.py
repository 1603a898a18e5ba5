"""The readers' benchmark must go on making input that they accept."""

import pytest

from tools.readers.__main__ import CASES, SMALL, written


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_generated_input_is_read(case, tmp_path):
    assert case.read(written(case, SMALL, tmp_path))
