"""FUZZ_EXAMPLES=100000 makes this a long run, with new inputs each time."""

import contextlib
import os

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from gangline.model.base import Refused
from tests.fuzz.parsers import PARSERS, SEEDS, changed_input

LONG_RUN = int(os.environ.get("FUZZ_EXAMPLES", 0))


@pytest.mark.timeout(0 if LONG_RUN else 240)
@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
@settings(
    max_examples=LONG_RUN or 60,
    derandomize=not LONG_RUN,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(rng=st.randoms(use_true_random=True))
def test_a_parser_only_returns_or_refuses(parser, tmp_path, rng):
    note(repr(content := changed_input(rng, parser)))
    with contextlib.suppress(Refused):
        parser(content, tmp_path / "file")


@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
def test_most_seeds_are_good_input(parser, tmp_path):
    """Or the changes to them would reach nothing."""
    seeds, accepted = SEEDS[parser.__name__], 0
    for seed in seeds:
        with contextlib.suppress(Refused):
            parser(seed, tmp_path / "file")
            accepted += 1
    assert accepted > len(seeds) / 2
