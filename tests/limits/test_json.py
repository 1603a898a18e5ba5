import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gangline.formats.documents import parse_json
from gangline.formats.jobs import brief_document, read_jobs
from gangline.model import limits


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('[]{},"\\a', max_size=6), min_size=1, max_size=4))
def test_marks_inside_strings_are_not_taken_for_nesting(texts):
    value = [each * 40 for each in texts] + ["[" * 40 + "]" * 40]
    for _ in range(limits.FILE_NESTING - 1):
        value = {texts[0]: value}
    assert parse_json(json.dumps(value).encode(), "body") == value


def test_the_most_jobs_that_may_be_submitted_at_once_fit_a_request():
    keys = {"name": "sweep-99999", "devices": 1, "command": ["python", "train.py", "--lr=0.01"]}
    (spec,) = read_jobs([keys], "file", "/home/ada/project").specs
    body = json.dumps([brief_document(spec)] * limits.JOBS_PER_SUBMISSION).encode()
    assert len(parse_json(body, "body")) == limits.JOBS_PER_SUBMISSION


def test_a_byte_order_mark_is_skipped():
    assert parse_json('{"a": 1}'.encode("utf-8-sig"), "body") == {"a": 1}
