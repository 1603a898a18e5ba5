"""Reading YAML and JSON into plain values."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gangline.formats.documents import parse_documents
from gangline.formats.policy import parse_policy
from gangline.formats.yaml_values import parse_yaml
from gangline.model.base import Refused

TEXTS = st.text(max_size=8) | st.sampled_from(["<<", "null", "\ud83d", "\U0001f600"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=3))
def test_json_gives_the_same_values_by_either_parser(value):
    data = json.dumps(value).encode()
    assert parse_documents(data, "f") == parse_yaml(data, "f")


def test_numbers_and_flags_in_json_stay_as_they_were_written():
    data = b'\xef\xbb\xbf {"a": [1.10, -0, true, [false]], "b": null}'
    assert parse_documents(data, "f") == [{"a": ["1.10", "-0", "true", ["false"]], "b": None}]


def test_a_key_that_json_repeats_is_refused_with_its_line():
    with pytest.raises(Refused, match="f: line 2: a is given twice"):
        parse_documents(b'{"a": 1,\n"a": 2}', "f")


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    data = b"{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}"
    assert parse_documents(data, "f") == [{"a": "0", "b": "1", "c": "2"}]


def test_a_quoted_merge_key_is_only_a_key():
    assert parse_documents(b"'<<': shift", "f") == [{"<<": "shift"}]


def test_a_queue_with_a_million_ancestors_is_refused_for_its_name():
    with pytest.raises(Refused, match="128"):
        parse_policy({"queues": {"a." * 10**6 + "a": {}}}, "f")
