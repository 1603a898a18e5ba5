import pytest

RECORDS = b"""JobID|JobName|User|Partition|State|Submit|Elapsed|Timelimit|AllocTRES
21_3|"tune \xff|bob|short|RUNNING|2024-05-01T10:01:00|00:01:30|UNLIMITED|cpu=2,mem=500M,node=1
20|train|ann|gpu|TIMEOUT|2024-05-01T10:00:00|1-00:00:09|1-00:00:00|cpu=32,gres/gpu=16,mem=1T,node=2
20.batch|batch|||CANCELLED|2024-05-01T10:00:00|1-00:00:09||cpu=16,gres/gpu=8,node=1
22|later|ann|gpu|PENDING|2024-05-01T10:02:00|00:00:00|Partition_Limit|
"""


def test_jobs_are_read_and_steps_are_not(read, shapes):
    workload = read(RECORDS)
    assert [
        (job.spec.name, job.at_ms, job.runs_for_ms, job.spec.time_limit_ms, shapes(job))
        for job in workload.jobs
    ] == [
        ("job-20", 0, 86_409_000, 86_400_000, [(2, 8, 16_000, 524_288)]),
        ("job-21_3", 60_000, 90_000, None, [(1, 0, 2000, 500)]),
    ]
    assert (workload.jobs[0].user, workload.jobs[0].spec.queue) == ("ann", "gpu")
    assert workload.notes == [
        "job steps skipped: 1",
        "jobs skipped because their run time is zero or unknown: 1",
        "jobs still running, played for their time so far: 1",
        "jobs that outlast their time limit and will be stopped at it: 1",
    ]


@pytest.mark.parametrize(
    ("columns", "values", "shape"),
    [
        ("AllocTRES", "gres/gpu:h100=4,gres/gpu=4,gres/gpumem=80G", (1, 4, 0, 0)),
        ("AllocTRES", "gres/gpu:a100=1,gres/gpu:h100=2", (1, 3, 0, 0)),
        ("AllocTRES|ReqTRES", "|cpu=3,gres/gpu=2", (1, 2, 3000, 0)),
        ("ReqGRES|NNodes", "gpu:v100:4|2", (2, 4, 0, 0)),
        ("AllocGRES|NNodes", "gpu:4|2", (2, 2, 0, 0)),
        ("NCPUS|NNodes", "2K|16", (16, 0, 128_000, 0)),
        ("NNodes", "3", (3, 1, 0, 0)),
    ],
)
def test_sizes(read, shapes, columns, values, shape):
    text = f"JobID|Submit|ElapsedRaw|{columns}\n1|2024-05-01T10:00:00|5|{values}\n"
    assert shapes(read(text).jobs[0]) == [shape]


def test_raw_limits_are_minutes(read):
    (job,) = read("JobID|Submit|ElapsedRaw|TimelimitRaw\n1|2024-05-01T10:00:00|5|90\n").jobs
    assert (job.runs_for_ms, job.spec.time_limit_ms) == (5000, 5_400_000)


def test_start_and_end_are_enough(read):
    workload = read(
        "JobID|State|Start|End\n"
        "1|FAILED|2024-05-01T23:59:00|2024-05-02T00:01:00\n"
        "2|RUNNING|2024-05-01T23:00:00|Unknown\n"
        "3|CANCELLED by 7|None|2024-05-01T23:00:00\n"
    )
    (job,) = workload.jobs
    assert (job.at_ms, job.runs_for_ms, job.spec.total_devices) == (0, 120_000, 1)
    assert "there is no AllocTRES column, so each job takes one device a node" in workload.notes


def test_refusals(refusal):
    assert refusal("JobID|State\n1|FAILED\n").startswith("trace:1: no column is named Submit")
    assert refusal(RECORDS.replace(b"train", b"a|b")).endswith("a value may hold '|'")
    assert refusal(RECORDS.replace(b"cpu=2,", b"cpu,")).startswith("trace:2: AllocTRES: 'cpu' is")
    assert "count of days" in refusal("JobID|Submit|Elapsed\n1|45322.41|00:01:00\n")
