import pytest

from gangline.formats.traces import TraceOptions, read_trace, recognise
from gangline.model.base import Refused


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"num.nodes": 3}', "sls"),
        ('{"nodes": [{"node": "a"}], "rack": "r"}', "sls-nodes"),
        ('{"queue": "q", "jobID": "j"}', "rumen"),
        ('\ufeff{\r\n"workloads": [', "synth"),
        ('[\n {\n  "event_type": "fault_end"}]', "infinitehbd"),
        ("JobID|State|Start|End\n", "sacct"),
        ("JobID;Submit;Elapsed;AllocTRES\n", "sacct"),
        ("; Computer: any\n" + "1 " * 18, "swf"),
        ("model;GPU;memory_mib;cpu_milli;sn\n", "openb-nodes"),
        ("name,cpu_milli,memory_mib,num_gpu,gpu_milli\n", "openb-pods"),
        ("job_id,state,start,end,gpus\n", "csv"),
        ('{"nodes": [{"name": "a", "labels": {"rack": "r"}}], "jobs": []}', None),
        ("# name, arrival, duration, gpus\njobs:\n  - {name: a, devices: 1}\n", None),
        ("city,people\nLund,94000\n", None),
        (b"\x1f\x8b\x08\0\0\xff", None),
        ("", None),
    ],
)
def test_by_content(write, text, expected):
    assert recognise(write(text)) == expected


def test_a_format_can_be_named(read):
    text = "JobID,Submit,Elapsed\n1,2024-05-01,00:00:07\n"
    assert read(text, format="sacct").jobs[0].runs_for_ms == 7000


def test_unknown_formats(refusal):
    assert "is in no format that is recognised; name one with --format" in refusal("a,b\n")
    assert "'xml' is not a format; use one of: sls, " in refusal("a,b\n", format="xml")


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(Refused, match="absent: cannot be read: No such file"):
        read_trace(tmp_path / "absent", TraceOptions())
    with pytest.raises(Refused, match="is not a regular file"):
        read_trace(tmp_path, TraceOptions())
