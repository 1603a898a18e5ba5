"""What the fuzzer has found."""

import contextlib

import pytest

from gangline.agent.devices.ascend import parse_info
from gangline.formats.documents import parse_documents
from gangline.model.base import Refused
from gangline.model.jobs import JobSpec, Role
from gangline.model.programs import Program
from gangline.model.shapes import Rules
from gangline.model.validation import spec_problems
from gangline.reports.usage.periods import read_period

HUGE = "9" * 5000


@pytest.mark.parametrize("name", ["[a", "gpu[1-2]", "a,b", "a b", "", "n" * 129])
def test_a_node_name_that_would_be_read_again_as_a_list_is_refused(name):
    role = Role("main", Program(["true"]), rules=Rules(exclude_nodes=[name]))
    (problem,) = spec_problems(JobSpec("a", [role]))
    assert problem.field == "exclude_nodes"


@pytest.mark.parametrize("text", [f"%YAML 1.{HUGE}\n---\n", '- "\\UFFFFFFFF"\n'], ids=["1", "2"])
def test_numbers_out_of_range_in_yaml_itself_are_refused(text):
    with pytest.raises(Refused, match="not valid YAML"):
        parse_documents(f'{text}- "\\ud83d\\udca5"'.encode(), "file")


def test_odd_numbers_from_npu_smi_count_as_unknown():
    text = "| {} 310P3 | OK | 93.5 |\n| 0 | 0000:C0:00.0 | {} 0 / {} |\n"
    (row,) = parse_info(text.format(0, "²", HUGE))
    assert (row.busy, row.memory_mib) == (None, 0)
    assert parse_info(text.format(HUGE, 0, 0)) == []


@pytest.mark.parametrize(
    "edge", ["0001-01-01T00:00+23:59", "9999-12-30T23:59-23:59", "9" * 29 + "w"]
)
def test_a_time_at_the_calendars_edge_is_shown_or_refused(edge):
    for start, end in [(edge, None), (None, edge)]:
        with contextlib.suppress(Refused):
            assert read_period(start, end, "Asia/Tokyo", 1_800_000_000_000, 0).shown()
